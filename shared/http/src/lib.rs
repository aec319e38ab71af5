//! What the API, the MCP endpoint and the console share: routing, reading a request without
//! leaking its bearer token, and writing replies.

mod deadline;
mod request;
mod response;
mod routing;

pub use deadline::Deadline;
pub use request::{BearerRequest, read_body};
pub use response::{
    error_json, error_response, json_response, json_text_response, lambda_body_bytes,
    lambda_text_bytes, status_for,
};
pub use routing::{BaseUrl, Routes, router};
