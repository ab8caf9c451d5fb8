//! Who may ask. A web page must not reach a local store, and a stranger must not reach a public one.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::*;
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{AppendHeaders, IntoResponse, Response};
use subtle::ConstantTimeEq;

use super::{Problem, viewer};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub struct Guard {
    token: Option<String>,
    origins: Vec<String>,
    read_only: bool,
}

impl Guard {
    /// The error says why it would not be safe to serve so.
    pub fn new(
        address: SocketAddr,
        token: Option<&str>,
        origins: &[String],
        read_only: bool,
    ) -> Result<Self, String> {
        let token = token.map(|token| token.trim_start_matches('\u{FEFF}').trim().to_owned());
        if token
            .as_ref()
            .is_some_and(|token| token.is_empty() || !token.bytes().all(|it| it.is_ascii_graphic()))
        {
            return Err("the token must be one word of visible ASCII characters".into());
        }
        if token.is_none() && !address.ip().to_canonical().is_loopback() {
            return Err(format!(
                "{address} is not loopback, so it needs a token: CHATLEDGER_TOKEN or --token-file"
            ));
        }
        let origin = |given: &String| {
            let uri = given.parse::<Uri>().ok().filter(|uri| uri.path() == "/" && !given.contains('*'));
            let origin =
                uri.and_then(|uri| Some(format!("{}://{}", uri.scheme()?, uri.authority()?).to_lowercase()));
            origin.ok_or_else(|| format!("`{given}` is not an origin like https://app.example.com"))
        };
        Ok(Self { token, origins: origins.iter().map(origin).collect::<Result<_, _>>()?, read_only })
    }

    /// Without a token, a name that an attacker has pointed at loopback would pass for this server's own origin.
    fn check_source(&self, host: &str, foreign_origin: Option<&str>) -> Result<(), Problem> {
        let forbidden = |code, message| Err(Problem::new(StatusCode::FORBIDDEN, code, message));
        if self.token.is_none() && !host.parse().is_ok_and(|host| is_loopback(&host)) {
            return forbidden(
                "forbidden_host",
                "without a token, the Host must be localhost or a loopback address",
            );
        }
        if foreign_origin.is_some_and(|origin| !self.origins.iter().any(|allowed| allowed == origin)) {
            return forbidden(
                "forbidden_origin",
                "pages of this origin may not use the API; see --allow-origin",
            );
        }
        Ok(())
    }

    fn check_rights(&self, request: &Request) -> Result<(), Problem> {
        let credentials = header(request, AUTHORIZATION).and_then(|it| it.split_once(' '));
        let given = credentials
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map_or("", |it| it.1.trim());
        let is_known =
            self.token.as_ref().is_none_or(|token| token.as_bytes().ct_eq(given.as_bytes()).into());
        if !is_known && !viewer::serves(request.uri().path()) {
            return Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "unauthorized",
                "send `Authorization: Bearer TOKEN`",
            ));
        }
        if self.read_only && !request.method().is_safe() {
            return Err(Problem::new(StatusCode::FORBIDDEN, "read_only", "this server changes nothing"));
        }
        Ok(())
    }
}

fn header(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or("?"))
}

fn is_loopback(authority: &Authority) -> bool {
    let host = authority.host().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost")
        || host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
}

pub(super) async fn check(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let host = header(&request, HOST).unwrap_or_default();
    let is_own =
        |origin: &str| ["http://", "https://"].iter().any(|it| origin.strip_prefix(it) == Some(host));
    let foreign = header(&request, ORIGIN).filter(|origin| !is_own(origin)).map(str::to_owned);
    let source = guard.check_source(host, foreign.as_deref());
    let allowed = foreign.filter(|_| source.is_ok());
    let response = if allowed.is_some() && request.method() == Method::OPTIONS {
        let headers = [
            (ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE"),
            (ACCESS_CONTROL_ALLOW_HEADERS, "authorization, content-type, last-event-id, user-agent"),
            (ACCESS_CONTROL_MAX_AGE, "600"),
        ];
        (StatusCode::NO_CONTENT, headers).into_response()
    } else {
        match source.and_then(|()| guard.check_rights(&request)) {
            Ok(()) => next.run(request).await,
            Err(problem) => problem.into_response(),
        }
    };
    let exposed = || "chatledger-position, x-vercel-ai-ui-message-stream".to_owned();
    let cors = allowed
        .map(|origin| [(ACCESS_CONTROL_ALLOW_ORIGIN, origin), (ACCESS_CONTROL_EXPOSE_HEADERS, exposed())]);
    let always = AppendHeaders([
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        (VARY, "origin"),
    ]);
    let caching = (!response.headers().contains_key(CACHE_CONTROL)).then_some([(CACHE_CONTROL, "no-store")]);
    (cors, always, caching, response).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_address_but_loopback_needs_a_token() {
        let is_safe = |address: &str, token| Guard::new(address.parse().unwrap(), token, &[], false).is_ok();
        assert!(is_safe("127.0.0.1:1", None) && is_safe("[::1]:1", None) && is_safe("0.0.0.0:1", Some("t")));
        assert!(!is_safe("0.0.0.0:1", None) && !is_safe("[::]:1", None) && !is_safe("0.0.0.0:1", Some(" ")));
    }
}
