//! A guess at how many tokens a message takes, which needs no provider's tokenizer.
//!
//! Tokenizers first cut a text into words, numbers and runs of punctuation, and no token spans two of those. So the
//! cost of a character depends mostly on whether it begins such a run:
//!
//! ```text
//! text       order 1042        a3f9c2
//! runs       order _ 104 2     a 3 f 9 c 2
//! tokens     4                 6
//! ```
//!
//! That is why a table or a list of IDs takes twice the tokens of as much prose. Within a word, letters cost more the
//! less it looks like English. Other scripts have a price for each character.
//!
//! Prices are in hundredths of a token. They were fitted to real tokenizers, leaning high. After a change, make the
//! manual's table again with `tests/tokens/measure.py`.

use std::str::Chars;

use super::files::{TOKENS_IN_A_FILE, tokens_in_file};
use super::options::ContextOptions;
use crate::json::{Json, Node, Type};
use crate::message::{Host, Provider};

/// The keys of what a provider has sealed. It is charged as what it stands for, and not as base64.
const SEALED_KEYS: [&str; 5] =
    ["signature", "thoughtSignature", "thought_signature", "encrypted_content", "encrypted_index"];
const SEALED_BYTES_IN_A_TOKEN: usize = 4;

/// The first code point of each range beyond ASCII, and the price of a character in it: at OpenAI, and with the dearest
/// tokenizer that was measured. A script that tokenizers have hardly learnt costs a token for each of its bytes.
const SCRIPTS: [(u32, usize, usize); 36] = [
    (0x0080, 100, 100), // Latin-1's signs
    (0x00C0, 65, 65),   // Latin letters with accents
    (0x02B0, 150, 150), // Combining marks
    (0x0370, 40, 42),   // Greek
    (0x0400, 90, 90),   // Cyrillic, beyond Russian's letters
    (0x0410, 36, 36),   // Cyrillic
    (0x0450, 90, 90),
    (0x0530, 45, 45), // Armenian
    (0x0590, 51, 55), // Hebrew
    (0x0600, 42, 43), // Arabic
    (0x0700, 210, 210),
    (0x0800, 300, 300),
    (0x0900, 39, 41),   // Devanagari
    (0x0980, 46, 48),   // Bengali
    (0x0A00, 65, 65),   // Gurmukhi
    (0x0A80, 58, 58),   // Gujarati
    (0x0B00, 130, 130), // Odia
    (0x0B80, 55, 72),   // Tamil, Telugu, Kannada, Malayalam
    (0x0D80, 65, 65),   // Sinhala
    (0x0E00, 44, 52),   // Thai
    (0x0E80, 200, 200), // Lao, Tibetan
    (0x1000, 63, 63),   // Myanmar
    (0x10A0, 40, 49),   // Georgian
    (0x1100, 300, 300),
    (0x1200, 200, 300), // Ethiopic
    (0x13A0, 300, 300),
    (0x1780, 63, 63), // Khmer
    (0x1800, 300, 300),
    (0x1E00, 40, 40),   // Vietnamese letters
    (0x1F00, 120, 120), // Punctuation, arrows, boxes and other symbols
    (0x3000, 77, 77),   // Kana, and the punctuation of Chinese and Japanese
    (0x3100, 300, 300),
    (0x4E00, 96, 96), // Han
    (0xA000, 300, 300),
    (0xAC00, 78, 78),   // Hangul
    (0xD800, 210, 210), // Emoji, and all else
];

/// What a message takes.
#[derive(Clone, Copy)]
pub(crate) struct Weight {
    pub tokens: usize,
    /// Whether it has a file of unknown length, for which the tokens are only a least guess.
    pub has_unseen_file: bool,
}

/// Counts a message's text by the prices above, [files](super::files) by theirs, and a token for four bytes of a
/// signature or of encrypted thinking.
pub(crate) fn estimator(options: ContextOptions) -> impl Fn(&Json) -> Weight {
    let splits_digits = match options.provider {
        Provider::Gemini => true,
        // A host that is not named may be any of those that do.
        Provider::OpenAiCompatible => !matches!(options.host, Some(Host::DeepSeek | Host::Kimi)),
        _ => false,
    };
    let is_for_openai = matches!(options.provider, Provider::OpenAi | Provider::OpenAiResponses);
    move |message| {
        let mut meter = Meter { splits_digits, is_for_openai, ..Meter::default() };
        meter.add_value(message.doc().root());
        Weight { tokens: meter.hundredths.div_ceil(100), has_unseen_file: meter.has_unseen_file }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Class {
    Lower,
    Upper,
    Digit,
    #[default]
    Space,
    Break,
    Punctuation,
    BeyondAscii,
}

impl Class {
    fn of(character: char) -> Self {
        match character {
            'a'..='z' => Self::Lower,
            'A'..='Z' => Self::Upper,
            '0'..='9' => Self::Digit,
            ' ' => Self::Space,
            '\n' | '\r' | '\t' => Self::Break,
            '\0'..='\x7f' => Self::Punctuation,
            _ => Self::BeyondAscii,
        }
    }
}

#[derive(Default)]
struct Meter {
    /// Whether the tokenizer spends a token on each digit.
    splits_digits: bool,
    is_for_openai: bool,
    hundredths: usize,
    has_unseen_file: bool,
    last: char,
    last_class: Class,
    /// How many characters of the current run came before the last one.
    run: usize,
    /// How many consonants the current word ends in.
    consonants: usize,
}

impl Meter {
    fn add_value(&mut self, value: Node<'_>) {
        match value.ty() {
            Type::Object => {
                self.add('{');
                for (key, member) in value.members() {
                    self.add_json(key.raw());
                    self.add(':');
                    self.add_member(value, key, member);
                    self.add(',');
                }
            }
            Type::Array => {
                self.add('[');
                for item in value.items() {
                    self.add_value(item);
                    self.add(',');
                }
            }
            _ => self.add_json(value.raw()),
        }
    }

    fn add_member(&mut self, object: Node<'_>, key: Node<'_>, member: Node<'_>) {
        if holds_a_file(object, &key.as_str_or_raw(), member) {
            let tokens = tokens_in_member(object, key, member);
            self.has_unseen_file |= tokens.is_none();
            self.hundredths += 100 * tokens.unwrap_or(TOKENS_IN_A_FILE);
        } else if member.ty() == Type::String && is_sealed(object, key) {
            self.hundredths += 100 * member.raw().len() / SEALED_BYTES_IN_A_TOKEN;
        } else {
            self.add_value(member);
        }
    }

    /// A model sees the characters, and not the escapes that JSON spells them with.
    fn add_json(&mut self, json: &str) {
        let mut characters = json.chars();
        while let Some(character) = characters.next() {
            self.add(if character == '\\' { unescape(&mut characters) } else { character });
        }
    }

    fn add(&mut self, character: char) {
        use Class::*;
        let (last, class) = (self.last_class, Class::of(character));
        let goes_on = class == last || (class == Lower && matches!(last, Upper | BeyondAscii));
        self.run = if goes_on { self.run + 1 } else { 0 };
        let is_consonant = matches!(class, Lower | Upper)
            && !matches!(character.to_ascii_lowercase(), 'a' | 'e' | 'i' | 'o' | 'u' | 'y');
        self.consonants = if is_consonant { 1 + if goes_on { self.consonants } else { 0 } } else { 0 };
        self.hundredths += match class {
            Lower | Upper if goes_on => self.price_within_a_word(character),
            // A word takes in the space before it, and often one sign.
            Lower | Upper if last == Punctuation => 25,
            Upper if last == Lower => 150,
            Lower | Upper if last == Digit => 110,
            Lower | Upper => 100,
            // A number does not, and has a token for every three digits.
            Digit if last == Space => 230,
            Digit if self.run.is_multiple_of(3) => 115,
            Digit if self.splits_digits => 100,
            Digit => 0,
            Punctuation if !goes_on => 80,
            Punctuation if character == self.last => 6,
            Punctuation => 42,
            Space if self.run == 1 => 120,
            Break if self.run == 0 && last != Punctuation => 120,
            Space | Break if self.run >= 16 => 6,
            Space | Break => 0,
            BeyondAscii => {
                let script = SCRIPTS.partition_point(|(first, ..)| *first <= u32::from(character)) - 1;
                let (_, openais, dearest) = SCRIPTS[script];
                if self.is_for_openai { openais } else { dearest }
            }
        };
        (self.last, self.last_class) = (character, class);
    }

    /// Short English words are one token. Each of these is a sign of a word that takes several.
    fn price_within_a_word(&self, letter: char) -> usize {
        let signs = [
            (self.run >= 4, 28),
            (self.run >= 12, 10),
            (self.consonants >= 3, 40),
            (matches!(letter, 'j' | 'k' | 'q' | 'z'), 80),
            (letter.is_ascii_uppercase(), 22),
        ];
        signs.into_iter().map(|(applies, price)| if applies { price } else { 0 }).sum()
    }
}

/// The character of the escape whose backslash has been read.
fn unescape(characters: &mut Chars<'_>) -> char {
    match characters.next() {
        Some('n' | 'r' | 't') => '\n',
        Some('u') => {
            let code = characters.take(4).fold(0, |code, digit| code * 16 + digit.to_digit(16).unwrap_or(0));
            // Each half of a surrogate pair is priced as a symbol.
            char::from_u32(code).unwrap_or('†')
        }
        other => other.unwrap_or('\\'),
    }
}

/// Whether an object's member is a file's content or address. A tool's output may look like one, even be a `data:` URL,
/// and still be read as text, so this goes by the formats' own shapes.
fn holds_a_file(object: Node<'_>, key: &str, member: Node<'_>) -> bool {
    let is_a = |kinds: &[&str]| kinds.iter().any(|kind| object.has_text("type", kind));
    match key {
        // Anthropic has a document of plain text in the same place, and that is charged as text.
        "source" => {
            is_a(&["image", "document"])
                && !member.has_text("type", "text")
                && !member.has_text("type", "content")
        }
        "inlineData" | "inline_data" | "fileData" | "file_data" => {
            member.ty() == Type::Object || is_a(&["input_file"])
        }
        "image_url" | "file_url" | "file_id" | "audio_url" | "video_url" | "document_url" | "input_audio"
        | "file" => {
            member.ty() != Type::Null
                && is_a(&[key, "input_image", "input_file", "input_audio", "computer_screenshot"])
        }
        "result" => member.ty() == Type::String && is_a(&["image_generation_call"]),
        _ => false,
    }
}

/// The tokens of a member that [holds a file](holds_a_file). It is the content itself, or an object around that.
fn tokens_in_member(object: Node<'_>, key: Node<'_>, member: Node<'_>) -> Option<usize> {
    let first_of = |keys: [&str; 3]| keys.into_iter().find_map(|key| member.text(key));
    let bare = member.as_str().filter(|_| !key.is_key("file_id"));
    let content = bare.or_else(|| first_of(["data", "file_data", "url"])).unwrap_or_default();
    let stated = first_of(["media_type", "mimeType", "mime_type"]);
    let implied = if key.is_key("input_audio") {
        "audio/*"
    } else if key.is_key("image_url")
        || ["image", "input_image"].iter().any(|kind| object.has_text("type", kind))
    {
        "image/*"
    } else {
        ""
    };
    tokens_in_file(stated.as_deref().unwrap_or(implied), &content)
}

fn is_sealed(object: Node<'_>, key: Node<'_>) -> bool {
    SEALED_KEYS.iter().any(|name| key.is_key(name))
        || (key.is_key("data")
            && (object.has_text("type", "redacted_thinking")
                || object.has_text("type", "reasoning.encrypted")))
}
