//! What a caller may do, and the tokens that say so.
//!
//! | Token | Made by | Grants |
//! |---|---|---|
//! | The server's own | the operator, or the server as it starts | everything |
//! | A signed one | the application: a JWT, with the server's token as its key | some rights in a scope, for a time |
//! | A ticket | the server, for an `EventSource`, which cannot send a header | one stream |
//!
//! A ticket travels in an address, and addresses end up in logs. So it is good for little, and not for long. It is a
//! JWT too, under another key, so that neither kind passes for the other and a restart loses none.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::http::StatusCode;
use chatledger::ConversationId;
use chatledger::api::{ApiError, Right};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::error::{HttpError, HttpResult};

/// For how long a ticket opens its stream.
const TICKET_SECONDS: u64 = 300;
/// HS256 wants a key of 256 bits. Whoever has a signed token or a ticket could try guesses of a shorter one offline, so
/// a shorter one signs nothing.
const STRONG_KEY_BYTES: usize = 32;
/// It reads the same whatever the server's token is, so a stranger does not learn that it is short.
const NOT_SIGNED: &str =
    "the token is not this server's, nor signed with it by HS256; signing takes one of 32 characters or more";

/// How a caller was let in.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Credential {
    Account,
    ServerToken,
    SignedToken,
    Ticket,
}

#[derive(Clone)]
pub(super) struct Grant {
    pub credential: Credential,
    /// Its segments, with a `/` between each two.
    pub scope: Option<String>,
    pub subject: Option<String>,
    pub rights: Vec<Right>,
    /// In seconds since 1970.
    pub expires_at: Option<u64>,
}

impl Grant {
    pub fn everything(credential: Credential) -> Self {
        let rights = vec![Right::Read, Right::Write, Right::Remove, Right::Administer];
        Self { credential, scope: None, subject: None, rights, expires_at: None }
    }

    /// Whether the caller can act in no other name than its token's.
    pub fn fixes_the_name(&self) -> bool {
        !self.rights.contains(&Right::Administer)
    }

    /// Completes when it expires.
    pub fn expired(&self) -> impl Future<Output = ()> + use<> {
        let left = self.expires_at.map(|at| Duration::from_secs(at).saturating_sub(now()));
        tokio::time::sleep(left.unwrap_or(Duration::MAX))
    }
}

fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

#[derive(Deserialize)]
struct Claims {
    /// Some libraries give it with a fraction.
    exp: f64,
    sub: Option<String>,
    chatledger: OwnClaim,
}

/// A member that is not known may be meant to narrow the token, so it is refused.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OwnClaim {
    scope: String,
    can: Vec<Right>,
}

#[derive(Serialize, Deserialize)]
struct TicketClaims {
    exp: u64,
    /// When the token that asked for it expires, and so the stream ends.
    until: Option<u64>,
    scope: Option<String>,
    sub: Option<String>,
    /// With none, it is for the feed.
    conversation: Option<ConversationId>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Ticket {
    ticket: String,
    expires_in: u64,
}

/// The server's own token, which is also the key of all others.
pub(super) struct ServerToken(String);

impl ServerToken {
    pub fn new(text: &str) -> Result<Self, String> {
        let token = text.trim_start_matches('\u{FEFF}').trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("the token must be one word of visible ASCII characters".into());
        }
        Ok(Self(token.to_owned()))
    }

    pub fn generate() -> Result<Self, String> {
        let mut bytes = [0; STRONG_KEY_BYTES];
        getrandom::fill(&mut bytes).map_err(|error| format!("cannot make a token: {error}"))?;
        Ok(Self(bytes.iter().map(|byte| format!("{byte:02x}")).collect()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn signing_key(&self) -> Option<&str> {
        (self.0.len() >= STRONG_KEY_BYTES).then_some(&self.0)
    }

    /// No token has a space, so this is no other server's key either.
    fn ticket_key(&self) -> Option<String> {
        Some(format!("{} tickets", self.signing_key()?))
    }

    /// What a bearer token grants, or why it grants nothing.
    pub fn grant_of(&self, bearer: &str) -> Result<Grant, &'static str> {
        if self.0.as_bytes().ct_eq(bearer.as_bytes()).into() {
            return Ok(Grant::everything(Credential::ServerToken));
        }
        let key = self.signing_key().ok_or(NOT_SIGNED)?;
        let Claims { exp, sub, chatledger: OwnClaim { scope, can } } = decode(bearer, key)?;
        Ok(Grant {
            credential: Credential::SignedToken,
            scope: Some(scope),
            subject: sub,
            rights: can,
            expires_at: Some(exp as u64),
        })
    }

    /// A ticket for the streams of a conversation, or with none for the feed.
    pub fn ticket(&self, grant: &Grant, conversation: Option<ConversationId>) -> HttpResult<Ticket> {
        let key = self.ticket_key().ok_or_else(|| {
            let message =
                format!("to sign tickets, the server needs a token of {STRONG_KEY_BYTES} characters or more");
            HttpError::new(StatusCode::FORBIDDEN, "forbidden", message)
        })?;
        let now = now().as_secs();
        let exp = (now + TICKET_SECONDS).min(grant.expires_at.unwrap_or(u64::MAX));
        let (scope, sub) = (grant.scope.clone(), grant.subject.clone());
        let claims = TicketClaims { exp, until: grant.expires_at, scope, sub, conversation };
        let key = EncodingKey::from_secret(key.as_bytes());
        let ticket = jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &key);
        Ok(Ticket { ticket: ticket.map_err(ApiError::internal)?, expires_in: exp.saturating_sub(now) })
    }

    /// What a ticket grants on a stream of this conversation, or with none on the feed.
    pub fn grant_of_ticket(&self, ticket: &str, conversation: Option<&str>) -> Result<Grant, &'static str> {
        let claims: TicketClaims = self
            .ticket_key()
            .and_then(|key| decode(ticket, &key).ok())
            .ok_or("the ticket has expired, or is not this server's")?;
        if claims.conversation.as_ref().map(ConversationId::as_str) != conversation {
            return Err("the ticket is for another stream");
        }
        Ok(Grant {
            credential: Credential::Ticket,
            scope: claims.scope,
            subject: claims.sub,
            rights: vec![Right::Read],
            expires_at: claims.until,
        })
    }
}

fn decode<T: DeserializeOwned>(token: &str, key: &str) -> Result<T, &'static str> {
    let mut validation = Validation::new(Algorithm::HS256);
    validation.leeway = 0;
    // By default a token would still pass in the second that `exp` names.
    validation.reject_tokens_expiring_in_less_than = 1;
    validation.validate_nbf = true;
    validation.set_audience(&["chatledger"]);
    let key = DecodingKey::from_secret(key.as_bytes());
    // The claims are read apart, so that only a token with a true signature is told what is wrong with them.
    match jsonwebtoken::decode::<serde_json::Value>(token, &key, &validation) {
        Ok(token) => serde_json::from_value(token.claims).map_err(|_| {
            r#"the token needs the claim "chatledger": {"scope": PATH, "can": ["read", "write", "remove"]}, and a `sub` must be text"#
        }),
        Err(error) => Err(match error.kind() {
            ErrorKind::ExpiredSignature => "the token has expired",
            ErrorKind::ImmatureSignature => "the token is not valid yet",
            ErrorKind::MissingRequiredClaim(_) => "the token needs the claim `exp`",
            ErrorKind::InvalidAudience => "the token's `aud` is not `chatledger`",
            _ => NOT_SIGNED,
        }),
    }
}
