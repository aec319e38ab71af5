//! What someone gets who asks for a page, or sends a form, without being signed in.

use askama::Template;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};

use crate::view::urls;
use crate::web::fields::Fields;
use crate::web::response;

/// The fields in which people write at length, each with its label.
const WRITTEN_FIELDS: [(&str, &str); 3] = [
    ("note", "Your note"),
    ("correction", "Your correction"),
    ("reason", "Your reason"),
];
/// What the names of the fields of an unknown outcome's result begin with.
const RESULT_FIELDS: &str = "value-";

/// The page that holds a form while its sender signs in again.
#[derive(Template)]
#[template(path = "unsent_form.html")]
struct UnsentFormPage<'a> {
    path: &'a str,
    sign_in_url: String,
    fields: &'a Fields,
}

impl UnsentFormPage<'_> {
    /// Returns the label of a field that the person wrote, and can still edit.
    fn label(&self, name: &str) -> Option<&'static str> {
        let found = WRITTEN_FIELDS.iter().find(|(written, _)| *written == name);
        found.map(|(_, label)| *label)
    }
}

/// Leads to the sign-in page, and from there back to the page that was asked for. A form is never
/// carried out afterwards by itself, and what a person wrote in it stays in their browser.
pub fn respond(request: &Parts, fields: &Fields) -> Response {
    let requested = request.uri.path_and_query();
    let requested = requested.map_or("", |requested| requested.as_str());
    let sign_in_url = format!("/console/sign-in?next={}", urls::encode(requested));
    if request.method.is_safe() {
        return response::redirect(sign_in_url);
    }
    let has_result = fields
        .iter()
        .any(|(name, _)| name.starts_with(RESULT_FIELDS));
    if !has_result && !WRITTEN_FIELDS.iter().any(|(name, _)| fields.contains(name)) {
        return response::redirect(format!("{sign_in_url}&unsent=1"));
    }
    let body = UnsentFormPage {
        path: request.uri.path(),
        sign_in_url,
        fields,
    };
    let page = response::render_public("Your sign-in has ended", &body);
    (StatusCode::UNAUTHORIZED, page).into_response()
}
