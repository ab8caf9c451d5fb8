//! How a secret is spelled in an address, and in base64.
//!
//! Base64 spells three bytes as a *group* of four characters. So a secret has three spellings, by where in a group it
//! begins, and shares its first and last groups with its neighbours. A mask takes the place of whole groups, so that a
//! file which held the secret can still be decoded and sent.

use std::collections::BTreeSet;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use memchr::memmem::Finder;

/// A shorter secret is in some picture or recording by chance.
const SHORTEST_IN_BASE64_BYTES: usize = 12;
/// The signs that encoders leave alone: RFC 3986's, and those of Python's `quote`, `encodeURIComponent` and HTML forms.
const UNESCAPED_SIGNS: [&str; 4] = ["-_.~", "-_.~/", "-_.~!*'()", "-_.*"];

/// The secret itself, and each way in which it may be percent-encoded.
pub(super) fn in_addresses(secret: &str) -> BTreeSet<String> {
    let mut spellings = BTreeSet::from([secret.to_owned()]);
    for signs in UNESCAPED_SIGNS {
        for (space, is_upper) in [("%20", true), ("%20", false), ("+", true), ("+", false)] {
            let spell = |byte: u8| match byte {
                _ if byte.is_ascii_alphanumeric() || signs.as_bytes().contains(&byte) => {
                    char::from(byte).into()
                }
                b' ' => space.into(),
                _ if is_upper => format!("%{byte:02X}"),
                _ => format!("%{byte:02x}"),
            };
            spellings.insert(secret.bytes().map(spell).collect());
        }
    }
    spellings
}

pub(super) struct InBase64 {
    /// The characters that depend on the secret alone.
    finder: Finder<'static>,
    /// How many characters of their group come before them.
    lead: usize,
}

impl InBase64 {
    pub fn spellings(secret: &str) -> Vec<Self> {
        if secret.len() < SHORTEST_IN_BASE64_BYTES {
            return Vec::new();
        }
        let mut spellings = Vec::new();
        for bytes_before in 0..3_usize {
            let bytes = [&[0; 2][..bytes_before], secret.as_bytes()].concat();
            let own = (bytes_before * 8).div_ceil(6)..bytes.len() * 8 / 6;
            let encoded =
                [STANDARD_NO_PAD, URL_SAFE_NO_PAD].map(|it| it.encode(&bytes)[own.clone()].to_owned());
            for characters in BTreeSet::from(encoded) {
                spellings.push(Self { finder: Finder::new(&characters).into_owned(), lead: own.start });
            }
        }
        spellings
    }

    pub fn is_in(&self, text: &[u8]) -> bool {
        self.finder.find(text).is_some()
    }

    /// The groups that hold the secret.
    pub fn find_in(&self, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let len = self.finder.needle().len();
        let tail = (self.lead + len).next_multiple_of(4) - (self.lead + len);
        self.finder.find_iter(text).map(move |start| {
            let before = text[..start].iter().rev().take(self.lead).take_while(|byte| is_digit(**byte));
            let after = text[start + len..].iter().take(tail).take_while(|byte| is_digit(**byte));
            start - before.count()..start + len + after.count()
        })
    }
}

/// Whether a text could be whole groups.
pub(super) fn are_groups(text: &str) -> bool {
    text.len().is_multiple_of(4) && text.bytes().all(is_digit)
}

fn is_digit(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/-_=".contains(&byte)
}
