//! The seeded events that every contender gets.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use chatledger::Timestamp;
use fastrand::Rng;

/// So many events give each of the usual conversations some.
pub const LEAST_EVENTS: usize = 1000;

#[derive(Clone, Copy)]
pub struct Shape {
    pub conversations: usize,
    /// Whether 2% of the events are tool calls and results of 1 to 8 KB.
    pub tools: bool,
    /// Whether event IDs are version 4 UUIDs instead of version 7.
    pub random_ids: bool,
}

impl Shape {
    pub const USUAL: Self = Self { conversations: 100, tools: true, random_ids: false };
}

/// Endless interleaved turns: a question, then a run with one reply of about 200 deltas of 2 to 12 characters.
pub struct Workload {
    shape: Shape,
    rng: Rng,
    words: Vec<String>,
    chats: Vec<Chat>,
}

struct Chat {
    id: String,
    clock_ms: u64,
    lines: VecDeque<String>,
}

impl Workload {
    pub fn new(shape: Shape, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let syllable = |rng: &mut Rng| {
            let start = rng.choice(*b"bcdfghklmnprsttvw").unwrap();
            let vowel = rng.choice(*b"aaeeeiioou").unwrap();
            format!(
                "{}{}{}",
                start as char,
                vowel as char,
                rng.choice(["", "", "n", "r", "s", "t", "l"]).unwrap()
            )
        };
        let words = (0..20_000u32)
            .map(|rank| (0..=rank.max(1).ilog(30)).map(|_| syllable(&mut rng)).collect())
            .collect();
        let mut workload = Self { shape, rng, words, chats: Vec::new() };
        for _ in 0..shape.conversations {
            let clock_ms = 1_790_000_000_000;
            let id = workload.uuid(Some(clock_ms));
            workload.chats.push(Chat { id, clock_ms, lines: VecDeque::new() });
        }
        workload
    }

    pub fn conversation(&self, number: usize) -> &str {
        &self.chats[number].id
    }

    /// Writes the next events as JSON Lines, and syncs them so that their write-back disturbs no timing.
    pub fn write(&mut self, path: &Path, events: usize) {
        let mut file = BufWriter::new(File::create(path).unwrap());
        self.take(events).for_each(|line| writeln!(file, "{line}").unwrap());
        file.into_inner().unwrap().sync_all().unwrap();
    }

    fn uuid(&mut self, millis: Option<u64>) -> String {
        let random = self.rng.u128(..).to_le_bytes();
        let builder = match millis {
            Some(millis) => uuid::Builder::from_unix_timestamp_millis(millis, random.first_chunk().unwrap()),
            None => uuid::Builder::from_random_bytes(random),
        };
        builder.into_uuid().to_string()
    }

    /// Made-up words whose frequencies follow Zipf's law, as those of a language do.
    pub fn text(&mut self, len: usize) -> String {
        let mut text = String::with_capacity(len + 16);
        while text.len() < len {
            text += &self.words[(self.words.len() as f64).powf(self.rng.f64()) as usize - 1];
            text += [". ", ", ", " "][self.rng.usize(..12).min(2)];
        }
        text.truncate(len);
        text
    }

    /// The lower the rank, the more common.
    pub fn word(&self, rank: usize) -> &str {
        &self.words[rank]
    }

    fn push(&mut self, chat: usize, family: &str, fields: &str) {
        self.chats[chat].clock_ms += self.rng.u64(5..=40);
        let clock_ms = self.chats[chat].clock_ms;
        let id = self.uuid((!self.shape.random_ids).then_some(clock_ms));
        let time = Timestamp::from_millis(clock_ms as i64);
        let chat = &mut self.chats[chat];
        let time = time.unwrap();
        let event = format!(r#"{{"eventId":"{id}","occurredAt":"{time}",{fields}}}"#);
        chat.lines
            .push_back(format!(r#"{{"kind":"{family}","conversationId":"{}","event":{event}}}"#, chat.id));
    }

    fn turn(&mut self, chat: usize) {
        let [run, message] = [(); 2].map(|()| self.uuid(Some(self.chats[chat].clock_ms)));
        let agent = |kind: &str, sequence: u64, facts: &str| {
            format!(
                r#""kind":"agent.run.{kind}","sequence":{sequence},"identity":{{"runId":"{run}"}},"facts":{{{facts}}}"#
            )
        };
        let mut sequence = 0;
        let mut content = |kind: &str, facts: &str| {
            sequence += 1;
            let facts = format!(
                r#""facts":{{"messageId":"{message}"{facts}}},"redaction":{{"kind":"not-required"}}"#
            );
            format!(r#""kind":"interaction.message.{kind}","sequence":{sequence},"runId":"{run}",{facts}"#)
        };
        let question = self.text(80);
        self.push(
            chat,
            "message",
            &format!(r#""format":"openai","message":{{"role":"user","content":"{question}"}}"#),
        );
        self.push(chat, "agent-run", &agent("started", 1, r#""agentId":"support","agentVersion":"1.0.0""#));
        self.push(chat, "content", &content("started", ""));
        let deltas = self.rng.usize(100..=300);
        let answer = self.text(300 * 12);
        let mut answer = answer.as_str();
        for number in 0..deltas {
            let text;
            (text, answer) = answer.split_at(self.rng.usize(2..=12));
            self.push(chat, "content", &content("text.delta", &format!(r#","text":"{text}""#)));
            if self.shape.tools && self.rng.usize(..96) == 0 {
                let tool = format!(r#","toolCallId":"call_{number}","toolName":"edit""#);
                let [input, output] =
                    [self.rng.usize(1000..=8000), self.rng.usize(1000..=8000)].map(|len| self.text(len));
                self.push(
                    chat,
                    "content",
                    &content("tool.call", &format!(r#"{tool},"projectedInput":{{"patch":"{input}"}}"#)),
                );
                self.push(
                    chat,
                    "content",
                    &content(
                        "tool.result",
                        &format!(r#"{tool},"projectedResult":"{output}","isError":false"#),
                    ),
                );
            }
        }
        self.push(chat, "content", &content("completed", ""));
        self.push(chat, "agent-run", &agent("completed", 2, r#""status":"completed""#));
    }

    /// The next event of one conversation.
    pub fn next_of(&mut self, chat: usize) -> String {
        if self.chats[chat].lines.is_empty() {
            self.turn(chat);
        }
        self.chats[chat].lines.pop_front().unwrap()
    }
}

impl Iterator for Workload {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        let chat = self.rng.usize(..self.chats.len());
        Some(self.next_of(chat))
    }
}
