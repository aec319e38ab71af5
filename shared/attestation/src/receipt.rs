//! The gateway's signed statement of what it was asked, what it answered, and who served that.

use jsonwebtoken::{Algorithm, DecodingKey};
use remit_base::Time;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::failure::{Evidence, Failure};
use crate::jws::{self, Jws};

const RECEIPT: Evidence = Evidence::Receipt;
const KEY_BYTES: usize = 32;
const HASH_BYTES: usize = 32;
const KEY_COMMITMENT_PREFIX: &[u8] = b"inference-receipt-key-v1\0";
const MOST_SECONDS_AHEAD: i64 = 60;
const MOST_SECONDS_OLD: i64 = 300;

/// The exchange that a receipt has to be for.
pub(crate) struct Traffic<'a> {
    /// The gateway's origin.
    pub origin: &'a str,
    pub nonce: &'a str,
    /// The model that was asked for.
    pub model: &'a str,
    pub request: &'a [u8],
    pub response: &'a [u8],
}

/// A receipt that is signed by the key in its own header. Anyone can make one, so it proves nothing
/// until that key is attested.
pub(crate) struct Receipt {
    key: Vec<u8>,
    claims: Value,
}

#[derive(Deserialize)]
struct Completion {
    id: String,
}

impl Receipt {
    /// Reads a compact receipt, and checks its header and its signature.
    pub fn parse(text: &str) -> Result<Self, Failure> {
        let jws = Jws::parse(RECEIPT, text)?;
        let header = &jws.header;
        RECEIPT.require(
            "alg",
            header["alg"] == "EdDSA",
            "it is not signed with EdDSA",
        )?;
        RECEIPT.require(
            "typ",
            header["typ"] == "inference-receipt+jws",
            "it is another kind of document",
        )?;
        let key = public_key(&header["jwk"])
            .ok_or_else(|| RECEIPT.fails("jwk", "it has no public Ed25519 key"))?;
        RECEIPT.require(
            "kid",
            header["kid"] == jws::hash(&key),
            "its key's id is not that key's hash",
        )?;
        let claims = jws.verified_claims(&DecodingKey::from_ed_der(&key), Algorithm::EdDSA)?;
        Ok(Self { key, claims })
    }

    /// Checks that the receipt is fresh, and is for exactly this exchange.
    pub fn check_traffic(&self, traffic: &Traffic<'_>, now: Time) -> Result<(), Failure> {
        let claims = &self.claims;
        let issuer = claims["iss"].as_str().unwrap_or_default();
        let is_from_gateway = issuer
            .trim_end_matches('/')
            .eq_ignore_ascii_case(traffic.origin);
        let completion = serde_json::from_slice::<Completion>(traffic.response);
        let has_same_id = completion.is_ok_and(|it| !it.id.is_empty() && claims["jti"] == it.id);
        let allowed_times =
            now.timestamp() - MOST_SECONDS_OLD..=now.timestamp() + MOST_SECONDS_AHEAD;
        let is_fresh = claims["iat"]
            .as_i64()
            .is_some_and(|time| allowed_times.contains(&time));
        for (check, holds, problem) in [
            ("rv", claims["rv"] == 1, "it is of another version"),
            ("iss", is_from_gateway, "it is from another gateway"),
            (
                "nonce",
                claims["nonce"] == traffic.nonce,
                "it was made for another request",
            ),
            (
                "route",
                claims["route"] == "chat.completions",
                "it is for another API",
            ),
            (
                "model",
                claims["model"]["requested"] == traffic.model,
                "it names another model as the one asked for",
            ),
            (
                "resp",
                claims["resp"] == body_hash(traffic.response),
                "it is not for the bytes that were received",
            ),
            ("jti", has_same_id, "it is for a reply with another id"),
            (
                "iat",
                is_fresh,
                "it is over 5 minutes old, or over a minute ahead",
            ),
            (
                "req",
                claims["req"] == body_hash(traffic.request),
                "it is not for the bytes that were sent",
            ),
        ] {
            RECEIPT.require(check, holds, problem)?;
        }
        Ok(())
    }

    /// Checks that the gateway says it had verified confidential hardware at the model's provider.
    pub fn check_upstream(&self) -> Result<(), Failure> {
        let upstream = &self.claims["upstream"];
        let times = [
            &upstream["verified_at"],
            &self.claims["iat"],
            &upstream["verification_expires_at"],
        ];
        let was_current = match times.map(Value::as_i64) {
            [Some(verified), Some(issued), Some(expired)] => (verified..expired).contains(&issued),
            _ => false,
        };
        let names = [
            self.selected_model(),
            self.provider(),
            self.upstream_policy(),
        ];
        for (check, holds, problem) in [
            (
                "tier",
                upstream["tier"] == "tee-verified",
                "the model's provider was not verified to be confidential",
            ),
            (
                "verified_at",
                was_current,
                "the verification of the model's provider was not current",
            ),
            (
                "upstream",
                !names.contains(&""),
                "it does not name the model, its provider and how that was verified",
            ),
        ] {
            RECEIPT.require(check, holds, problem)?;
        }
        Ok(())
    }

    /// Returns the hash of the attestation of the receipt's key, if it names one.
    pub fn attestation_hash(&self) -> Option<&str> {
        let hash = self.claims["att_sha256"].as_str()?;
        (jws::decode(hash)?.len() == HASH_BYTES).then_some(hash)
    }

    /// Returns the value by which an attestation commits to the receipt's key.
    pub fn key_commitment(&self) -> String {
        jws::hex_hash([KEY_COMMITMENT_PREFIX, &self.key].concat())
    }

    pub fn selected_model(&self) -> &str {
        self.claims["model"]["selected"]
            .as_str()
            .unwrap_or_default()
    }

    pub fn provider(&self) -> &str {
        self.claims["model"]["provider"]
            .as_str()
            .unwrap_or_default()
    }

    pub fn upstream_policy(&self) -> &str {
        self.claims["upstream"]["policy"]
            .as_str()
            .unwrap_or_default()
    }
}

fn public_key(jwk: &Value) -> Option<Vec<u8>> {
    let is_public_ed25519 =
        jwk["kty"] == "OKP" && jwk["crv"] == "Ed25519" && jwk.get("d").is_none();
    let key = jws::decode(jwk["x"].as_str()?)?;
    (is_public_ed25519 && key.len() == KEY_BYTES).then_some(key)
}

fn body_hash(body: &[u8]) -> Value {
    json!({"alg": "sha256", "hash": jws::hash(body), "of": "body"})
}
