//! Checks JSON text and lists where each of its values lies.

use std::borrow::Cow;

use super::Node;
use crate::event::{Refusal, RefusalCode};

/// The deepest nesting of arrays and objects. It bounds every recursion over a [`Doc`].
const MAX_DEPTH: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// A value or a key. The tokens of a container's contents follow its own.
#[derive(Clone, Copy)]
pub(super) struct Token {
    pub start: u32,
    pub end: u32,
    /// The index of the first token that is not part of this value.
    pub next: u32,
    pub ty: Type,
    /// Whether a string holds a backslash.
    pub escaped: bool,
}

/// Valid JSON without white space between its tokens.
pub(crate) struct Doc<'a> {
    pub(super) text: Cow<'a, str>,
    pub(super) tokens: Vec<Token>,
}

impl<'a> Doc<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Refusal> {
        let doc = Self::parse_stored(text)?;
        doc.root().refuse_repeated_keys()?;
        Ok(doc)
    }

    /// For text that [`Doc::parse`] has accepted before.
    pub fn parse_stored(text: &'a str) -> Result<Self, Refusal> {
        if u32::try_from(text.len()).is_err() {
            return Err(Refusal::new(RefusalCode::TooLarge, "JSON text cannot be longer than 4 GiB"));
        }
        let mut scanner = Scanner {
            bytes: text.as_bytes(),
            at: 0,
            tokens: Vec::with_capacity(40),
            gaps: Vec::new(),
            removed: 0,
        };
        scanner.document().map_err(|fault| fault.refusal(text, scanner.at))?;
        Ok(Self { text: without(text, &scanner.gaps), tokens: scanner.tokens })
    }

    pub fn root(&self) -> Node<'_> {
        Node::root(self)
    }
}

fn without<'a>(text: &'a str, gaps: &[(u32, u32)]) -> Cow<'a, str> {
    if gaps.is_empty() {
        return Cow::Borrowed(text);
    }
    let (mut kept, mut from) = (String::with_capacity(text.len()), 0);
    for &(start, end) in gaps {
        kept.push_str(&text[from..start as usize]);
        from = end as usize;
    }
    Cow::Owned(kept + &text[from..])
}

enum Fault {
    Expected(&'static str),
    TooDeep,
}

impl Fault {
    fn refusal(self, text: &str, at: usize) -> Refusal {
        match self {
            Self::TooDeep => Refusal::new(
                RefusalCode::TooDeep,
                format!("JSON is nested more than {MAX_DEPTH} levels deep"),
            ),
            Self::Expected(what) if at >= text.len() => {
                Refusal::invalid(format!("not JSON: the text ends where {what} should be"))
            }
            Self::Expected(what) => Refusal::invalid(format!("not JSON: expected {what} at byte {}", at + 1)),
        }
    }
}

struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
    /// Their offsets are those of the text without its gaps.
    tokens: Vec<Token>,
    gaps: Vec<(u32, u32)>,
    removed: usize,
}

impl Scanner<'_> {
    fn document(&mut self) -> Result<(), Fault> {
        self.value(0)?;
        self.next_byte();
        if self.at < self.bytes.len() { Err(Fault::Expected("the end of the text")) } else { Ok(()) }
    }

    /// The byte at the cursor; at the end, one that JSON never has.
    #[inline]
    fn peek(&self) -> u8 {
        self.bytes.get(self.at).copied().unwrap_or(0)
    }

    /// Skips white space, and peeks.
    #[inline]
    fn next_byte(&mut self) -> u8 {
        if self.peek() <= b' ' {
            self.skip_gap();
        }
        self.peek()
    }

    fn skip_gap(&mut self) {
        let start = self.at;
        while matches!(self.peek(), b' ' | b'\t' | b'\n' | b'\r') {
            self.at += 1;
        }
        if self.at > start {
            self.gaps.push((start as u32, self.at as u32));
            self.removed += self.at - start;
        }
    }

    #[inline]
    fn offset(&self) -> u32 {
        (self.at - self.removed) as u32
    }

    #[inline]
    fn push(&mut self, start: u32, ty: Type, escaped: bool) {
        let next = self.tokens.len() as u32 + 1;
        self.tokens.push(Token { start, end: self.offset(), next, ty, escaped });
    }

    #[inline]
    fn value(&mut self, depth: usize) -> Result<(), Fault> {
        match self.next_byte() {
            b'"' => self.string(),
            b'{' => self.container(Type::Object, depth + 1),
            b'[' => self.container(Type::Array, depth + 1),
            b'-' | b'0'..=b'9' => self.number(),
            b't' => self.word("true", Type::Bool),
            b'f' => self.word("false", Type::Bool),
            _ => self.word("null", Type::Null),
        }
    }

    fn container(&mut self, ty: Type, depth: usize) -> Result<(), Fault> {
        if depth > MAX_DEPTH {
            return Err(Fault::TooDeep);
        }
        let (index, object) = (self.tokens.len(), ty == Type::Object);
        let close = if object { b'}' } else { b']' };
        self.push(self.offset(), ty, false);
        self.at += 1;
        let mut more = self.next_byte() != close;
        while more {
            if object {
                self.key()?;
            }
            self.value(depth)?;
            match self.next_byte() {
                b',' => self.at += 1,
                byte if byte == close => more = false,
                _ => return Err(Fault::Expected(if object { "`,` or `}`" } else { "`,` or `]`" })),
            }
        }
        self.at += 1;
        (self.tokens[index].end, self.tokens[index].next) = (self.offset(), self.tokens.len() as u32);
        Ok(())
    }

    #[inline]
    fn key(&mut self) -> Result<(), Fault> {
        if self.next_byte() != b'"' {
            return Err(Fault::Expected("a key in double quotes"));
        }
        self.string()?;
        if self.next_byte() != b':' {
            return Err(Fault::Expected("`:`"));
        }
        self.at += 1;
        Ok(())
    }

    #[inline(always)]
    fn string(&mut self) -> Result<(), Fault> {
        let (start, mut escaped) = (self.offset(), false);
        self.at += 1;
        loop {
            self.at += plain_prefix(&self.bytes[self.at..]);
            match self.peek() {
                b'"' => break,
                b'\\' => self.escape()?,
                _ => return Err(Fault::Expected("a closing quote, or an escape for a control character")),
            }
            escaped = true;
        }
        self.at += 1;
        self.push(start, Type::String, escaped);
        Ok(())
    }

    fn escape(&mut self) -> Result<(), Fault> {
        self.at += match &self.bytes[self.at + 1..] {
            [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(|digit| digit.is_ascii_hexdigit()) => 6,
            _ => return Err(Fault::Expected("a valid escape")),
        };
        Ok(())
    }

    fn number(&mut self) -> Result<(), Fault> {
        let start = self.offset();
        self.eat(b"-");
        if !self.eat(b"0") {
            self.digits()?;
        }
        if self.eat(b".") {
            self.digits()?;
        }
        if self.eat(b"eE") {
            self.eat(b"+-");
            self.digits()?;
        }
        self.push(start, Type::Number, false);
        Ok(())
    }

    #[inline]
    fn eat(&mut self, any_of: &[u8]) -> bool {
        let found = any_of.iter().any(|&byte| byte == self.peek());
        self.at += usize::from(found);
        found
    }

    fn digits(&mut self) -> Result<(), Fault> {
        let start = self.at;
        while self.peek().is_ascii_digit() {
            self.at += 1;
        }
        if self.at > start { Ok(()) } else { Err(Fault::Expected("a digit")) }
    }

    fn word(&mut self, word: &str, ty: Type) -> Result<(), Fault> {
        if !self.bytes[self.at..].starts_with(word.as_bytes()) {
            return Err(Fault::Expected("a value"));
        }
        let start = self.offset();
        self.at += word.len();
        self.push(start, ty, false);
        Ok(())
    }
}

/// How many bytes come before the first quote, backslash or control character. It tests eight at a time.
#[inline(always)]
pub(in crate::event) fn plain_prefix(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let (words, rest) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let found = (below(word, 0x20) | equal(b'"') | equal(b'\\')) & (ONES << 7);
        if found != 0 {
            return index * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + rest.iter().take_while(|&&byte| byte >= 0x20 && byte != b'"' && byte != b'\\').count()
}
