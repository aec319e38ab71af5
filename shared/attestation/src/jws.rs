//! A compact JSON Web Signature, which both an attestation and a receipt are.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, DecodingKey};
use remit_base::json;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::failure::{Evidence, Failure};

/// A signed document whose signature has yet to be checked.
pub(crate) struct Jws<'a> {
    evidence: Evidence,
    pub header: Value,
    claims: Value,
    signed_part: &'a str,
    signature: &'a str,
}

impl<'a> Jws<'a> {
    /// Reads a document. A repeated key in it is refused, since readers disagree on what that means.
    pub fn parse(evidence: Evidence, text: &'a str) -> Result<Self, Failure> {
        let object = |part: &str| json::parse(&decode(part)?).ok().filter(Value::is_object);
        let parsed = text
            .trim()
            .rsplit_once('.')
            .and_then(|(signed_part, signature)| {
                let (header, claims) = signed_part.split_once('.')?;
                Some(Self {
                    evidence,
                    header: object(header)?,
                    claims: object(claims)?,
                    signed_part,
                    signature,
                })
            });
        parsed.ok_or_else(|| {
            evidence.fails("format", "it is missing, or is not a signed JSON document")
        })
    }

    /// Returns the claims if the key has signed them.
    pub fn verified_claims(
        self,
        key: &DecodingKey,
        algorithm: Algorithm,
    ) -> Result<Value, Failure> {
        let message = self.signed_part.as_bytes();
        let verdict = jsonwebtoken::crypto::verify(self.signature, message, key, algorithm);
        let is_signed = matches!(verdict, Ok(true));
        self.evidence
            .require("signature", is_signed, "its signature is not valid")?;
        Ok(self.claims)
    }
}

/// Decodes unpadded base64url.
pub(crate) fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text).ok()
}

/// Returns a SHA-256 hash in unpadded base64url, as a receipt writes it.
pub(crate) fn hash(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(bytes))
}

/// Returns a SHA-256 hash in hex, as an attestation writes it.
pub(crate) fn hex_hash(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}
