//! Signing in and out. A user signs in through an OpenID Connect issuer, with a full token, or by
//! the one-time link that `remit dev` prints.

use std::time::Duration;

use askama::Template;
use axum::Extension;
use axum::extract::{FromRequest, Request, State};
use axum::http::HeaderMap;
use axum::response::Response;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use remit_base::{Code, Error, Result, limits, text};
use remit_engine::Engine;
use remit_http::BaseUrl;
use remit_identity::{Credential, Pass};
use remit_login::{Login, Logins};

use crate::web::cookies::{CookieKind, Cookies};
use crate::web::fields::Fields;
use crate::web::response;

/// The time that a user has to finish logging in at an issuer.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// The router state that the sign-in handlers share.
#[derive(Clone)]
pub struct SignInState {
    engine: Engine,
    logins: Logins,
}

impl SignInState {
    /// Creates the state for signing users in to `engine`.
    pub fn new(engine: &Engine) -> Self {
        Self {
            engine: engine.clone(),
            logins: engine.logins(),
        }
    }
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage<'a> {
    issuers: Vec<String>,
    return_to: &'a str,
    /// Whether the user comes from a form that was not carried out.
    has_unsent_form: bool,
    error: Option<&'a Error>,
}

/// Returns a URL that signs in the holder of `token`, and works once. `base` is the server's scheme
/// and host.
pub async fn link(engine: &Engine, base: &str, token: &str) -> Result<String> {
    let caller = engine.reader().authenticate(token, None).await?;
    let code = engine.sign_in(Pass::Link, caller.credential).await?;
    Ok(format!("{base}/console/sign-in/link?code={code}"))
}

/// Shows the sign-in form.
pub async fn show_form(request: SignInRequest) -> Response {
    request.render_form(None).await
}

/// Signs in with the token that was typed into the form.
pub async fn with_token(request: SignInRequest) -> Response {
    let token = request.fields.text("token");
    let caller = request.engine.reader().authenticate(token, None).await;
    request
        .sign_in(caller.map(|caller| caller.credential))
        .await
}

/// Signs in with the code in a URL from [`link`].
pub async fn with_link(request: SignInRequest) -> Response {
    let code = request.fields.text("code");
    let caller = request.engine.signed_in(Pass::Link, code).await;
    request
        .sign_in(caller.map(|caller| caller.credential))
        .await
}

/// Begins a login at the issuer that the query's `url` names, and redirects the browser there.
pub async fn redirect_to_issuer(request: SignInRequest) -> Response {
    let issuer = request.fields.text("url");
    let begun = request.logins.begin(issuer, &request.callback_url()).await;
    let (mut authorization_url, login) = match begun {
        Ok(begun) => begun,
        Err(error) => return request.render_form(Some(&error)).await,
    };
    // An issuer that remembers the browser would otherwise sign the same person in at once.
    if request.fields.contains("switch") {
        let mut query = authorization_url.query_pairs_mut();
        query.append_pair("prompt", "login");
    }
    let pending = PendingLogin {
        login,
        return_to: request.return_to,
    };
    Cookies::new(&request.base_url).set(
        CookieKind::PendingLogin(&pending.login.state),
        &pending.encode(),
        LOGIN_TIMEOUT,
        response::redirect(authorization_url),
    )
}

/// Finishes a login when the issuer sends the browser back.
pub async fn issuer_callback(mut request: SignInRequest) -> Response {
    let credential = request.finish_login().await;
    let response = request.sign_in(credential).await;
    Cookies::new(&request.base_url).clear(request.pending_login_cookie(), response)
}

/// Ends the user's sign-in on the server, and clears their cookies.
pub async fn sign_out(
    State(state): State<SignInState>,
    Extension(base_url): Extension<BaseUrl>,
    headers: HeaderMap,
) -> Response {
    let cookies = Cookies::new(&base_url);
    if let Some(secret) = cookies.sign_in_secret(&headers)
        && let Err(error) = state.engine.sign_out(&secret).await
    {
        return response::render_public_error(&error);
    }
    let response = cookies.clear(CookieKind::SignIn, response::redirect("/console/sign-in"));
    cookies.clear_pending_logins(&headers, response)
}

/// A request to one of the sign-in routes, by someone who need not be signed in.
pub struct SignInRequest {
    engine: Engine,
    logins: Logins,
    base_url: BaseUrl,
    headers: HeaderMap,
    fields: Fields,
    /// The path of the console page to show after signing in.
    return_to: String,
}

impl FromRequest<SignInState> for SignInRequest {
    type Rejection = Response;

    async fn from_request(request: Request, state: &SignInState) -> Result<Self, Response> {
        Self::read(request, state)
            .await
            .map_err(|error| response::render_public_error(&error))
    }
}

impl SignInRequest {
    async fn read(request: Request, state: &SignInState) -> Result<Self> {
        let base_url = request
            .extensions()
            .get::<BaseUrl>()
            .cloned()
            .ok_or_else(|| Error::internal("the request has no address"))?;
        let (parts, body) = request.into_parts();
        let fields = Fields::read(&parts, body).await?;
        Ok(Self {
            engine: state.engine.clone(),
            logins: state.logins.clone(),
            base_url,
            headers: parts.headers,
            return_to: safe_return_path(fields.text("next")).to_owned(),
            fields,
        })
    }

    async fn render_form(&self, error: Option<&Error>) -> Response {
        let advertised = match self.engine.reader().advertised_issuers().await {
            Ok(advertised) => advertised,
            Err(error) => return response::render_public_error(&error),
        };
        let issuers = advertised
            .into_iter()
            .filter(|issuer| issuer.console_client.is_some())
            .map(|issuer| issuer.url)
            .collect();
        let body = SignInPage {
            issuers,
            return_to: &self.return_to,
            has_unsent_form: self.fields.contains("unsent"),
            error,
        };
        response::with_error_status(error, response::render_public("Sign in", &body))
    }

    /// Sets the sign-in cookie and redirects, or shows the form again with the error.
    async fn sign_in(&self, credential: Result<Credential>) -> Response {
        let secret = match credential {
            Ok(credential) => self.replace_pass(credential).await,
            Err(error) => Err(error),
        };
        match secret {
            Ok(secret) => Cookies::new(&self.base_url).set(
                CookieKind::SignIn,
                &secret,
                limits::SIGN_IN_TIME,
                response::redirect(&self.return_to),
            ),
            Err(error) => self.render_form(Some(&error)).await,
        }
    }

    /// Issues a pass, and ends the one that this browser held. Signing out could not end that one
    /// later, since its cookie is about to be overwritten.
    async fn replace_pass(&self, credential: Credential) -> Result<String> {
        let secret = self.engine.sign_in(Pass::Cookie, credential).await?;
        if let Some(earlier) = Cookies::new(&self.base_url).sign_in_secret(&self.headers) {
            self.engine.sign_out(&earlier).await?;
        }
        Ok(secret)
    }

    /// Returns the cookie of the login that the issuer is answering.
    fn pending_login_cookie(&self) -> CookieKind<'_> {
        CookieKind::PendingLogin(self.fields.text("state"))
    }

    fn callback_url(&self) -> String {
        let BaseUrl(base_url) = &self.base_url;
        format!("{base_url}/console/callback")
    }

    /// Exchanges the issuer's code for a credential, and restores the path to return to.
    async fn finish_login(&mut self) -> Result<Credential> {
        let Some(pending) = self.matching_login() else {
            return Err(Error::new(
                Code::Unauthenticated,
                "this login was not begun in this browser, or it took too long",
            ));
        };
        self.return_to = safe_return_path(&pending.return_to).to_owned();
        if let Some(error) = self.fields.optional("error") {
            let message = format!("the issuer answered {}", text::quote(&error));
            return Err(Error::new(Code::Unauthenticated, message));
        }
        let code = self.fields.text("code");
        self.logins
            .finish(&pending.login, code, &self.callback_url())
            .await
    }

    /// Returns the login in this browser's cookie, if it is the one that the issuer is answering.
    /// The `state` parameter ties the issuer's answer to the browser that began the login.
    fn matching_login(&self) -> Option<PendingLogin> {
        let cookie =
            Cookies::new(&self.base_url).get(self.pending_login_cookie(), &self.headers)?;
        let pending = PendingLogin::decode(&cookie)?;
        let state_matches = pending.login.state == self.fields.text("state");
        let issuer_matches = self
            .fields
            .optional("iss")
            .is_none_or(|issuer| issuer == pending.login.issuer);
        (state_matches && issuer_matches).then_some(pending)
    }
}

/// What a cookie remembers while the browser is at an issuer.
struct PendingLogin {
    login: Login,
    return_to: String,
}

impl PendingLogin {
    fn encode(&self) -> String {
        let json = serde_json::json!([self.login, self.return_to]);
        BASE64_URL_SAFE_NO_PAD.encode(json.to_string())
    }

    fn decode(cookie: &str) -> Option<Self> {
        let json = BASE64_URL_SAFE_NO_PAD.decode(cookie).ok()?;
        let (login, return_to) = serde_json::from_slice(&json).ok()?;
        Some(Self { login, return_to })
    }
}

/// Returns `path` if it is within the console, and otherwise the console's root. Anyone can write a
/// link to the sign-in page, so without this it would be an open redirect.
fn safe_return_path(path: &str) -> &str {
    let is_plain = path.len() <= 2 * limits::LABEL_BYTES
        && path
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && path.starts_with("/console/") {
        path
    } else {
        "/console"
    }
}
