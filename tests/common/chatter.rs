//! Random conversations that a store accepts: every family, with rewinds, reverts, crashes and reused IDs.
//!
//! Each piece of text that a user or a model says holds a word of its own, `w<number>w`.

#![allow(dead_code)]

use serde_json::{Value, json};

/// `len` lines of JSON for that conversation. The seed decides which families take part.
pub fn conversation(id: &str, seed: u64, len: usize) -> Vec<String> {
    let mut chatter =
        Chatter { rng: fastrand::Rng::with_seed(seed), id: id.to_owned(), ..Chatter::default() };
    let families = 1 + seed % 7;
    while chatter.lines.len() < len {
        match chatter.rng.u8(..31) {
            0..10 if families & 1 != 0 => chatter.provider_message(),
            10..20 if families & 2 != 0 => chatter.burst(Chatter::interaction),
            20..30 if families & 4 != 0 => chatter.burst(Chatter::session),
            30 if chatter.rng.bool() => chatter.note(),
            _ => {}
        }
    }
    chatter.lines.truncate(len);
    chatter.lines
}

const CALL_IDS: [&str; 5] =
    ["call_1", "call_2", "toolu_3", "odd:id", "an_id_that_is_longer_than_forty_characters"];

#[derive(Default)]
struct Chatter {
    rng: fastrand::Rng,
    id: String,
    lines: Vec<String>,
    /// Gives IDs, words, times and sequences.
    count: u64,
    message_ids: Vec<String>,
    runs: Vec<Run>,
    step: String,
}

#[derive(Clone, Default)]
struct Run {
    id: String,
    open: Vec<String>,
    started: Vec<String>,
    calls: Vec<&'static str>,
}

impl Chatter {
    fn next(&mut self) -> u64 {
        self.count += 1;
        self.count
    }

    fn uuid(&mut self) -> String {
        format!("{:08x}-0000-7000-8000-{:012x}", self.next(), self.rng.u64(..1 << 48))
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())].clone()
    }

    fn one_in(&mut self, odds: u8) -> bool {
        self.rng.u8(..odds) == 0
    }

    fn text(&mut self) -> String {
        if self.one_in(12) { " ".to_owned() } else { format!("w{}w ", self.next()) }
    }

    fn burst(&mut self, step: fn(&mut Self)) {
        (0..self.rng.u8(1..12)).for_each(|_| step(self));
    }

    fn recent_message(&mut self) -> String {
        let back = self.rng.usize(..8);
        self.message_ids.iter().rev().nth(back).cloned().unwrap_or("msg_unknown".to_owned())
    }

    fn new_message(&mut self) -> String {
        let id = if self.one_in(8) { self.recent_message() } else { format!("msg_{}", self.next()) };
        self.message_ids.push(id.clone());
        id
    }

    fn emit(&mut self, family: &str, event: Value) {
        self.lines.push(json!({"kind": family, "conversationId": self.id, "event": event}).to_string());
    }

    fn stamped(&mut self, family: &str, mut event: Value) {
        event["eventId"] = self.uuid().into();
        event["occurredAt"] =
            format!("2026-03-01T09:30:{:02}.{:03}Z", self.count / 1000 % 60, self.count % 1000).into();
        self.emit(family, event);
    }

    fn note(&mut self) {
        let (before, title) = (self.recent_message(), self.text());
        match self.rng.u8(..5) {
            0 => self.stamped("meta", json!({"set": {"topic": title, "draft": null}})),
            1 => self.stamped("custom", json!({"type": "rating", "data": {"stars": 4}})),
            _ => self.stamped("rewind", json!({"before": before})),
        }
    }

    fn provider_message(&mut self) {
        let (text, call, anthropic) = (self.text(), self.pick(&CALL_IDS), self.rng.bool());
        let image = "iVBORw0KGgo=";
        let message = match (self.rng.u8(..12), anthropic) {
            (0, _) => json!({"role": "system", "content": text}),
            (1 | 2, _) => json!({"role": "user", "content": text}),
            (3, false) => json!({"role": "user", "content": [
                {"type": "text", "text": text},
                {"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{image}")}},
            ]}),
            (3, true) => json!({"role": "user", "content": [
                {"type": "text", "text": text},
                {"type": "tool_result", "tool_use_id": call, "content": [
                    {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": image}},
                    {"type": "text", "text": ""},
                ]},
            ]}),
            (4..8, false) => {
                json!({"role": "tool", "tool_call_id": call, "content": self.pick(&["", "Done"])})
            }
            (4..8, true) => json!({"role": "user", "content": [{
                "type": "tool_result", "tool_use_id": call,
                "content": self.pick(&["", "Done"]), "is_error": self.one_in(3),
            }]}),
            _ => self.reply(anthropic, &CALL_IDS),
        };
        let id = self.new_message();
        self.send(anthropic, json!({"message": message, "messageId": id}));
    }

    fn send(&mut self, anthropic: bool, mut event: Value) {
        event["format"] = if anthropic { "anthropic" } else { "openai" }.into();
        if event["message"]["role"] == "assistant" {
            event["usage"] = json!({"input_tokens": self.rng.u8(..), "output_tokens": 7});
        }
        self.stamped("message", event);
    }

    fn reply(&mut self, anthropic: bool, call_ids: &[&'static str]) -> Value {
        let count = if call_ids.is_empty() { 0 } else { self.rng.usize(..3) };
        let (text, calls): (_, Vec<_>) = (self.text(), (0..count).map(|_| self.pick(call_ids)).collect());
        if !anthropic {
            let arguments = self.pick(&[r#"{"n": 1}"#, "", "{broken", "[1]"]);
            let call = |id| json!({"id": id, "type": "function", "function": {"name": "find", "arguments": arguments}});
            let content = if self.one_in(4) { Value::Null } else { text.into() };
            return json!({"role": "assistant", "content": content, "tool_calls": Vec::from_iter(calls.iter().map(call))});
        }
        let signature = if self.one_in(5) { String::new() } else { format!("sig{}", self.next()) };
        let mut content = vec![json!({"type": "thinking", "thinking": "Hm.", "signature": signature})];
        content.push(json!({"type": "text", "text": text}));
        content.extend(
            calls.iter().map(|id| json!({"type": "tool_use", "id": id, "name": "find", "input": {}})),
        );
        json!({"role": "assistant", "content": content})
    }

    fn agent(&mut self, run: &Run, kind: &str, facts: Value) {
        let (kind, sequence) = (format!("agent.run.{kind}"), self.next());
        self.stamped(
            "agent-run",
            json!({"kind": kind, "sequence": sequence, "identity": {"runId": run.id}, "facts": facts}),
        );
    }

    fn content(&mut self, run: &Run, message: &str, kind: &str, mut facts: Value) {
        facts["messageId"] = message.into();
        let (kind, sequence) = (format!("interaction.message.{kind}"), self.next());
        let redaction = json!({"kind": "not-required"});
        let event = json!({"kind": kind, "sequence": sequence, "runId": run.id, "facts": facts, "redaction": redaction});
        self.stamped("content", event);
    }

    fn interaction(&mut self) {
        if self.runs.is_empty() || self.one_in(60) {
            let run = Run { id: self.uuid(), ..Run::default() };
            self.agent(&run, "started", json!({"agentId": "support", "agentVersion": "1.0.0"}));
            return self.runs.push(run);
        }
        let mut run = self.runs.remove(self.rng.usize(..self.runs.len()));
        if run.open.is_empty() && !run.started.is_empty() && self.rng.bool() {
            let status = self.pick(&["completed", "completed", "failed", "cancelled"]);
            return self.agent(&run, status, json!({"status": status}));
        }
        if run.open.is_empty() || self.one_in(30) {
            let id = self.new_message();
            if !run.started.contains(&id) {
                self.content(&run, &id, "started", json!({}));
                run.started.push(id.clone());
                run.open.push(id);
            }
        } else {
            self.stream(&mut run);
        }
        self.runs.push(run);
    }

    fn stream(&mut self, run: &mut Run) {
        let (message, call, text) = (self.pick(&run.open), self.pick(&CALL_IDS), self.text());
        match self.rng.u8(..17) {
            0..6 => self.content(run, &message, "text.delta", json!({"text": text})),
            6 => self.content(run, &message, "reasoning.delta", json!({"text": "Hm."})),
            7..9 if !run.calls.contains(&call) => {
                run.calls.push(call);
                let input = self.pick(&[json!({"n": 1}), json!([1]), Value::Null]);
                let facts = json!({"toolCallId": call, "toolName": "shop.find", "projectedInput": input});
                self.content(run, &message, "tool.call", facts);
            }
            7..12 if !run.calls.is_empty() => {
                let facts = json!({
                    "toolCallId": self.pick(&run.calls), "toolName": "shop.find",
                    "projectedResult": self.pick(&[json!(""), json!({"eta": 2})]), "isError": self.one_in(4),
                });
                self.content(run, &message, "tool.result", facts);
            }
            12 => {
                let anthropic = !self.one_in(4);
                let calls = if self.one_in(4) { &CALL_IDS[..] } else { &run.calls };
                let (reply, id) = (self.reply(anthropic, calls), self.pick(&run.started));
                self.send(anthropic, json!({"message": reply, "runId": run.id, "messageId": id}));
            }
            13 => self.receipt(run),
            _ => {
                run.open.retain(|open| *open != message);
                if self.one_in(4) {
                    self.content(run, &message, "failed", json!({"reasonCode": "provider-error"}));
                } else {
                    self.content(run, &message, "completed", json!({}));
                }
            }
        }
    }

    fn receipt(&mut self, run: &Run) {
        let digest =
            json!({"algorithm": "hmac-sha-256", "keyRef": {"secretId": "k"}, "value": "A".repeat(43)});
        let event = json!({
            "kind": "tool.execution.started", "sequence": self.next(), "runId": run.id, "toolCallId": self.uuid(),
            "redaction": {"kind": "not-required"},
            "facts": {
                "receiptId": self.uuid(), "receiptRevision": 1, "receiptState": "started",
                "effectDisposition": "unknown", "actionDigest": digest,
            },
        });
        self.stamped("tool-execution", event);
    }

    fn session(&mut self) {
        let (text, call) = (self.text(), self.pick(&CALL_IDS[2..4]));
        let (provider, error) = (json!({"executed": false}), json!({"type": "unknown", "message": "Broke"}));
        let model = json!({"id": "large", "providerID": "acme"});
        let (kind, mut data) = match self.rng.u8(..48) {
            0..3 => (
                "prompted",
                json!({"messageID": self.new_message(), "prompt": {"text": text}, "delivery": "steer"}),
            ),
            3..7 => {
                self.step = self.new_message();
                ("step.started", json!({"assistantMessageID": self.step, "agent": "build", "model": model}))
            }
            7..11 => {
                let tokens =
                    json!({"input": 9, "output": 2.5, "reasoning": 0, "cache": {"read": 1, "write": 0}});
                ("step.ended", json!({"finish": "stop", "cost": 0.1, "tokens": tokens}))
            }
            11 => ("step.failed", json!({"error": error})),
            12..15 => ("text.started", json!({"textID": "text-0"})),
            15..22 => ("text.delta", json!({"textID": "text-0", "delta": text})),
            22..24 => ("text.ended", json!({"textID": "text-0", "text": text})),
            24..26 => ("reasoning.started", json!({"reasoningID": "r"})),
            26 => ("reasoning.delta", json!({"reasoningID": "r", "delta": "Hm."})),
            27..29 => {
                let metadata = json!({"anthropic": {"signature": format!("sig{}", self.next())}});
                ("reasoning.ended", json!({"reasoningID": "r", "text": "Hm.", "providerMetadata": metadata}))
            }
            29 => ("tool.input.started", json!({"callID": call, "name": "read"})),
            30 => ("tool.input.ended", json!({"callID": call, "text": "{\"pa"})),
            31..34 => (
                "tool.called",
                json!({"callID": call, "tool": "read", "input": {"n": 1}, "provider": provider}),
            ),
            34 => ("tool.progress", json!({"callID": call, "structured": {"done": 1}, "content": []})),
            35..38 => {
                let content = json!([{"type": "text", "text": "Done"}]);
                (
                    "tool.success",
                    json!({"callID": call, "structured": {}, "content": content, "provider": provider}),
                )
            }
            38 => ("tool.failed", json!({"callID": call, "error": error, "provider": provider})),
            39 => {
                ("shell.started", json!({"messageID": self.new_message(), "callID": call, "command": "ls"}))
            }
            40 => ("shell.ended", json!({"callID": call, "output": "src"})),
            41 => ("context.updated", json!({"messageID": self.new_message(), "text": text})),
            42 => ("synthetic", json!({"messageID": self.new_message(), "text": text})),
            43 => ("model.switched", json!({"messageID": self.new_message(), "model": model})),
            44 => ("compaction.started", json!({"messageID": "msg_summary", "reason": "auto"})),
            45 if self.rng.bool() => (
                "compaction.ended",
                json!({"messageID": "msg_summary", "reason": "auto", "text": text, "recent": ""}),
            ),
            45 => ("compaction.delta", json!({"messageID": "msg_summary", "text": "So far"})),
            46 => ("revert.committed", json!({"messageID": self.recent_message()})),
            _ => (self.pick(&["revert.cleared", "not.yet.invented"]), json!({})),
        };
        if data.get("messageID").is_none() && data.get("assistantMessageID").is_none() {
            let astray = self.step.is_empty() || self.one_in(10);
            data["assistantMessageID"] =
                if astray { self.recent_message() } else { self.step.clone() }.into();
        }
        let number = self.next();
        (data["timestamp"], data["sessionID"]) = (number.into(), "ses_1".into());
        let mut event =
            json!({"id": format!("evt_{number}"), "type": format!("session.next.{kind}"), "data": data});
        if !kind.ends_with("delta") {
            event["durable"] = json!({"aggregateID": "ses_1", "seq": number, "version": 1});
        }
        self.emit("session", event);
    }
}
