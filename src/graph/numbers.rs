//! A list's numbers, which JSON has as ranges: `[[0, 3], [7, 8]]` is 0, 1, 2 and 7.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::event::Refusal;
use crate::json::Json;

/// Far more messages than any thread has. It keeps a few bytes of JSON from asking for all memory.
const MOST_NUMBERS: usize = 1 << 24;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(try_from = "Vec<[i64; 2]>", into = "Vec<[i64; 2]>")]
pub(crate) struct Numbers(pub(super) Vec<i64>);

impl Numbers {
    pub(super) fn of(stored: &Json) -> Result<Self> {
        let refusal =
            |_| Refusal::invalid(format!("the state's `{}` holds no ranges of numbers", super::SHOWN));
        Ok(serde_json::from_str(stored.as_str()).map_err(refusal)?)
    }
}

impl TryFrom<Vec<[i64; 2]>> for Numbers {
    type Error = String;

    fn try_from(ranges: Vec<[i64; 2]>) -> Result<Self, String> {
        let numbers =
            Vec::from_iter(ranges.into_iter().flat_map(|[start, stop]| start..stop).take(MOST_NUMBERS + 1));
        if numbers.len() > MOST_NUMBERS {
            return Err(format!("a list has at most {MOST_NUMBERS} messages"));
        }
        Ok(Self(numbers))
    }
}

impl From<Numbers> for Vec<[i64; 2]> {
    fn from(Numbers(numbers): Numbers) -> Self {
        let runs = numbers.chunk_by(|one, next| one + 1 == *next);
        runs.map(|run| [run[0], run[run.len() - 1] + 1]).collect()
    }
}
