//! Counts of tokens, in one form for providers that count in different ways.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize, Serializer};

use crate::json::Node;

/// Tokens used. No token is counted twice, so the five numbers add up to the total.
///
/// It serializes as `{input, output, reasoning, cache: {read, write}}`. opencode allows fractions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Nested", into = "Nested")]
#[non_exhaustive]
pub struct Tokens {
    /// Input that was neither read from the prompt cache nor written to it.
    pub input: f64,
    /// Output, less the reasoning where the provider counts that apart.
    pub output: f64,
    /// Reasoning.
    pub reasoning: f64,
    /// Input read from the prompt cache.
    pub cache_read: f64,
    /// Input written to the prompt cache.
    pub cache_write: f64,
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, more: Self) {
        self.input = Amount::sum(self.input, more.input);
        self.output = Amount::sum(self.output, more.output);
        self.reasoning = Amount::sum(self.reasoning, more.reasoning);
        self.cache_read = Amount::sum(self.cache_read, more.cache_read);
        self.cache_write = Amount::sum(self.cache_write, more.cache_write);
    }
}

/// A number that is written as JavaScript writes it: a whole one has no fraction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub(crate) struct Amount(pub f64);

impl Amount {
    /// A sum that stays finite, since JSON has no infinity.
    pub fn sum(a: f64, b: f64) -> f64 {
        (a + b).clamp(f64::MIN, f64::MAX)
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.fract() == 0.0 && self.0.abs() < 1e18 {
            serializer.serialize_i64(self.0 as i64)
        } else {
            serializer.serialize_f64(self.0)
        }
    }
}

/// The serialized form of [`Tokens`].
#[derive(Serialize, Deserialize)]
struct Nested {
    input: Amount,
    output: Amount,
    reasoning: Amount,
    cache: Cache,
}

#[derive(Serialize, Deserialize)]
struct Cache {
    read: Amount,
    write: Amount,
}

impl From<Tokens> for Nested {
    fn from(it: Tokens) -> Self {
        let cache = Cache { read: Amount(it.cache_read), write: Amount(it.cache_write) };
        Self { input: Amount(it.input), output: Amount(it.output), reasoning: Amount(it.reasoning), cache }
    }
}

impl From<Nested> for Tokens {
    fn from(Nested { input, output, reasoning, cache }: Nested) -> Self {
        Self {
            input: input.0,
            output: output.0,
            reasoning: reasoning.0,
            cache_read: cache.read.0,
            cache_write: cache.write.0,
        }
    }
}

/// A finite number, also if a relay or a converter has put it in quotes.
pub(crate) fn numeral(value: Node<'_>) -> Option<f64> {
    value.read().ok().or_else(|| value.as_str()?.parse().ok().filter(|number: &f64| number.is_finite()))
}

/// The first count that a `usage` object has at one of these paths, other than zero.
pub(super) fn count(usage: Node<'_>, paths: &[&[&str]]) -> f64 {
    let mut counts = paths.iter().filter_map(|path| numeral(usage.at(path)?));
    counts.find(|count| *count > 0.0).unwrap_or(0.0)
}

/// Counts as OpenAI gives them: the input includes the cache, and the output includes the reasoning.
///
/// Other hosts use the same keys and do not always mean the same, which their `total` gives away.
pub(super) struct InclusiveCounts {
    pub input: f64,
    pub output: f64,
    pub reasoning: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    /// Zero if it is not given.
    pub total: f64,
}

impl From<InclusiveCounts> for Tokens {
    fn from(counts: InclusiveCounts) -> Self {
        let InclusiveCounts { input, output, reasoning, cache_read, cache_write, total } = counts;
        let cached = cache_read + cache_write;
        let surplus = total - input - output;
        if cached > 0.0 && surplus == cached && surplus != reasoning {
            return Self {
                input,
                output: (output - reasoning).max(0.0),
                reasoning: reasoning.min(output),
                cache_read,
                cache_write,
            };
        }
        // An input that is too small to hold what was written to the cache, or read from it, does not hold it.
        let included = [cached, cache_read].into_iter().find(|part| *part <= input).unwrap_or(0.0);
        let input = input - included;
        if surplus > 0.0 {
            // xAI counts reasoning outside the output, and Google's compatible host only in the total.
            return Self { input, output, reasoning: surplus, cache_read, cache_write };
        }
        // Some gateways estimate the reasoning, and may make it more than the output that was billed.
        let reasoning = reasoning.min(output);
        Self { input, output: output - reasoning, reasoning, cache_read, cache_write }
    }
}
