//! Errors, as `{"error": {"code", "message", ...}}` with a status.

use axum::http::StatusCode;
use axum::http::header::WWW_AUTHENTICATE;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use chatledger::api::{ApiError, ErrorKind};
use serde::Serialize;

pub(super) type HttpResult<T = Response> = Result<T, HttpError>;

#[derive(Debug, Serialize)]
pub(super) struct HttpError {
    #[serde(skip)]
    status: StatusCode,
    error: ApiError,
}

/// Goes with an error's response, for the access log.
#[derive(Clone, Copy)]
pub(super) struct ErrorCode(pub &'static str);

impl HttpError {
    pub fn unauthorized(message: impl ToString) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "unauthorized", message)
    }

    pub fn forbidden(message: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", message)
    }

    /// A problem of HTTP's own, which no operation has.
    pub fn new(status: StatusCode, code: &'static str, message: impl ToString) -> Self {
        let kind = if status.is_server_error() { ErrorKind::Unavailable } else { ErrorKind::Invalid };
        Self { status, error: ApiError::new(kind, code, message) }
    }

    /// Whether the same request may succeed later.
    pub fn is_temporary(&self) -> bool {
        self.error.kind == ErrorKind::Unavailable
    }
}

impl From<ApiError> for HttpError {
    fn from(error: ApiError) -> Self {
        let status = match error.kind {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorKind::Conflict => StatusCode::CONFLICT,
            ErrorKind::Forbidden => StatusCode::FORBIDDEN,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Erased => StatusCode::GONE,
            ErrorKind::Damaged | ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            ErrorKind::Unavailable | ErrorKind::Unsupported => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self { status, error }
    }
}

impl From<chatledger::Error> for HttpError {
    fn from(error: chatledger::Error) -> Self {
        ApiError::from(error).into()
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        // The operator must hear of what is the server's fault, and not only the client.
        if self.status.is_server_error() {
            tracing::error!(code = self.error.code, "{}", self.error.message.escape_debug());
        }
        let challenge = (self.status == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        (self.status, challenge, Extension(ErrorCode(self.error.code)), Json(self)).into_response()
    }
}
