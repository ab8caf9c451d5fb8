//! Closed sets of words on the wire, as enums.

/// Declares an enum whose variants are read from, and written as, the given strings.
macro_rules! words {
    ($(#[$meta:meta])* $vis:vis enum $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        $vis enum $name {
            $(#[doc = concat!("`", $word, "`")] #[doc = ""] $(#[$doc])* $variant,)+
        }

        impl $name {
            /// The word on the wire.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }

            pub(crate) fn from_word(word: &str) -> Option<Self> {
                match word {
                    $($word => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }

        impl $crate::event::Read for $name {
            fn read(node: $crate::event::Node<'_>) -> Result<Self, $crate::event::Refusal> {
                let word = node.as_str().and_then(|word| Self::from_word(&word));
                word.ok_or_else(|| node.must_be(format_args!("one of {}", [$($word),+].join(", "))))
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::event::Refusal;

            fn from_str(word: &str) -> Result<Self, $crate::event::Refusal> {
                let unknown = || format!("the value must be one of {}", [$($word),+].join(", "));
                Self::from_word(word).ok_or_else(|| $crate::event::Refusal::invalid(unknown()))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(self.as_str())
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let word = String::deserialize(deserializer)?;
                Self::from_word(&word).ok_or_else(|| serde::de::Error::unknown_variant(&word, &[$($word),+]))
            }
        }
    };
}

pub(crate) use words;
