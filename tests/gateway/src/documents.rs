//! Makes and signs attestations and receipts.

use std::sync::LazyLock;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair as RsaKeyPair, KeySize, PublicKeyComponents};
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair, RSA_PKCS1_SHA256};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{Document, Fault, IMAGE_DIGEST, IMAGE_REFERENCE};

const KEY_ID: &str = "mock-signer";

/// Each holds the key that is published, and then a forger's.
static ATTESTATION_KEYS: LazyLock<[RsaKeyPair; 2]> =
    LazyLock::new(|| [(); 2].map(|()| RsaKeyPair::generate(KeySize::Rsa2048).unwrap()));
static RECEIPT_KEYS: LazyLock<[Ed25519KeyPair; 2]> =
    LazyLock::new(|| [(); 2].map(|()| Ed25519KeyPair::generate().unwrap()));

/// Makes the documents of one exchange.
pub struct Signer {
    pub origin: String,
    /// The time, in seconds since 1970.
    pub now: i64,
    pub fault: Option<Fault>,
}

/// Returns the key set that takes the place of Google's.
pub fn published_keys() -> Value {
    let key = PublicKeyComponents::<Vec<u8>>::from(ATTESTATION_KEYS[0].public_key());
    json!({"keys": [{"kty": "RSA", "alg": "RS256", "use": "sig", "kid": KEY_ID, "n": encode(key.n), "e": encode(key.e)}]})
}

impl Signer {
    /// Attests the workload, with these values written into the attestation.
    pub fn attestation(&self, document: Document, commitments: &[String]) -> String {
        let claims = json!({
            "iss": "https://confidentialcomputing.googleapis.com",
            "aud": "quill-cloud",
            "iat": self.now,
            "exp": self.now + 3600,
            "swname": "CONFIDENTIAL_SPACE",
            "secboot": true,
            "dbgstat": "disabled-since-boot",
            "hwmodel": "GCP_INTEL_TDX",
            "submods": {"container": {"image_digest": IMAGE_DIGEST, "image_reference": IMAGE_REFERENCE}},
            "eat_nonce": commitments,
        });
        self.sign(
            document,
            json!({"alg": "RS256", "typ": "JWT", "kid": KEY_ID}),
            claims,
        )
    }

    /// Attests the key that signs receipts.
    pub fn key_attestation(&self) -> String {
        let key = RECEIPT_KEYS[0].public_key().as_ref();
        let commitment = Sha256::digest([b"inference-receipt-key-v1\0", key].concat());
        self.attestation(Document::KeyAttestation, &[hex::encode(commitment)])
    }

    /// Makes the receipt for a request and its response.
    pub fn receipt(&self, nonce: &str, request: &[u8], response: &[u8]) -> String {
        let key = RECEIPT_KEYS[0].public_key().as_ref();
        let header = json!({
            "alg": "EdDSA",
            "typ": "inference-receipt+jws",
            "kid": hash(key),
            "jwk": {"kty": "OKP", "crv": "Ed25519", "x": encode(key)},
        });
        let field = |body: &[u8], name: &str| {
            serde_json::from_slice::<Value>(body).unwrap_or_default()[name].clone()
        };
        let claims = json!({
            "rv": 1,
            "iss": self.origin,
            "iat": self.now,
            "jti": field(response, "id"),
            "nonce": nonce,
            "route": "chat.completions",
            "req": {"alg": "sha256", "hash": hash(request), "of": "body"},
            "resp": {"alg": "sha256", "hash": hash(response), "of": "body"},
            "model": {"requested": field(request, "model"), "selected": "mock/model", "provider": "mock-provider", "endpoint": "mock"},
            "upstream": {"tier": "tee-verified", "policy": "mock-policy-v1", "verified_at": self.now - 900, "verification_expires_at": self.now + 900},
            "att_sha256": hash(self.key_attestation()),
        });
        self.sign(Document::Receipt, header, claims)
    }

    fn sign(&self, document: Document, mut header: Value, mut claims: Value) -> String {
        match &self.fault {
            Some(Fault::Replaced(it, text)) if *it == document => return text.clone(),
            Some(Fault::Header(it, at, value)) if *it == document => {
                *header.pointer_mut(at).unwrap() = value.clone()
            }
            Some(Fault::Claim(it, at, value)) if *it == document => {
                *claims.pointer_mut(at).unwrap() = value.clone()
            }
            _ => {}
        }
        let message = format!(
            "{}.{}",
            encode(header.to_string()),
            encode(claims.to_string())
        );
        let signer = usize::from(self.fault == Some(Fault::Forged(document)));
        let signature = if document == Document::Receipt {
            encode(RECEIPT_KEYS[signer].sign(message.as_bytes()))
        } else {
            let key = &ATTESTATION_KEYS[signer];
            let mut signature = vec![0; key.public_modulus_len()];
            key.sign(
                &RSA_PKCS1_SHA256,
                &SystemRandom::new(),
                message.as_bytes(),
                &mut signature,
            )
            .unwrap();
            encode(signature)
        };
        format!("{message}.{signature}")
    }
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

fn hash(bytes: impl AsRef<[u8]>) -> String {
    encode(Sha256::digest(bytes))
}
