//! Reads what an adapter has stored once and refers to by number.
//!
//! A *pool* is the state's keys with one prefix and a number of nine digits. Each list has a pool of its elements, and
//! one more pool has the long values, which any entry names as `{"$ref": NUMBER}`. So a list takes one read for its
//! elements and one for their texts, however long it is.

use std::collections::BTreeMap;
use std::convert::Infallible;

use serde::Serialize;

use super::Numbers;
use crate::error::Result;
use crate::json::Json;
use crate::store::Conversation;
use crate::views::KeyRange;

const VALUES: &str = "graph/value/";
/// To read this many unwanted entries costs less than a second read.
const WIDEST_GAP_READ: u64 = 8;

/// Entries of one pool, by their numbers.
type Entries = BTreeMap<i64, Json>;

/// Some entries, with every value that they lead to. One that is gone is left out.
#[derive(Debug, Serialize)]
pub(crate) struct Pooled {
    entries: Entries,
    values: Entries,
}

impl Pooled {
    pub fn read(chat: &Conversation, pool: &str, numbers: Numbers) -> Result<Self> {
        let entries = read(chat, pool, numbers.0)?;
        let mut values = Entries::new();
        let mut wanted = references(&entries);
        while !wanted.is_empty() {
            let mut found = read(chat, VALUES, wanted)?;
            wanted = references(&found);
            values.append(&mut found);
            wanted.retain(|number| !values.contains_key(number));
        }
        Ok(Self { entries, values })
    }
}

fn read(chat: &Conversation, pool: &str, mut numbers: Vec<i64>) -> Result<Entries> {
    numbers.sort_unstable();
    let mut entries = Entries::new();
    for close in numbers.chunk_by(|one, next| one.abs_diff(*next) <= WIDEST_GAP_READ) {
        let (first, last) = (close[0], close[close.len() - 1]);
        let keys = KeyRange::under(pool).before(&format!("{pool}{:09}", last.saturating_add(1)));
        for entry in chat.state_entries(&keys, first.abs_diff(last) as usize + 1)? {
            let number = entry.key[pool.len()..].parse().ok();
            if let Some(number) = number.filter(|number| close.binary_search(number).is_ok()) {
                entries.insert(number, entry.value);
            }
        }
    }
    Ok(entries)
}

fn references(entries: &Entries) -> Vec<i64> {
    let mut numbers = Vec::new();
    // Most of the bytes are in texts, which need no parsing.
    for entry in entries.values().filter(|entry| !entry.as_str().starts_with('"')) {
        let Ok(()) = entry.doc().root().visit(&mut |node| {
            let mut members = node.members();
            if let (Some((tag, number)), None) = (members.next(), members.next())
                && tag.is("$ref")
            {
                numbers.extend(number.raw().parse::<i64>());
            }
            Ok::<_, Infallible>(())
        });
    }
    numbers
}
