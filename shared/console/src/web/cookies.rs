//! Reads and writes the console's cookies.

use std::time::Duration;

use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::{HeaderMap, HeaderValue};
use axum::response::Response;
use cookie::{Cookie, SameSite};
use remit_base::text;
use remit_http::BaseUrl;

/// One of the console's cookies.
#[derive(Clone, Copy)]
pub enum CookieKind<'a> {
    /// Holds the secret that keeps a user signed in.
    SignIn,
    /// Holds a login that is in progress at an issuer. Each is named after its `state` parameter,
    /// so that several tabs can have one.
    PendingLogin(&'a str),
}

/// The console's cookies, with the names and attributes that suit the server's URL.
pub struct Cookies {
    /// The port of a server on loopback, which has no TLS. It is `None` for an HTTPS server.
    loopback_port: Option<String>,
}

impl Cookies {
    /// Returns the cookies of the server at this URL.
    pub fn new(BaseUrl(url): &BaseUrl) -> Self {
        let loopback_port = url
            .strip_prefix("http://")
            .map(|host| host.rsplit(':').next().unwrap_or_default().to_owned());
        Self { loopback_port }
    }

    fn name(&self, kind: CookieKind) -> String {
        match kind {
            CookieKind::SignIn => self.prefixed("pass"),
            // The state can come from a query string, so only its digest goes into a header.
            CookieKind::PendingLogin(state) => {
                format!("{}-{}", self.prefixed("login"), &text::digest(state)[..12])
            }
        }
    }

    fn prefixed(&self, name: &str) -> String {
        match &self.loopback_port {
            // A browser shares cookies between a host's ports, so each server needs its own names.
            Some(port) => format!("remit-{name}-{port}"),
            // The `__Host-` prefix stops a sibling domain from setting the cookie.
            None => format!("__Host-remit-{name}"),
        }
    }

    /// Returns a cookie's value from a request's headers.
    pub fn get(&self, kind: CookieKind, headers: &HeaderMap) -> Option<String> {
        let name = self.name(kind);
        all_in(headers)
            .find(|cookie| cookie.name() == name)
            .map(|cookie| cookie.value().to_owned())
    }

    /// Returns the secret in the sign-in cookie, unless the cookie is absent or was cleared.
    pub fn sign_in_secret(&self, headers: &HeaderMap) -> Option<String> {
        self.get(CookieKind::SignIn, headers)
            .filter(|secret| !secret.is_empty())
    }

    /// Adds to `response` the header that sets a cookie.
    pub fn set(
        &self,
        kind: CookieKind,
        value: &str,
        lifetime: Duration,
        response: Response,
    ) -> Response {
        self.set_named(&self.name(kind), value, lifetime, response)
    }

    fn set_named(
        &self,
        name: &str,
        value: &str,
        lifetime: Duration,
        mut response: Response,
    ) -> Response {
        let is_loopback = self.loopback_port.is_some();
        let cookie = Cookie::build((name, value))
            .http_only(true)
            // With `Strict`, a user who followed a link from a chat or from their issuer would
            // arrive signed out.
            .same_site(SameSite::Lax)
            .secure(!is_loopback)
            .path(if is_loopback { "/console" } else { "/" })
            .max_age(lifetime.try_into().unwrap_or_default());
        if let Ok(header) = HeaderValue::from_str(&cookie.to_string()) {
            response.headers_mut().append(SET_COOKIE, header);
        }
        response
    }

    /// Adds to `response` the header that deletes a cookie.
    pub fn clear(&self, kind: CookieKind, response: Response) -> Response {
        self.set(kind, "", Duration::ZERO, response)
    }

    /// Adds to `response` the headers that delete each pending login that a request carries.
    pub fn clear_pending_logins(&self, headers: &HeaderMap, mut response: Response) -> Response {
        let prefix = format!("{}-", self.prefixed("login"));
        for cookie in all_in(headers).filter(|cookie| cookie.name().starts_with(&prefix)) {
            response = self.set_named(cookie.name(), "", Duration::ZERO, response);
        }
        response
    }
}

fn all_in(headers: &HeaderMap) -> impl Iterator<Item = Cookie<'_>> {
    headers
        .get_all(COOKIE)
        .iter()
        .map(|header| String::from_utf8_lossy(header.as_bytes()))
        .flat_map(Cookie::split_parse)
        .filter_map(Result::ok)
}
