//! The ways in which the mock can be told to misbehave.

use serde_json::Value;

/// The signed documents of an exchange.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Document {
    Attestation,
    Receipt,
    KeyAttestation,
}

/// One thing that the gateway does wrong, while all else stays right.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// It speaks TLS 1.2 alone.
    OldTls,
    /// Its certificate is from an authority that nobody trusts.
    UntrustedCertificate,
    /// It closes each connection once it has attested that.
    ClosesAfterAttesting,
    /// It answers everything with 503.
    Busy,
    /// It has renewed the attestation of its key since it signed the receipt.
    RenewsKeyAttestation,
    /// The document is not served.
    Missing(Document),
    /// Something else is served in its place.
    Replaced(Document, String),
    /// It is signed with another key than the one that it names.
    Forged(Document),
    /// Its header has this value at a JSON pointer.
    Header(Document, &'static str, Value),
    /// Its claims have this value at a JSON pointer.
    Claim(Document, &'static str, Value),
    /// The reply is changed after its receipt has been made.
    AltersReply,
}
