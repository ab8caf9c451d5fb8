//! Who may ask. A web page must not reach a local store, and a stranger must not reach a public one.
//!
//! A request is checked for its `Origin`, and then for its credential, which gives it a [`Grant`]. A route can reach
//! the store only through that. The viewer's own files hold no data, so anybody may fetch them.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::header::*;
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::access_log::Visit;
use super::account::{OwnSockets, Peer};
use super::assets;
use super::error::{HttpError, HttpResult};
use super::params::{conversation_in_path, in_query};
use super::token::{Credential, Grant, ServerToken};

const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
const PREFLIGHT_LIFETIME: Duration = Duration::from_secs(600);
const PROXY_HEADERS: [&str; 5] = ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip"];
/// The routes that a ticket opens.
const STREAMS: [&str; 3] = ["/v1/changes", "/v1/conversations/{id}/events", "/v1/conversations/{id}/stream"];
/// These are posted only because they take a body.
const POSTED_READS: [&str; 3] = ["/v1/tickets", "/v1/verify", "/v1/verify-proof"];

/// What the operator has asked for.
#[derive(Default)]
pub struct AccessPolicy {
    pub token: Option<String>,
    /// The origins, beside the server's own, whose pages may use the API.
    pub origins: Vec<String>,
    pub read_only: bool,
}

/// A policy that was found safe for its address.
pub struct Guard {
    pub(super) token: ServerToken,
    /// There if the server has made its own token, and so lets its own account in without it.
    own_sockets: Option<OwnSockets>,
    origins: Vec<String>,
    read_only: bool,
}

impl Guard {
    /// The error says why it would not be safe to serve so.
    pub fn new(address: SocketAddr, mut policy: AccessPolicy) -> Result<Self, String> {
        let token = match &policy.token {
            Some(token) => ServerToken::new(token)?,
            None if address.ip().to_canonical().is_loopback() => ServerToken::generate()?,
            None => {
                return Err(format!(
                    "{address} is not loopback, so it needs a token: CHATLEDGER_TOKEN or --token-file"
                ));
            }
        };
        for origin in &mut policy.origins {
            *origin = as_browsers_send_it(origin)
                .ok_or_else(|| format!("`{origin}` is not an origin like https://app.example.com"))?;
        }
        let own_sockets = policy.token.is_none().then(OwnSockets::default);
        let AccessPolicy { origins, read_only, .. } = policy;
        Ok(Self { token, own_sockets, origins, read_only })
    }

    /// The token, if the server has made it.
    pub fn made_token(&self) -> Option<&str> {
        self.own_sockets.is_some().then(|| self.token.as_str())
    }

    /// Puts its checks in front of the routes. CORS comes between them, since a preflight never carries the token.
    pub(super) fn around(self: Arc<Self>, routes: Router) -> Router {
        routes
            .layer(from_fn_with_state(self.clone(), with_grant))
            .layer(self.cors())
            .layer(from_fn_with_state(self, with_source))
    }

    /// An allowed page may send any header, such as `traceparent`, and cookies for a proxy that signs users in.
    fn cors(&self) -> CorsLayer {
        CorsLayer::new()
            .allow_origin(AllowOrigin::list(self.origins.iter().filter_map(|origin| origin.parse().ok())))
            .allow_methods([Method::GET, Method::POST, Method::DELETE])
            .allow_headers(AllowHeaders::mirror_request())
            .allow_credentials(true)
            .expose_headers(
                ["chatledger-position", "x-vercel-ai-ui-message-stream"].map(HeaderName::from_static),
            )
            .max_age(PREFLIGHT_LIFETIME)
    }

    /// CORS only keeps a page from reading the answer, so the request itself is refused here.
    fn check_source(&self, request: &Request) -> HttpResult<()> {
        let host = header(request.headers(), HOST).unwrap_or_default();
        let Some(origin) = header(request.headers(), ORIGIN) else { return Ok(()) };
        let is_own = ["http://", "https://"].iter().any(|scheme| origin.strip_prefix(scheme) == Some(host));
        // A browser names the origin when it fetches the viewer's scripts. Behind a proxy that rewrites `Host`, that
        // looks like another site's.
        if is_own || assets::serves(request.uri().path()) {
            return Ok(());
        }
        if !self.origins.iter().any(|allowed| allowed == origin) {
            let message = "pages of this origin may not use the API; see --allow-origin";
            return Err(HttpError::new(StatusCode::FORBIDDEN, "forbidden_origin", message));
        }
        Ok(())
    }

    /// A token that is sent decides, whoever sends it.
    async fn grant(&self, request: &Parts) -> HttpResult<Grant> {
        if let Some(bearer) = bearer_token(request) {
            return self.token.grant_of(bearer).map_err(HttpError::unauthorized);
        }
        if let Some(ticket) = in_query(request, "ticket") {
            let conversation = conversation_in_path(request);
            let route = request.extensions.get::<MatchedPath>().map_or("", MatchedPath::as_str);
            if request.method != Method::GET || !STREAMS.contains(&route) {
                return Err(HttpError::unauthorized("a ticket opens only a stream"));
            }
            return self
                .token
                .grant_of_ticket(&ticket, conversation.as_deref())
                .map_err(HttpError::unauthorized);
        }
        if self.is_from_the_owner(request).await? {
            return Ok(Grant::everything(Credential::Account));
        }
        Err(HttpError::unauthorized("send `Authorization: Bearer TOKEN`"))
    }

    async fn is_from_the_owner(&self, request: &Parts) -> HttpResult<bool> {
        let (Some(own_sockets), Some(peer)) = (&self.own_sockets, request.extensions.get::<Arc<Peer>>())
        else {
            return Ok(false);
        };
        // The owner's browser runs others' pages too. A name that one has pointed at loopback would pass for this
        // server's own origin.
        if !header(&request.headers, HOST).unwrap_or_default().parse().is_ok_and(|host| is_loopback(&host)) {
            let message = "without a token, the Host must be localhost or a loopback address";
            return Err(HttpError::new(StatusCode::FORBIDDEN, "forbidden_host", message));
        }
        // A proxy that the owner runs asks for somebody else.
        let is_forwarded = PROXY_HEADERS.iter().any(|name| request.headers.contains_key(*name));
        Ok(!is_forwarded && own_sockets.include(peer).await)
    }

    fn check_method(&self, request: &Parts) -> HttpResult<()> {
        if self.read_only && !request.method.is_safe() && !POSTED_READS.contains(&request.uri.path()) {
            return Err(HttpError::new(StatusCode::FORBIDDEN, "read_only", "this server changes nothing"));
        }
        Ok(())
    }
}

async fn with_source(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.check_source(&request) {
        Ok(()) => next.run(request).await,
        Err(error) => error.into_response(),
    };
    let headers = response.headers_mut();
    headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(CONTENT_POLICY));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert("cross-origin-resource-policy", HeaderValue::from_static("same-origin"));
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

async fn with_grant(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> HttpResult {
    let (mut request, body) = request.into_parts();
    if !assets::serves(request.uri.path()) {
        let grant = guard.grant(&request).await?;
        if let Some(visit) = request.extensions.get::<Arc<Visit>>() {
            visit.by(&grant);
        }
        guard.check_method(&request)?;
        request.extensions.insert(Arc::new(grant));
    }
    Ok(next.run(Request::from_parts(request, body)).await)
}

/// A value that is not ASCII reads as one that matches nothing.
fn header(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

fn bearer_token(request: &Parts) -> Option<&str> {
    let value = header(&request.headers, AUTHORIZATION)?;
    let (scheme, token) = value.split_once(' ').unwrap_or((value, ""));
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn as_browsers_send_it(origin: &str) -> Option<String> {
    let uri: Uri = origin.parse().ok()?;
    if uri.path() != "/" || origin.contains('*') {
        return None;
    }
    Some(format!("{}://{}", uri.scheme()?, uri.authority()?).to_lowercase())
}

fn is_loopback(authority: &Authority) -> bool {
    let host = authority.host().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost")
        || host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_safe(address: &str, token: Option<&str>) -> bool {
        let policy = AccessPolicy { token: token.map(str::to_owned), ..AccessPolicy::default() };
        Guard::new(address.parse().unwrap(), policy).is_ok()
    }

    #[test]
    fn any_address_but_loopback_needs_a_token() {
        assert!(is_safe("127.0.0.1:1", None) && is_safe("[::1]:1", None) && is_safe("0.0.0.0:1", Some("t")));
        assert!(!is_safe("0.0.0.0:1", None) && !is_safe("[::]:1", None) && !is_safe("0.0.0.0:1", Some(" ")));
    }
}
