//! Weighs histories, message by message.
//!
//! A file that is only an address may have one page or a thousand. The store cannot see it, but the provider has. So a
//! message with such a file weighs as much as the request grew by it, going by the usage of the replies around it:
//!
//! ```text
//! message                    estimate    its request had    weighs
//! assistant                        50              1,000        50
//! user, with a linked PDF       1,650                       29,950
//! assistant                        80             31,000        80
//! ```

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_128;

use super::estimate::Weight;
use super::history::Rendering;
use crate::json::Json;

pub(super) struct Scale<C> {
    count: C,
    /// By a hash of each text. A caller's counter may be slow, so it sees each once.
    weights: HashMap<u128, Weight>,
}

/// A request whose size the provider has told.
#[derive(Clone, Copy)]
pub(super) struct Bill {
    /// How many of a history's messages came before its reply.
    pub messages: usize,
    pub tokens: usize,
}

impl<C: FnMut(&Json) -> Weight> Scale<C> {
    pub fn new(count: C) -> Self {
        Self { count, weights: HashMap::default() }
    }

    /// The tokens before each message, and last before the end.
    pub fn tokens_before(&mut self, rendering: &Rendering) -> Vec<usize> {
        let Rendering { context, bills, .. } = rendering;
        let system = context.system.as_ref().map(|system| self.note(system));
        let messages = Vec::from_iter(context.messages.iter().map(|message| self.note(message)));
        let mut total = system.map_or(0, |system| self.weights[&system].tokens);
        for (earlier, later) in bills.iter().zip(bills.iter().skip(1)) {
            // The first request had the system prompt too.
            let known = if earlier.messages == 0 { total.max(earlier.tokens) } else { earlier.tokens };
            self.settle(&messages[earlier.messages..later.messages], later.tokens.saturating_sub(known));
        }
        let mut tokens_before = vec![total];
        for message in &messages {
            total = total.saturating_add(self.weights[message].tokens);
            tokens_before.push(total);
        }
        tokens_before
    }

    /// Counts a text unless it is known, and gives its hash.
    fn note(&mut self, json: &Json) -> u128 {
        let hash = xxh3_128(json.as_str().as_bytes());
        self.weights.entry(hash).or_insert_with(|| (self.count)(json));
        hash
    }

    /// Charges what some messages were billed beyond their count to the last with an unseen file, since a budget leaves
    /// that out last. It keeps the weight in a shorter history, which may lack the replies around it.
    fn settle(&mut self, messages: &[u128], billed: usize) {
        let Some(last) = messages.iter().rfind(|it| self.weights[*it].has_unseen_file) else { return };
        let rest = messages.iter().fold(billed, |rest, it| rest.saturating_sub(self.weights[it].tokens));
        for message in messages {
            self.weights.entry(*message).and_modify(|weight| weight.has_unseen_file = false);
        }
        self.weights.entry(*last).and_modify(|weight| weight.tokens = weight.tokens.saturating_add(rest));
    }
}
