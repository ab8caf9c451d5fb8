//! Windows by a budget of tokens.

use chatledger::*;
use serde_json::{Value, json};

use super::helpers::*;
use crate::{build, chatter, provider_rules};

#[test]
fn the_window_fits_holds_whole_turns_and_moves_seldom() {
    const BUDGET: usize = 3200;
    const TURNS: usize = 45;
    let mut rng = fastrand::Rng::with_seed(3);
    let mut events = vec![Event::new(&build::id("c"), ProviderMessage::system("Be brief.")).unwrap()];
    let mut ends = Vec::new();
    for turn in 0..TURNS {
        let mut messages =
            vec![says("user", &format!("Question {turn}: {}", "why? ".repeat(rng.usize(10..100))))];
        if rng.bool() {
            messages.push(calls(&format!("c{turn}")));
            messages.push(json!({"role": "tool", "tool_call_id": format!("c{turn}"), "content": "Done"}));
        }
        messages.push(says("assistant", &" So.".repeat(rng.usize(10..100))));
        events.extend(
            messages.iter().map(|it| Event::new(&build::id("c"), message(Provider::OpenAi, it)).unwrap()),
        );
        ends.push(events.len() as u64);
    }
    let (_dir, chat) = temporary_chat();
    chat.append_batch(events, Expect::Any).unwrap();

    for provider in Provider::all().filter(|provider| provider.is_target()) {
        let mut starts = Vec::new();
        for (turn, end) in ends.iter().enumerate() {
            let context = chat.at(*end).context(ContextOptions::new(provider).max_tokens(BUDGET)).unwrap();
            let text = serde_json::to_string(&context).unwrap();
            let questions =
                Vec::from_iter((0..=turn).filter(|turn| text.contains(&format!("Question {turn}:"))));
            assert_eq!(questions, Vec::from_iter(questions[0]..=turn), "{provider}");
            assert!(
                text.contains("Be brief.") && context.repairs.iter().all(|it| it.kind == RepairKind::Renamed),
                "{provider}: {:?}",
                context.repairs
            );
            let tokens = context.tokens.unwrap();
            assert!(tokens <= BUDGET && (questions[0] == 0 || tokens >= BUDGET / 2), "{provider}: {tokens}");
            starts.push(questions[0]);
        }
        starts.dedup();
        assert!(starts.is_sorted() && (3..=TURNS / 4).contains(&starts.len()), "{provider}: {starts:?}");
    }
}

/// A question, and a step for each number of words in its result.
fn tool_loop(result_words: impl IntoIterator<Item = usize>) -> Vec<Value> {
    let mut messages = vec![says("system", "Be brief."), says("user", "Read them all.")];
    for (step, words) in result_words.into_iter().enumerate() {
        let id = format!("call{step:05}");
        messages.extend([calls(&id), answers(&id, &format!("<{step} {}{step}>", "word ".repeat(words)))]);
    }
    messages
}

fn fitted(messages: &[Value], budget: usize) -> Context {
    Context::of(&transcript_of(Provider::OpenAi, messages), openai().max_tokens(budget))
}

#[test]
fn a_long_turn_loses_the_middles_of_its_oldest_results_first() {
    let messages = tool_loop([2000; 3]);
    for (budget, whole) in [(7000, 3), (5000, 2), (3000, 1), (1500, 0)] {
        let context = fitted(&messages, budget);
        let sent = Vec::from_iter(context.messages.iter().map(value));
        assert!((budget / 2..=budget).contains(&context.tokens.unwrap()), "{:?}", context.tokens);
        for step in 0..3 {
            let result = sent[3 + 2 * step]["content"].as_str().unwrap();
            assert!(
                result.starts_with(&format!("<{step} word")) && result.ends_with(&format!("word {step}>"))
            );
            assert_eq!(sent[3 + 2 * step] == messages[3 + 2 * step], step >= 3 - whole, "{budget}, {step}");
        }
        assert_eq!(
            Vec::from_iter(context.repairs.iter().map(|it| it.kind)),
            vec![RepairKind::Shortened; 3 - whole]
        );
    }
}

#[test]
fn a_growing_turn_stays_within_the_budget_and_seldom_changes_what_was_sent() {
    const BUDGET: usize = 4000;
    const STEPS: usize = 60;
    let mut rng = fastrand::Rng::with_seed(1);
    let messages = tool_loop((0..STEPS).map(|_| rng.usize(100..300)));
    let mut earlier = Vec::new();
    let mut changes = 0;
    for steps in 1..=STEPS {
        let messages = &messages[..2 + 2 * steps];
        let context = fitted(messages, BUDGET);
        assert!(context.tokens.unwrap() <= BUDGET);
        assert_eq!(
            [1, context.messages.len() - 1].map(|index| value(&context.messages[index])),
            [messages[1].clone(), messages[messages.len() - 1].clone()]
        );
        // The step that was the newest may be shortened now, which costs a cache only that step.
        changes += usize::from(!context.messages.starts_with(&earlier[..earlier.len().saturating_sub(2)]));
        earlier = context.messages;
    }
    assert!(value(&earlier[2])["content"].as_str().unwrap().contains("Left out for length"));
    assert!(changes <= STEPS / 4, "{changes}");
}

#[test]
fn inputs_replies_and_summaries_give_way_too_and_only_a_prompt_stays_over() {
    let long = "word ".repeat(5000);
    let (_dir, chat) = temporary_chat();
    record_all(&chat, Provider::OpenAi, &[says("user", "Earlier")]);
    chat.summarize(&long, 0).unwrap();
    let mut write = calls("a");
    write["tool_calls"][0]["function"]["arguments"] =
        json!({"path": "a.txt", "text": long}).to_string().into();
    record_all(
        &chat,
        Provider::OpenAi,
        &[says("user", "Go on"), says("assistant", &long), write, answers("a", "Written")],
    );
    let context = chat.context(openai().max_tokens(1000)).unwrap();
    let sent = value(&context).to_string();
    assert!(context.tokens.unwrap() <= 1000 && sent.contains("a.txt") && sent.contains("Written"), "{sent}");
    assert_eq!(Context::of(&chat.replay().unwrap(), openai().max_tokens(1000)), context);

    chat.user(&long).unwrap();
    let context = chat.context(openai().max_tokens(1000)).unwrap();
    assert!(context.tokens.unwrap() > 1000 && value(context.messages.last()) == says("user", &long));
}

/// The rule for what may stay over is told by the tokens themselves: the prompt is what a budget of nothing sends.
#[test]
fn any_conversation_fits_any_budget_that_its_prompt_fits_and_stays_valid() {
    let mut shortened = 0;
    for seed in 0..42 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut transcript = Transcript::default();
        let long = "long ".repeat(150);
        for (position, line) in (1..).zip(chatter::edited_conversation("c", seed, 80)) {
            let line = line.replace("Done", &long).replace("Hm.", &long);
            transcript.apply(&Record::new(position, Event::from_json(&line).unwrap()));
            if position % 16 != 0 {
                continue;
            }
            let provider = rng.choice(Vec::from_iter(Provider::all().filter(|it| it.is_target()))).unwrap();
            let host = rng.choice([Host::DeepSeek, Host::Gemini, Host::Mistral, Host::Qwen]).unwrap();
            let options = ContextOptions::new(provider).host(host);
            let least = Context::of(&transcript, options.max_tokens(0)).tokens.unwrap();
            let budget = least + rng.usize(..300);
            let context = Context::of(&transcript, options.max_tokens(budget));
            assert!(context.tokens.unwrap() <= budget, "seed {seed} at {position}");
            let verdict = provider_rules::check(provider.as_str(), &value(&context));
            assert_eq!(verdict, Ok(()), "seed {seed} at {position}: {}", value(&context));
            shortened += usize::from(context.repairs.iter().any(|it| it.kind == RepairKind::Shortened));
        }
    }
    assert!(shortened > 50, "{shortened} test too little");
}

#[test]
fn a_caller_counts_for_itself_and_sees_each_text_once() {
    let (_dir, chat) = temporary_chat();
    chat.append_batch((0..100).map(|number| build::say("c", &number.to_string())), Expect::Any).unwrap();
    let mut seen = std::collections::HashSet::new();
    let count = move |message: &Json| {
        assert!(seen.insert(message.to_string()));
        1
    };
    let context = chat.context_counted_by(openai().max_tokens(40), count).unwrap();
    assert!((20..=40).contains(&context.messages.len()));
    assert_eq!(context.tokens, Some(context.messages.len()));
}

fn estimate(format: Provider, message: Value, target: Provider) -> usize {
    let options = ContextOptions::new(target).max_tokens(usize::MAX);
    Context::of(&transcript_of(format, &[message]), options).tokens.unwrap()
}

#[test]
fn the_estimate_counts_an_image_as_a_file_unless_it_is_sent_as_text() {
    let data = format!("iVBORw0KGgoAAAANSUhEUgAAAAEAAAAB{}", "x7Qe".repeat(90_000));
    let url = format!("data:image/png;base64,{data}");
    let picture = json!({"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]});
    for target in Provider::all().filter(|it| it.is_target()) {
        assert_eq!(estimate(Provider::OpenAi, picture.clone(), target) / 100, 16, "{target}");
    }
    let generated =
        json!({"type": "image_generation_call", "id": "ig_1", "status": "completed", "result": data});
    assert_eq!(estimate(Provider::OpenAiResponses, generated, Provider::OpenAiResponses) / 100, 16);
    assert!(estimate(Provider::OpenAi, says("user", &url), Provider::OpenAi) > 100_000);
}

/// Each number is what `o200k_base` makes of fifty of those lines.
#[test]
fn the_estimate_is_near_a_real_tokenizer() {
    for (line, real) in [
        ("Your order left our warehouse on Monday, and should reach you by the end of the week.", 950),
        ("Ваш заказ покинул наш склад в понедельник и должен прибыть к концу недели.", 1000),
        ("您的订单已于周一从我们的仓库发出，预计本周末送达。", 1000),
        ("आपका ऑर्डर सोमवार को हमारे गोदाम से निकला और सप्ताह के अंत तक पहुँच जाएगा।", 1100),
        ("    let total = orders.iter().map(|order| order.price).sum::<u64>();", 950),
        ("1042,2026-03-01,17,249.90,0.19,88213", 1150),
        ("{\"id\":\"3f2b8c1e-9a47-4d05-b6e3-7c1d20f95a8b\",\"status\":\"active\"}", 1950),
        ("2026-03-01T10:42:07.118Z WARN [worker-3] request failed status=503 duration=412ms", 1550),
    ] {
        let text = format!("{line}\n").repeat(50);
        let ratio =
            f64::from(real) / estimate(Provider::OpenAi, says("user", &text), Provider::OpenAi) as f64;
        assert!((0.6..=1.1).contains(&ratio), "{ratio}: {line}");
    }
}

#[test]
fn the_estimate_counts_each_digit_where_the_tokenizer_does() {
    let numbers = says("user", &"123456789012,".repeat(100));
    for target in [Provider::Gemini, Provider::OpenAiCompatible] {
        assert_eq!(estimate(Provider::OpenAi, numbers.clone(), target) / 100, 13, "{target}");
    }
    assert_eq!(estimate(Provider::OpenAi, numbers, Provider::OpenAi) / 100, 5);
}

/// Mistral's Tekken spends a token on each byte of Amharic.
#[test]
fn the_estimate_prices_a_script_for_the_dearest_tokenizer_that_may_read_it() {
    let text = "ሰላም".repeat(100);
    assert!(estimate(Provider::OpenAi, says("user", &text), Provider::OpenAiCompatible) >= text.len());
    assert!(estimate(Provider::OpenAi, says("user", &text), Provider::OpenAi) < text.len());
}

/// The provider here charges 30,000 tokens for the file, which comes in each of the turns in turn.
#[test]
fn a_linked_file_weighs_what_the_provider_charged_for_it() {
    let document = |source| json!({"role": "user", "content": [{"type": "document", "source": source}]});
    let url = document(json!({"type": "url", "url": "https://example.com/long.pdf"}));
    let uploaded = document(json!({"type": "file", "file_id": "file_long"}));
    for (file, with_file) in [(&url, 0), (&uploaded, 0), (&url, 1), (&url, 20), (&uploaded, 38)] {
        let (_dir, chat) = temporary_chat();
        let mut charged = 500;
        for turn in 0..40 {
            charged += if turn == with_file { 30_000 } else { 20 };
            let question = if turn == with_file { file } else { &says("user", &format!("Question {turn}")) };
            let usage =
                json!({"input_tokens": 7, "cache_read_input_tokens": charged - 7, "output_tokens": 3});
            let mut reply = message(Provider::Anthropic, &says("assistant", "Yes"));
            reply.usage = Some(Json::of(&usage).unwrap());
            let events = [message(Provider::Anthropic, question), reply];
            chat.append_batch(events.map(|it| Event::new(chat.id(), it).unwrap()), Expect::Any).unwrap();
        }
        let within =
            |provider, budget| chat.context(ContextOptions::new(provider).max_tokens(budget)).unwrap();
        let tokens = within(Provider::Anthropic, 100_000).tokens.unwrap();
        assert!((30_000..32_000).contains(&tokens), "{tokens} with the file in turn {with_file}");
        let sent = value(within(Provider::Anthropic, 8000)).to_string();
        assert!(!sent.contains("long") && sent.contains("Question 39"), "{with_file}: {sent}");
        if *file == uploaded {
            // Another provider gets only a note.
            assert!(within(Provider::Gemini, 100_000).tokens < Some(2000));
        }
    }
}

fn base64(bytes: &[u8]) -> String {
    base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes)
}

fn pdf(pages: usize) -> Vec<u8> {
    format!("%PDF-1.4\n<</Type /Pages>>{}\n%%EOF\n", "<</Type /Page>><</Type/Font>>".repeat(pages)).into()
}

fn inline_estimate(mime: &str, file: &[u8]) -> usize {
    let message =
        json!({"role": "user", "parts": [{"inlineData": {"mimeType": mime, "data": base64(file)}}]});
    estimate(Provider::Gemini, message, Provider::Gemini)
}

#[test]
fn the_estimate_counts_the_pages_of_a_pdf() {
    let file = json!({"filename": "a.pdf", "file_data": format!("data:application/pdf;base64,{}", base64(&pdf(30)))});
    let message = json!({"role": "user", "content": [{"type": "file", "file": file}]});
    for target in Provider::all().filter(|it| it.is_target()) {
        assert_eq!(estimate(Provider::OpenAi, message.clone(), target) / 1000, 120, "{target}");
    }

    let mut packed = b"%PDF-1.5\n".to_vec();
    for pages in [3, 4] {
        packed.extend(b"<</Type/ObjStm/Filter/FlateDecode>>stream\r\n");
        let objects = pdf(pages);
        let mut deflated = flate2::read::ZlibEncoder::new(&objects[..], flate2::Compression::best());
        std::io::copy(&mut deflated, &mut packed).unwrap();
        packed.extend(b"\nendstream\n");
    }
    assert_eq!(inline_estimate("application/pdf", &packed) / 1000, 28);
    let encrypted = format!("%PDF-1.5\n{}%%EOF", "<</Type/ObjStm>>stream\n?\nendstream\n".repeat(5));
    assert_eq!(inline_estimate("application/pdf", encrypted.as_bytes()) / 1000, 20);
}

#[test]
fn the_estimate_counts_the_seconds_of_a_recording() {
    let padded = |parts: &[&[u8]]| [&parts.concat()[..], &[0; 1000]].concat();
    let wav = [&b"RIFF\0\0\0\0WAVEfmt "[..], &[0; 12], &100_u32.to_le_bytes(), &[0; 9968]].concat();
    // Each frame has 72 ms, at 8 kbit/s and at 16.
    let frames = [&[0xFF, 0xE3, 0x18][..], &[0; 69], &[0xFF, 0xE3, 0x28], &[0; 141]].concat().repeat(695);
    let mp4 =
        padded(&[b"\0\0\0\x08ftyp\0\0\0\x6Cmvhd", &[0; 12], &10_u32.to_be_bytes(), &1000_u32.to_be_bytes()]);
    let webm = padded(&[b"\x1A\x45\xDF\xA3\x44\x89\x88", &100_000_f64.to_be_bytes()]);
    // Each lasts 100 seconds.
    for (mime, file, hundreds) in [
        ("audio/wav", wav.clone(), 32),
        ("audio/mpeg", [&b"ID3\x04\0\0\0\0\0\x02ab"[..], &frames].concat(), 32),
        ("audio/flac", padded(&[b"fLaC", &[0; 14], &(8000_u64 << 44 | 800_000).to_be_bytes()]), 32),
        ("audio/ogg", padded(&[b"OggS\0OpusHeadOggS\0\x04", &4_800_000_u64.to_le_bytes()]), 32),
        ("audio/aac", vec![7; 200_001], 32),
        ("audio/mp4", mp4.clone(), 32),
        ("video/mp4", mp4, 300),
        ("video/webm", webm, 300),
    ] {
        assert_eq!(inline_estimate(mime, &file) / 100, hundreds, "{mime}");
        for len in 1..60 {
            assert_eq!(inline_estimate(mime, &file[..len]) / 100, 16, "{len} bytes of {mime}");
        }
    }
    let part = json!({"type": "input_audio", "input_audio": {"format": "wav", "data": base64(&wav)}});
    let message = json!({"role": "user", "content": [part]});
    assert_eq!(estimate(Provider::OpenAi, message, Provider::OpenAi) / 100, 32);
}

#[test]
fn a_long_pdf_in_a_tools_result_gives_way_to_the_budget() {
    let source = json!({"type": "base64", "media_type": "application/pdf", "data": base64(&pdf(30))});
    let result = json!({"type": "tool_result", "tool_use_id": "c", "content": [{"type": "document", "source": source}]});
    let messages = [
        says("user", "Read it"),
        json!({"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "read", "input": {}}]}),
        json!({"role": "user", "content": [result]}),
    ];
    let transcript = transcript_of(Provider::Anthropic, &messages);
    for (budget, is_sent) in [(50_000, false), (150_000, true)] {
        let context = Context::of(&transcript, ContextOptions::new(Provider::Anthropic).max_tokens(budget));
        assert!(context.tokens.unwrap() <= budget);
        assert_eq!(serde_json::to_string(&context).unwrap().contains("base64"), is_sent);
    }
}
