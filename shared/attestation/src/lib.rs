//! Reasoning that is verified to be private, by TrustedRouter's protocol.
//!
//! All of an exchange happens on one TLS connection. The gateway first proves that this connection
//! ends in a pinned workload on confidential hardware. Only then is it sent the prompt and the key.
//! Its reply is handed on only with a receipt over the exact bytes, signed by an attested key.

mod attestation;
mod connection;
mod exchange;
mod failure;
mod jws;
mod receipt;
mod trust;
mod verification;

pub use exchange::{Answer, Gateways, Request};
pub use failure::{FailedCheck, Failure};
pub use trust::StandIn;
pub use verification::Verification;
