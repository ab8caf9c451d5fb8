//! Tells the store's own structure from the user's text.
//!
//! A PIN turns up by chance in times, counters and random IDs, and in the keys and references by which an adapter finds
//! a framework's values again. Masking those would break conversations that never held the secret, so they are passed
//! over. A secret that is in an adapter's structure by more than chance, or in a value that a framework serialized,
//! cannot be masked either. Then the redaction fails, and says where.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::secrets::Secrets;
use crate::event::{Mask, MaskKind};
use crate::json::{Node, Type};

/// Anything longer is not in a random ID by chance.
const LONGEST_CHANCE_BYTES: usize = 11;
/// Adapters number their keys with nine digits.
const SHORTEST_SERIAL_BYTES: usize = 9;
const SHORTEST_HASH_BYTES: usize = 16;
const LONGEST_ID_BYTES: usize = 255;
/// Longer than any key or token that a user could paste, and shorter than any picture.
const SHORTEST_BLOB_BYTES: usize = 512;

/// Paths from a line's root to its times, counts and hashes. `*` stands for every item of a list.
const BOOKKEEPING: &[&str] = &[
    "salt",
    "redacted",
    "event/occurredAt",
    "event/sequence",
    "event/position",
    "event/head",
    "event/from",
    "event/keepFrom",
    "event/lines",
    "event/usage",
    "event/cost",
    "event/durable/seq",
    "event/message/usage",
];
const SESSION_BOOKKEEPING: [&str; 3] = ["event/data/timestamp", "event/data/tokens", "event/data/cost"];

/// The keys of a conversation's state under which an adapter keeps a framework's values.
struct Reserved {
    prefix: &'static str,
    /// Paths to the structure within such a key's value.
    paths: &'static [&'static str],
}

const PYDANTIC_ENTRY: &[&str] = &[
    "drafts",
    "parent",
    "message/usage",
    "message/timestamp",
    "message/request_timestamp",
    "message/duration",
    "message/parts/*/timestamp",
];

const RESERVED: &[Reserved] = &[
    Reserved {
        prefix: "graph/checkpoint/",
        paths: &[
            "parent",
            "checkpoint",
            "metadata/step",
            "metadata/parents",
            "metadata/counters_since_delta_snapshot",
        ],
    },
    Reserved { prefix: "graph/writes/", paths: &["path"] },
    Reserved { prefix: "graph/list/", paths: &[] },
    Reserved { prefix: "graph/value/", paths: &[] },
    Reserved { prefix: "graph/shown", paths: &[""] },
    Reserved { prefix: "pydantic-ai/entry/", paths: PYDANTIC_ENTRY },
    Reserved { prefix: "pydantic-ai/unsaved/", paths: PYDANTIC_ENTRY },
    Reserved {
        prefix: "pydantic-ai/record",
        paths: &["head_id", "forked_at", "branches", "revision", "updated_at", "usage"],
    },
    Reserved { prefix: "claude/entry/", paths: &["timestamp", "message/usage"] },
    Reserved { prefix: "claude/summary", paths: &["created_at", "data/createdAt", "first_prompt_entry"] },
    Reserved { prefix: "openai-agents/started/", paths: &[] },
    Reserved { prefix: "openai-agents/transaction/", paths: &[""] },
    Reserved { prefix: "openai-agents/session/", paths: &["positions", "after", "requests"] },
    Reserved { prefix: "openai-agents/unsaved/", paths: &["draft"] },
    Reserved { prefix: "graph/counted/", paths: &[] },
    Reserved {
        prefix: "google-adk/event/",
        paths: &[
            "timestamp",
            "usage_metadata",
            "avg_logprobs",
            "actions/compaction/start_timestamp",
            "actions/compaction/end_timestamp",
        ],
    },
    Reserved { prefix: "google-adk/intent/", paths: &["session", "revision"] },
    Reserved { prefix: "google-adk/confirmation/", paths: &[] },
    Reserved { prefix: "google-adk/", paths: &[""] },
];

/// The parts of one line that are not the user's text.
#[derive(Default)]
pub(crate) struct Structure<'a> {
    /// What the store or a provider has counted.
    bookkeeping: Vec<Range<usize>>,
    /// An adapter's keys and references.
    references: Vec<Range<usize>>,
    /// LangGraph's `[TYPE, BASE64]`.
    serialized: Vec<Node<'a>>,
}

impl<'a> Structure<'a> {
    /// Whether a line in which no secret shows could hold one all the same.
    pub fn may_hide_text(line: &str) -> bool {
        line.starts_with(r#"{"kind":"state""#) && line.contains(r#"{"$serde":["#)
    }

    pub fn of(line: Node<'a>) -> Self {
        let mut structure = Self::default();
        let of_session = if line.has_text("kind", "session") { &SESSION_BOOKKEEPING[..] } else { &[] };
        for path in BOOKKEEPING.iter().chain(of_session) {
            find(line, path, &mut structure.bookkeeping);
        }
        if let Some(event) = line.get("event").filter(|_| line.has_text("kind", "state")) {
            let set =
                event.get("set").into_iter().flat_map(Node::members).map(|(key, value)| (key, Some(value)));
            for (key, value) in set.chain(event.list("remove").map(|key| (key, None))) {
                structure.add_entry(key, value);
            }
        }
        structure.references.sort_by_key(|bytes| bytes.start);
        // Of nested ranges only the outer one stays, so that a binary search finds it.
        structure.references.dedup_by(|inner, outer| inner.end <= outer.end);
        structure
    }

    fn add_entry(&mut self, key: Node<'a>, value: Option<Node<'a>>) {
        let name = key.as_str_or_raw();
        let Some(reserved) = RESERVED.iter().find(|reserved| name.starts_with(reserved.prefix)) else {
            return;
        };
        self.references.push(key.range());
        let Some(value) = value else { return };
        for path in reserved.paths {
            find(value, path, &mut self.references);
        }
        if name.starts_with("graph/") {
            let Ok(()) = value.visit(&mut |node| {
                self.add_tagged(node);
                Ok::<_, std::convert::Infallible>(())
            });
        }
    }

    /// The LangGraph adapter writes all that is not plain JSON as an object whose one key is a tag.
    fn add_tagged(&mut self, node: Node<'a>) {
        let mut members = node.members();
        let (Some((tag, body)), None) = (members.next(), members.next()) else { return };
        match &*tag.as_str_or_raw() {
            "$ref" | "$list" => self.references.push(node.range()),
            "$serde" => {
                self.references.push(node.range());
                self.serialized.push(body);
            }
            "$message" => find(body, "*/usage_metadata", &mut self.references),
            _ => {}
        }
    }

    /// Whether a mask lies in the structure, and the secret is there by chance.
    pub fn is_chance(&self, line: &str, mask: &Mask) -> bool {
        if self.bookkeeping.iter().any(|bytes| bytes.contains(&mask.bytes.start)) {
            return true;
        }
        if self.allows(mask) {
            return false;
        }
        // A secret in base64 is not spelled as itself.
        let is_serialized = self.serialized.iter().any(|value| value.range().contains(&mask.bytes.start));
        let around =
            run_around(line, &mask.bytes, |byte| byte.is_ascii_hexdigit() || b"-:.+TZ".contains(&byte));
        let is_number = matches!(mask.kind, MaskKind::Number);
        is_serialized
            || is_number
            || mask.bytes.len() <= LONGEST_CHANCE_BYTES && around.len() >= SHORTEST_SERIAL_BYTES
    }

    /// Whether a mask leaves the adapters' keys and references as they are.
    pub fn allows(&self, mask: &Mask) -> bool {
        let next = self.references.partition_point(|bytes| bytes.end <= mask.bytes.start);
        self.references.get(next).is_none_or(|bytes| bytes.start >= mask.bytes.end)
    }

    /// The serialized values that hold a secret, or that cannot be searched for one.
    pub fn hiding_places(&self, secrets: &Secrets) -> impl Iterator<Item = Range<usize>> {
        self.serialized.iter().filter(|value| !is_clean(**value, secrets)).map(|value| value.range())
    }
}

/// These types keep text as UTF-8. Any other is a serializer of the user's own, which may encrypt.
fn is_clean(serialized: Node<'_>, secrets: &Secrets) -> bool {
    let [kind, data] = Vec::from_iter(serialized.items())[..] else { return false };
    let is_plain =
        ["null", "bytes", "bytearray", "json", "msgpack", "pickle"].iter().any(|plain| kind.is(plain));
    let bytes = data.as_str().and_then(|data| STANDARD.decode(&*data).ok());
    is_plain && bytes.is_some_and(|bytes| !secrets.are_in_serialized(&bytes))
}

/// Adds where the values at a path lie.
fn find(node: Node<'_>, path: &str, found: &mut Vec<Range<usize>>) {
    if path.is_empty() {
        return found.push(node.range());
    }
    let (step, rest) = path.split_once('/').unwrap_or((path, ""));
    if step == "*" && node.ty() == Type::Array {
        node.items().for_each(|item| find(item, rest, found));
    } else if let Some(member) = node.get(step) {
        find(member, rest, found);
    }
}

/// Whether a short secret is only a few characters of a UUID or a hash in an ID, or of a file in base64.
pub(crate) fn is_chance(string: &str, secret: &Range<usize>) -> bool {
    if secret.len() > LONGEST_CHANCE_BYTES {
        return false;
    }
    if string.len() > LONGEST_ID_BYTES {
        let run = run_around(string, secret, |byte| byte.is_ascii_alphanumeric() || b"+/-_".contains(&byte));
        let kinds = [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase];
        let has_each_kind =
            kinds.iter().all(|is_kind| run.iter().filter(|byte| is_kind(byte)).count() > run.len() / 16);
        return run.len() >= SHORTEST_BLOB_BYTES && has_each_kind;
    }
    let hash = run_around(string, secret, |byte| byte.is_ascii_hexdigit());
    let is_hash = hash.len() >= SHORTEST_HASH_BYTES && hash.iter().any(u8::is_ascii_alphabetic);
    let hyphenated = run_around(string, secret, |byte| byte.is_ascii_hexdigit() || byte == b'-');
    let is_uuid =
        hyphenated.windows(uuid::fmt::Hyphenated::LENGTH).any(|it| uuid::Uuid::try_parse_ascii(it).is_ok())
            && hyphenated.len() < uuid::fmt::Hyphenated::LENGTH + secret.len();
    !string.contains(' ') && (is_hash || is_uuid)
}

/// The longest run of such bytes that holds the secret, or none if the secret has other bytes. It looks only so far.
fn run_around<'a>(text: &'a str, secret: &Range<usize>, belongs: impl Fn(u8) -> bool) -> &'a [u8] {
    let bytes = text.as_bytes();
    if !bytes[secret.clone()].iter().all(|byte| belongs(*byte)) {
        return &[];
    }
    let before =
        bytes[..secret.start].iter().rev().take(SHORTEST_BLOB_BYTES).take_while(|byte| belongs(**byte));
    let after = bytes[secret.end..].iter().take(SHORTEST_BLOB_BYTES).take_while(|byte| belongs(**byte));
    &bytes[secret.start - before.count()..secret.end + after.count()]
}
