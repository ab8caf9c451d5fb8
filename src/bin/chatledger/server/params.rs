//! Reads a typed request from a query string or from a JSON body, so that a route takes the same parameters as its
//! operation.
//!
//! A parameter that the operation does not know is refused, since a misspelt `expect` or `dryRun` that went unheard
//! would drop a guard. Only a route that shows one conversation may [ignore strangers](Params::ignoring_unknown).
//!
//! In a query string the last of a repeated parameter counts, except for those that make a list.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use chatledger::api::ApiError;
use serde::de::{self, DeserializeOwned, Error as _, Visitor};
use serde_json::value::{RawValue, to_raw_value};

use super::token::Grant;

/// The parameters that may also be given as `1` or `0`, or with no value for true.
const FLAGS: &[&str] = &["explain", "follow", "positions", "restore", "views", "withForks"];

/// The names that clients give to a parameter whose only job is to get past caches, in lower case and without `_`
/// and `-`.
const CACHE_BUSTERS: [&str; 14] = [
    "cb",
    "dummy",
    "now",
    "nonce",
    "r",
    "rand",
    "random",
    "rnd",
    "t",
    "time",
    "timestamp",
    "ts",
    "v",
    "version",
];

#[derive(Default)]
pub(super) struct Params {
    query: Vec<(String, String)>,
    /// What the route itself decides, and a client therefore cannot give.
    fixed: Vec<(&'static str, serde_json::Value)>,
    /// It takes the place of `by` in every operation that has one, if the caller may not choose its name.
    signed_by: Option<Arc<Grant>>,
    ignores_unknown: bool,
    holds_secrets: bool,
}

impl<S: Sync> FromRequestParts<S> for Params {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let query = parts.uri.query().unwrap_or_default();
        // A ticket is for the guard.
        let query = form_urlencoded::parse(query.as_bytes()).filter(|(name, _)| name != "ticket");
        Ok(Self {
            query: query.map(|(name, value)| (name.into_owned(), value.into_owned())).collect(),
            signed_by: parts.extensions.get::<Arc<Grant>>().filter(|grant| grant.fixes_the_name()).cloned(),
            ..Self::default()
        })
    }
}

/// One parameter, for those who look at a request before its route does.
pub(super) fn in_query(request: &Parts, name: &str) -> Option<String> {
    let pairs = form_urlencoded::parse(request.uri.query()?.as_bytes());
    pairs.filter(|(found, _)| found == name).last().map(|(_, value)| value.into_owned())
}

/// Likewise the `{id}` of a conversation's route.
pub(super) fn conversation_in_path(request: &Parts) -> Option<String> {
    let encoded = request.uri.path().strip_prefix("/v1/conversations/")?.split('/').next()?;
    Some(percent_encoding::percent_decode_str(encoded).decode_utf8().ok()?.into_owned())
}

impl Params {
    /// Fixes a parameter of the operation.
    pub fn with(mut self, name: &'static str, value: impl Into<serde_json::Value>) -> Self {
        self.fixed.push((name, value.into()));
        self
    }

    /// For a view, whose address may pick up parameters such as `utm_source`. Another spelling of a known one, such as
    /// `max_tokens`, is still refused.
    pub fn ignoring_unknown(self) -> Self {
        Self { ignores_unknown: true, ..self }
    }

    /// For a request that an error must not quote.
    pub fn holding_secrets(self) -> Self {
        Self { holds_secrets: true, ..self }
    }

    /// Reads the request from the query string.
    pub fn in_query<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        let known = self.known::<T>();
        let mut lists = Vec::new();
        let mut others = BTreeMap::new();
        for (name, value) in &self.query {
            match (name.as_str(), value.as_str()) {
                (name, _) if !known.contains(&name) => {
                    let is_stranger = !known.iter().any(|known| folded(known) == folded(name));
                    if !(is_cache_buster(name, value) || self.ignores_unknown && is_stranger) {
                        return Err(self.refusal::<T>(format!("the parameter `{name}` is unknown")));
                    }
                }
                item @ ("ids" | "where" | "without" | "message", _) => lists.push(item),
                (name, "" | "1") if FLAGS.contains(&name) => _ = others.insert(name, "true"),
                (name, "0") if FLAGS.contains(&name) => _ = others.insert(name, "false"),
                (name, value) => _ = others.insert(name, value),
            }
        }
        if let Some(grant) = self.signed_by.as_ref().filter(|_| known.contains(&"by")) {
            others.remove("by");
            others.extend(grant.subject.as_deref().map(|name| ("by", name)));
        }
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(lists).extend_pairs(others);
        for (name, value) in &self.fixed {
            query.append_pair(name, &value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        }
        self.deserialize(serde_html_form::Deserializer::from_bytes(query.finish().as_bytes()))
    }

    /// Reads the request from a JSON object. No body is an empty object.
    pub fn in_body<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, ApiError> {
        if !self.query.iter().all(|(name, value)| is_cache_buster(name, value)) {
            return Err(ApiError::bad_request("this route takes its parameters as JSON in the body"));
        }
        let mut members = members(body)?;
        let known = self.known::<T>();
        if let Some(name) = members.keys().find(|name| !known.contains(&name.as_str())) {
            return Err(self.refusal::<T>(format!("the parameter `{name}` is unknown")));
        }
        if let Some(grant) = self.signed_by.as_ref().filter(|_| known.contains(&"by")) {
            members.insert("by".into(), to_raw_value(&grant.subject).map_err(ApiError::internal)?);
        }
        for (name, value) in &self.fixed {
            members.insert((*name).to_owned(), to_raw_value(value).map_err(ApiError::internal)?);
        }
        let members = members.iter().map(|(name, value)| (name.as_str(), &**value));
        self.deserialize(de::value::MapDeserializer::<_, serde_json::Error>::new(members))
    }

    fn deserialize<'de, T: DeserializeOwned>(&self, from: impl de::Deserializer<'de>) -> Result<T, ApiError> {
        serde_path_to_error::deserialize(from).map_err(|error| {
            let why = error.inner().to_string();
            // JSON's line and column count from the start of one value, so they would mislead.
            let why = why.rsplit_once(" at line ").map_or(&*why, |(why, _)| why);
            self.refusal::<T>(match error.path().iter().next() {
                Some(name) => format!("the parameter `{name}` is malformed: {why}"),
                None => why.replace("missing field", "missing parameter"),
            })
        })
    }

    /// The parameters that a client may give.
    fn known<T: DeserializeOwned>(&self) -> Vec<&'static str> {
        let mut fields = Vec::new();
        let _always_fails = T::deserialize(FieldNames(&mut fields));
        fields.retain(|field| self.fixed.iter().all(|(name, _)| name != field));
        fields
    }

    fn refusal<T: DeserializeOwned>(&self, why: String) -> ApiError {
        let why = if self.holds_secrets { "a parameter is missing, unknown or malformed" } else { &why };
        match self.known::<T>().as_slice() {
            [] => ApiError::bad_request(format!("{why}; this route takes none")),
            known => ApiError::bad_request(format!("{why}; this route takes `{}`", known.join("`, `"))),
        }
    }
}

/// For a route that takes its parameters in the query string, and must not pass over any in the body.
pub(super) fn refuse_parameters_in(body: &[u8]) -> Result<(), ApiError> {
    if members(body)?.is_empty() {
        return Ok(());
    }
    Err(ApiError::bad_request("this route takes its parameters in the query string"))
}

fn members(body: &[u8]) -> Result<BTreeMap<String, Box<RawValue>>, ApiError> {
    let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    if json.trim_ascii().is_empty() {
        return Ok(BTreeMap::new());
    }
    // The parser's own message may quote the body.
    serde_json::from_slice(json).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        ApiError::bad_request(format!("the body must be a JSON object; see line {line}, column {column}"))
    })
}

fn folded(name: &str) -> String {
    name.to_lowercase().replace(['_', '-'], "")
}

fn is_cache_buster(name: &str, value: &str) -> bool {
    let word = folded(name);
    // As in `?1718000000` and `?0.4172`.
    let is_bare_token = value.is_empty() && name.contains(|letter: char| letter.is_ascii_digit());
    is_bare_token
        || name.starts_with('_')
        || word.contains("cache")
        || word.contains("bust")
        || CACHE_BUSTERS.contains(&word.as_str())
}

/// Learns a struct's fields, which serde tells only to a deserializer.
struct FieldNames<'a>(&'a mut Vec<&'static str>);

impl<'de> de::Deserializer<'de> for FieldNames<'_> {
    type Error = de::value::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        self.0.extend(fields);
        self.deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(Self::Error::custom("it has no values"))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
