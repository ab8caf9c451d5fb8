//! What each secret in one line turns into. The line must stay the JSON that it was, and so must JSON inside it.
//!
//! | A secret in | Such as | Becomes |
//! |---|---|---|
//! | A string | `"key sk-123456"` | `"key [redacted]"` |
//! | A number | `4539148803436467` | `"[redacted]"`, whose quotes are escaped if it lies in a tool's arguments |
//! | A key | `"card/4539148803436467"` | `"card/[redacted]~5f0c21aa"`, so that it stays apart from other keys |
//! | Base64 | `"a2V5IHNrLTEyMzQ1Njc4OTAx"` | `"a2V5W3JlZGFjdGVkXSoqKioq"`, which is `key[redacted]*****` |
//! | A string that was cut short | `"key sk-12345…"` | `"key [redacted]…"` |

use std::ops::Range;

use super::passages::split_secrets;
use super::secrets::{Secrets, string_at, unescape};
use super::structure::{Structure, is_chance};
use crate::event::{Body, Event, Mask, MaskKind};
use crate::json::Doc;

/// Each level doubles the backslashes, so real arguments lie one or two deep.
const DEEPEST_INNER_JSON: u8 = 4;

/// The masks for an event's line. They may overlap, and some may lie where [`Structure::allows`] none.
pub(crate) fn masks_in(event: &Event, secrets: &Secrets) -> Vec<Mask> {
    let line = event.as_json();
    let mut masks = if secrets.may_be_in(line) { masks_in_json(line, 0, secrets) } else { Vec::new() };
    let Ok(doc) = Doc::parse_stored(line) else { return masks };
    masks.extend(split_secrets(line, doc.root(), secrets));
    if masks.is_empty() && !Structure::may_hide_text(line) {
        return masks;
    }
    let structure = Structure::of(doc.root());
    masks.retain(|mask| !structure.is_chance(line, mask));
    // A `state` event names the keys that it removes in a list, and they must go on matching those that were set.
    if let (Body::State(_), Some(removed)) = (event.body(), doc.root().at(&["event", "remove"])) {
        for mask in masks.iter_mut().filter(|mask| removed.range().contains(&mask.bytes.start)) {
            mask.kind = MaskKind::Key { tag: secrets.tag(&line[mask.bytes.clone()]) };
        }
    }
    masks.extend(structure.hiding_places(secrets).map(|bytes| Mask { bytes, kind: MaskKind::Text }));
    masks
}

/// `depth` counts the strings that this JSON lies in.
fn masks_in_json(json: &str, depth: u8, secrets: &Secrets) -> Vec<Mask> {
    let mut masks = Vec::new();
    let mut offset = 0;
    while let Some(skipped) = json[offset..].find(|first: char| first == '"' || is_in_number(first)) {
        let start = offset + skipped;
        if json[start..].starts_with('"') {
            let content = string_at(json, start + 1);
            offset = (content.end + 1).min(json.len());
            let is_key = json[offset..].trim_start().starts_with(':');
            let found = masks_in_string(&json[content.clone()], is_key, depth, secrets);
            masks.extend(found.into_iter().map(|mask| moved(mask, |byte| content.start + byte)));
        } else {
            offset = json[start..].find(|next| !is_in_number(next)).map_or(json.len(), |len| start + len);
            if secrets.are_in(&json[start..offset]) {
                let kind = if depth == 0 { MaskKind::Number } else { MaskKind::InnerNumber { depth } };
                masks.push(Mask { bytes: start..offset, kind });
            }
        }
    }
    masks
}

fn is_in_number(character: char) -> bool {
    matches!(character, '0'..='9' | '-' | '+' | '.' | 'e' | 'E')
}

/// `content` is what stands between the string's quotes.
fn masks_in_string(content: &str, is_key: bool, depth: u8, secrets: &Secrets) -> Vec<Mask> {
    let mut found = secrets.find_in_string(content.as_bytes());
    found.retain(|bytes| !is_chance(content, bytes));
    found.extend(secrets.cut_short_in(content));
    if found.is_empty() {
        return Vec::new();
    }
    let mut masks = if is_key { Vec::new() } else { masks_in_inner_json(content, depth + 1, secrets) };
    // A secret may also run across the tokens of the inner JSON, and then it is masked like any text.
    let inner = masks.len();
    for bytes in found {
        let next = masks[..inner].partition_point(|mask| mask.bytes.end < bytes.end);
        if masks[..inner].get(next).is_none_or(|mask| mask.bytes.start > bytes.start) {
            let kind = if is_key {
                MaskKind::Key { tag: secrets.tag(&content[bytes.clone()]) }
            } else if secrets.is_base64(&content[bytes.clone()]) {
                MaskKind::Base64
            } else {
                MaskKind::Text
            };
            masks.push(Mask { bytes, kind });
        }
    }
    masks.sort_by_key(|mask| mask.bytes.start);
    masks
}

/// The masks, in order, for a string that holds a JSON object or array. There are none for any other.
fn masks_in_inner_json(content: &str, depth: u8, secrets: &Secrets) -> Vec<Mask> {
    let unescaped = unescape(content.as_bytes());
    let json = unescaped.as_ref().map_or(Ok(content), |unescaped| str::from_utf8(&unescaped.text));
    let Ok(json) = json else { return Vec::new() };
    if depth > DEEPEST_INNER_JSON
        || !json.trim_start().starts_with(['{', '['])
        || Doc::parse_stored(json).is_err()
    {
        return Vec::new();
    }
    let trace = |byte| unescaped.as_ref().map_or(byte, |unescaped| unescaped.trace(byte));
    masks_in_json(json, depth, secrets).into_iter().map(|mask| moved(mask, trace)).collect()
}

fn moved(Mask { bytes: Range { start, end }, kind }: Mask, to: impl Fn(usize) -> usize) -> Mask {
    Mask { bytes: to(start)..to(end), kind }
}

/// In order, with those that overlap made one.
pub(crate) fn without_overlaps(mut masks: Vec<Mask>) -> Vec<Mask> {
    masks.sort_by_key(|mask| mask.bytes.start);
    let mut apart = Vec::<Mask>::new();
    for mask in masks {
        match apart.last_mut() {
            Some(last) if mask.bytes.start < last.bytes.end => {
                last.bytes.end = last.bytes.end.max(mask.bytes.end)
            }
            _ => apart.push(mask),
        }
    }
    apart
}
