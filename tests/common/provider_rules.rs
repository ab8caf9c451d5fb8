//! What OpenAI and Anthropic demand of a history. It shares no code with the library.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

type Verdict = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($fault:tt)+) => {
        if !$holds {
            return Err(format!($($fault)+));
        }
    };
}

pub fn check(provider: &str, history: &Value) -> Verdict {
    let mut calls = Calls::default();
    for (index, message) in items(&history["messages"]).iter().enumerate() {
        let verdict = if provider == "openai" {
            openai(message, &mut calls)
        } else {
            anthropic(index, message, &mut calls)
        };
        verdict.map_err(|fault| format!("message {index}: {fault}"))?;
    }
    require!(calls.waiting.is_empty(), "calls are unanswered at the end");
    require!(provider == "anthropic" || history.get("system").is_none(), "OpenAI has no `system`");
    history.get("system").map_or(Ok(()), |system| says_something(system, str::trim))
}

#[derive(Default)]
struct Calls {
    seen: HashSet<String>,
    waiting: BTreeSet<String>,
}

impl Calls {
    fn make(&mut self, id: &Value, name: &Value) -> Verdict {
        for (word, longest) in [(text(id), 40), (text(name), 64)] {
            let plain = word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
            require!(plain && (1..=longest).contains(&word.len()), "{word:?} is illegal");
        }
        require!(self.seen.insert(text(id).to_owned()), "{id} is repeated");
        self.waiting.insert(text(id).to_owned());
        Ok(())
    }

    fn answer(&mut self, id: &Value) -> Verdict {
        require!(self.waiting.remove(text(id)), "{id} answers no call");
        Ok(())
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn says_something(content: &Value, essence: fn(&str) -> &str) -> Verdict {
    require!(!essence(text(content)).is_empty() || !items(content).is_empty(), "the content is empty");
    let mut texts = items(content).iter().filter(|block| block["type"] == "text");
    require!(texts.all(|block| !essence(text(&block["text"])).is_empty()), "a text block is empty");
    Ok(())
}

fn openai(message: &Value, calls: &mut Calls) -> Verdict {
    let (role, content) = (text(&message["role"]), &message["content"]);
    if role == "tool" {
        require!(content.is_string() || content.is_array(), "a result has no content");
        require!(items(content).iter().all(|part| part["type"] == "text"), "a result is not text");
        return calls.answer(&message["tool_call_id"]);
    }
    require!(["system", "developer", "user", "assistant"].contains(&role), "the role is unknown");
    require!(calls.waiting.is_empty(), "results must come first");
    let Some(made) = message["tool_calls"].as_array() else { return says_something(content, |text| text) };
    require!(role == "assistant" && !made.is_empty(), "`tool_calls` is misplaced or empty");
    made.iter().try_for_each(|call| {
        require!(call["function"]["arguments"].is_string(), "arguments must be a string");
        calls.make(&call["id"], &call["function"]["name"])
    })
}

fn anthropic(index: usize, message: &Value, calls: &mut Calls) -> Verdict {
    let (role, blocks) = (text(&message["role"]), items(&message["content"]));
    require!(message.as_object().is_some_and(|it| it.len() == 2), "a key is unknown");
    require!(role == "user" || role == "assistant" && index > 0, "the role is wrong");
    says_something(&message["content"], str::trim)?;
    let results = blocks.iter().take_while(|block| block["type"] == "tool_result" && role == "user").count();
    for result in &blocks[..results] {
        calls.answer(&result["tool_use_id"])?;
        let is_error = result["is_error"] == true;
        if is_error || !items(&result["content"]).is_empty() {
            says_something(&result["content"], str::trim)?;
        }
        require!(
            !is_error || items(&result["content"]).iter().all(|it| it["type"] == "text"),
            "an error is not text"
        );
    }
    require!(calls.waiting.is_empty(), "results must come first");
    require!(blocks.last().is_none_or(|block| block["type"] != "thinking"), "thinking comes last");
    for block in &blocks[results..] {
        match (text(&block["type"]), role) {
            ("thinking", "assistant") => {
                require!(!text(&block["signature"]).is_empty(), "thinking is unsigned")
            }
            ("tool_use", "assistant") if block["input"].is_object() => {
                calls.make(&block["id"], &block["name"])?
            }
            ("text", _) | ("image" | "document", "user") => {}
            (kind, _) => return Err(format!("a {kind} block is misplaced or malformed")),
        }
    }
    Ok(())
}
