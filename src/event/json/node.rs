//! Reads typed values from a [`Doc`]. A refusal names the field and never quotes its value.

use std::borrow::Cow;
use std::fmt::Display;

use super::scan::Token;
use super::{Doc, Json, Text, Type, text};
use crate::event::Refusal;

/// A type that can be read from JSON.
pub(crate) trait Read: Sized {
    fn read(node: Node<'_>) -> Result<Self, Refusal>;
}

/// One value, or one key, of a [`Doc`].
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    doc: &'a Doc<'a>,
    index: usize,
}

impl<'a> Node<'a> {
    pub(super) fn root(doc: &'a Doc<'a>) -> Self {
        Self { doc, index: 0 }
    }

    #[inline]
    fn token(self) -> &'a Token {
        &self.doc.tokens[self.index]
    }

    #[inline]
    pub fn ty(self) -> Type {
        self.token().ty
    }

    /// The value as it was written.
    #[inline]
    pub fn raw(self) -> &'a str {
        let token = self.token();
        &self.doc.text[token.start as usize..token.end as usize]
    }

    pub fn to_json(self) -> Json {
        Json::trusted(self.raw().to_owned())
    }

    /// The value as views show it: each lone surrogate is U+FFFD.
    pub fn to_view(self) -> Json {
        Json::trusted(text::mend(self.raw()).unwrap_or_else(|| self.raw().to_owned()))
    }

    /// A string's content in WTF-8, which is UTF-8 that can also hold lone surrogates.
    #[inline(always)]
    pub(super) fn wtf8(self) -> Cow<'a, [u8]> {
        let token = self.token();
        if token.escaped {
            Cow::Owned(text::unescape(self.raw()))
        } else {
            Cow::Borrowed(&self.doc.text.as_bytes()[token.start as usize + 1..token.end as usize - 1])
        }
    }

    /// A string's content, with U+FFFD for each lone surrogate.
    #[inline]
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        let token = self.token();
        match token.ty {
            Type::String if token.escaped => {
                Some(Cow::Owned(Text::from_wtf8(self.wtf8().into_owned()).into()))
            }
            Type::String => {
                Some(Cow::Borrowed(&self.doc.text[token.start as usize + 1..token.end as usize - 1]))
            }
            _ => None,
        }
    }

    /// Whether this is that very string.
    #[inline(always)]
    pub fn is(self, text: &str) -> bool {
        let token = self.token();
        let may_be = token.escaped || (token.end - token.start) as usize == text.len() + 2;
        may_be && token.ty == Type::String && *self.wtf8() == *text.as_bytes()
    }

    /// The values and keys directly inside, if this is a `ty`.
    #[inline]
    fn children(self, ty: Type) -> impl Iterator<Item = Self> {
        let end = if self.ty() == ty { self.token().next as usize } else { 0 };
        let mut index = self.index + 1;
        std::iter::from_fn(move || {
            let child = (index < end).then_some(Self { index, ..self })?;
            index = child.token().next as usize;
            Some(child)
        })
    }

    /// An array's items; none for any other value.
    pub fn items(self) -> impl Iterator<Item = Self> {
        self.children(Type::Array)
    }

    /// An object's keys and values; none for any other value.
    #[inline]
    pub fn members(self) -> impl Iterator<Item = (Self, Self)> {
        let mut children = self.children(Type::Object);
        std::iter::from_fn(move || Some((children.next()?, children.next()?)))
    }

    /// This value and all values and keys inside it, at any depth.
    pub fn descendants(self) -> impl Iterator<Item = Self> {
        (self.index..self.token().next as usize).map(move |index| Self { index, ..self })
    }

    #[inline]
    pub fn get(self, key: &str) -> Option<Self> {
        self.members().find(|(name, _)| name.is(key)).map(|(_, value)| value)
    }

    /// Like [`Node::get`], but `null` counts as absent.
    pub fn given(self, key: &str) -> Option<Self> {
        self.get(key).filter(|value| value.ty() != Type::Null)
    }

    #[inline]
    pub fn need(self, key: &str) -> Result<Self, Refusal> {
        self.get(key).ok_or_else(|| self.missing(key))
    }

    /// This value, if it is a `ty`.
    pub fn of_type(self, ty: Type) -> Result<Self, Refusal> {
        if self.ty() == ty { Ok(self) } else { Err(self.wrong_type(ty)) }
    }

    #[inline]
    pub fn string(self) -> Result<Cow<'a, str>, Refusal> {
        self.as_str().ok_or_else(|| self.wrong_type(Type::String))
    }

    #[inline]
    pub fn read<T: Read>(self) -> Result<T, Refusal> {
        T::read(self)
    }

    #[inline]
    pub fn field<T: Read>(self, key: &str) -> Result<T, Refusal> {
        self.need(key)?.read()
    }

    /// A field that may be absent or `null`.
    pub fn optional<T: Read>(self, key: &str) -> Result<Option<T>, Refusal> {
        self.given(key).map(T::read).transpose()
    }

    /// Refuses this value: "`event.facts.text` must be ...".
    #[cold]
    pub fn must_be(self, what: impl Display) -> Refusal {
        self.invalid(format_args!("must be {what}"))
    }

    #[cold]
    pub fn invalid(self, complaint: impl Display) -> Refusal {
        Refusal::invalid_field(self.path(), complaint)
    }

    #[cold]
    pub fn missing(self, key: &str) -> Refusal {
        if self.ty() != Type::Object {
            return self.wrong_type(Type::Object);
        }
        let path = self.path();
        Refusal::invalid_field(
            if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") },
            "is missing",
        )
    }

    #[cold]
    fn wrong_type(self, ty: Type) -> Refusal {
        self.must_be(match ty {
            Type::Null => "null",
            Type::Bool => "true or false",
            Type::Number => "a number",
            Type::String => "a string",
            Type::Array => "an array",
            Type::Object => "an object",
        })
    }

    /// The way from the root, such as `event.facts.allowed[1]`. A key has the path of its value.
    pub fn path(self) -> String {
        const LONGEST_KEY: usize = 64;
        let reaches = |node: Self| self.index < node.token().next as usize;
        let (mut path, mut at) = (String::new(), Self::root(self.doc));
        while at.index < self.index {
            if let Some((key, value)) = at.members().find(|(_, value)| reaches(*value)) {
                path.extend((!path.is_empty()).then_some('.'));
                path.extend(key.as_str().unwrap_or_default().chars().take(LONGEST_KEY));
                at = value;
            } else if let Some((index, item)) = at.items().enumerate().find(|(_, item)| reaches(*item)) {
                path += &format!("[{index}]");
                at = item;
            } else {
                break;
            }
        }
        path
    }

    /// An object's members, sorted by key.
    pub(super) fn sorted_members(self) -> Vec<(Cow<'a, [u8]>, Self)> {
        let mut members: Vec<_> = self.members().map(|(key, value)| (key.wtf8(), value)).collect();
        members.sort_by(|a, b| a.0.cmp(&b.0));
        members
    }

    pub(super) fn refuse_repeated_keys(self) -> Result<(), Refusal> {
        for object in self.descendants().filter(|node| node.ty() == Type::Object && node.may_repeat_a_key()) {
            if let Some(pair) = object.sorted_members().windows(2).find(|pair| pair[0].0 == pair[1].0) {
                return Err(pair[1].1.invalid("is given twice"));
            }
        }
        Ok(())
    }

    /// Most objects are cleared, without sorting, by their keys' lengths and last bytes.
    fn may_repeat_a_key(self) -> bool {
        let mut seen = 0u128;
        self.members().any(|(key, _)| {
            let key = key.wtf8();
            let bit = 1 << ((key.len() * 7 + usize::from(key.last().copied().unwrap_or(0))) % 128);
            let repeated = seen & bit != 0;
            seen |= bit;
            repeated
        })
    }
}

impl Read for String {
    fn read(node: Node<'_>) -> Result<Self, Refusal> {
        Ok(node.string()?.into_owned())
    }
}

impl Read for Text {
    fn read(node: Node<'_>) -> Result<Self, Refusal> {
        let escaped = node.of_type(Type::String)?.token().escaped;
        Ok(if escaped { Text::from_wtf8(node.wtf8().into_owned()) } else { (*node.string()?).into() })
    }
}

impl Read for bool {
    fn read(node: Node<'_>) -> Result<Self, Refusal> {
        Ok(node.of_type(Type::Bool)?.raw() == "true")
    }
}

impl Read for f64 {
    fn read(node: Node<'_>) -> Result<Self, Refusal> {
        let number = node.of_type(Type::Number)?.raw().parse().ok();
        number.filter(|number: &f64| number.is_finite()).ok_or_else(|| node.must_be("a finite number"))
    }
}

/// An integer that a double holds exactly, however it is spelled.
impl Read for u64 {
    fn read(node: Node<'_>) -> Result<Self, Refusal> {
        const LARGEST: f64 = ((1u64 << 53) - 1) as f64;
        let whole = |number: &f64| (0.0..=LARGEST).contains(number) && *number == *number as u64 as f64;
        let number = node.read().ok().filter(whole);
        number.map(|number| number as u64).ok_or_else(|| node.must_be("an integer from 0 to 2^53-1"))
    }
}

impl Read for Json {
    fn read(node: Node<'_>) -> Result<Self, Refusal> {
        Ok(node.to_json())
    }
}

impl<T: Read> Read for Vec<T> {
    fn read(node: Node<'_>) -> Result<Self, Refusal> {
        node.of_type(Type::Array)?.items().map(T::read).collect()
    }
}
