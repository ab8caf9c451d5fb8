//! Errors, as `{"error": {"code", "message", ...}}` with a status.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::WWW_AUTHENTICATE;
use axum::response::{IntoResponse, Response};
use chatledger::{Error, Position, RefusalCode};
use serde::Serialize;
use serde_json::json;

pub(super) type Reply<T = Response> = Result<T, Problem>;

#[derive(Serialize)]
pub(super) struct Problem {
    #[serde(skip)]
    status: StatusCode,
    code: &'static str,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<Position>,
}

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, message: impl ToString) -> Self {
        Self { status, code, message: message.to_string(), index: None, field: None, position: None }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", message)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        use RefusalCode::*;
        let (status, code) = match &error {
            Error::Refused(refusal) => {
                let status = match refusal.code() {
                    InvalidEvent | SensitiveField | TooDeep | ConversationMismatch => StatusCode::BAD_REQUEST,
                    TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
                    _ => StatusCode::CONFLICT,
                };
                let (index, field, position) =
                    (refusal.index(), refusal.field().map(Into::into), refusal.position());
                return Self {
                    index,
                    field,
                    position,
                    ..Self::new(status, refusal.code().as_str(), refusal)
                };
            }
            Error::NotFound(_) => (StatusCode::NOT_FOUND, "not_found"),
            Error::Erased(_) => (StatusCode::GONE, ConversationErased.as_str()),
            Error::HasForks(_) => (StatusCode::CONFLICT, "has_forks"),
            Error::Busy(_) => (StatusCode::SERVICE_UNAVAILABLE, "busy"),
            Error::OutcomeUnknown(_) => (StatusCode::SERVICE_UNAVAILABLE, "outcome_unknown"),
            Error::Damaged(_) => (StatusCode::INTERNAL_SERVER_ERROR, "damaged"),
            _ => (StatusCode::SERVICE_UNAVAILABLE, "storage_error"),
        };
        Self::new(status, code, error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let challenge = (self.status == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        (self.status, challenge, Json(json!({"error": self}))).into_response()
    }
}
