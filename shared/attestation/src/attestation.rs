//! Google Confidential Space's signed statement of what runs on a machine.

use jsonwebtoken::Algorithm;
use remit_base::text::quote;
use remit_base::{Code, Time};
use remit_definitions::action::model::Pin;
use remit_identity::KeyRing;
use serde_json::Value;

use crate::failure::{Evidence, Failure};
use crate::jws::Jws;

const ISSUER: &str = "https://confidentialcomputing.googleapis.com";
const AUDIENCE: &str = "quill-cloud";
const CONFIDENTIAL_HARDWARE: [&str; 3] = ["GCP_AMD_SEV", "GCP_AMD_SEV_ES", "GCP_INTEL_TDX"];

/// What an attestation is held against.
pub(crate) struct Expectations<'a> {
    pub keys: &'a KeyRing,
    /// Where the keys that sign attestations are published.
    pub keys_url: &'a str,
    pub pins: &'a [Pin],
}

/// A workload that is pinned, and that runs in production on confidential hardware.
pub(crate) struct Workload {
    evidence: Evidence,
    pub image_digest: String,
    pub image_reference: String,
    pub hardware: String,
    /// The values that the workload has had written into its attestation.
    commitments: Vec<String>,
}

impl Expectations<'_> {
    /// Checks all of an attestation but what it commits to.
    pub async fn verify(
        &self,
        evidence: Evidence,
        document: &str,
        now: Time,
    ) -> Result<Workload, Failure> {
        let claims = self.signed_claims(evidence, document).await?;
        let is_current = claims["exp"]
            .as_i64()
            .is_some_and(|expiry| expiry > now.timestamp());
        let is_for_gateway = texts(&claims["aud"])
            .iter()
            .any(|audience| audience == AUDIENCE);
        let hardware = claims["hwmodel"].as_str().unwrap_or_default();
        for (check, holds, problem) in [
            (
                "iss",
                claims["iss"] == ISSUER,
                "it is not from Google's attestation service",
            ),
            ("aud", is_for_gateway, "it was made for another audience"),
            ("exp", is_current, "it has expired"),
            (
                "swname",
                claims["swname"] == "CONFIDENTIAL_SPACE",
                "the workload is not in Confidential Space",
            ),
            (
                "secboot",
                claims["secboot"] == true,
                "the machine has not booted securely",
            ),
            (
                "dbgstat",
                claims["dbgstat"] == "disabled-since-boot",
                "the workload can be debugged",
            ),
            (
                "hwmodel",
                CONFIDENTIAL_HARDWARE.contains(&hardware),
                "the hardware is not confidential",
            ),
        ] {
            evidence.require(check, holds, problem)?;
        }

        let container = &claims["submods"]["container"];
        let image_digest = container["image_digest"].as_str().unwrap_or_default();
        let image_reference = container["image_reference"].as_str().unwrap_or_default();
        if !self
            .pins
            .iter()
            .any(|pin| pin.matches(image_digest, image_reference))
        {
            let problem = format!(
                "no pin matches its image {}, named {}",
                quote(image_digest),
                quote(image_reference)
            );
            return Err(evidence.fails("image", problem));
        }
        Ok(Workload {
            evidence,
            image_digest: image_digest.to_owned(),
            image_reference: image_reference.to_owned(),
            hardware: hardware.to_owned(),
            commitments: texts(&claims["eat_nonce"]),
        })
    }

    async fn signed_claims(&self, evidence: Evidence, document: &str) -> Result<Value, Failure> {
        let jws = Jws::parse(evidence, document)?;
        evidence.require(
            "alg",
            jws.header["alg"] == "RS256",
            "it is not signed with RS256",
        )?;
        let key_id = jws.header["kid"].as_str().unwrap_or_default();
        let key = match self.keys.find_published(self.keys_url, key_id).await {
            Ok(key) => key,
            Err(error) if error.code == Code::Unavailable => return Err(Failure::NoSigningKeys),
            Err(_) => return Err(evidence.fails("kid", "its key is not one that Google publishes")),
        };
        jws.verified_claims(&key, Algorithm::RS256)
    }
}

impl Workload {
    /// Fails with the problem unless the attestation commits to a value, which is in hex.
    pub fn require_commitment(
        &self,
        check: &str,
        value: &str,
        problem: &str,
    ) -> Result<(), Failure> {
        let holds = self
            .commitments
            .iter()
            .any(|it| it.eq_ignore_ascii_case(value));
        self.evidence.require(check, holds, problem)
    }
}

/// Reads a claim that is one text or a list of them.
fn texts(claim: &Value) -> Vec<String> {
    let values = claim
        .as_array()
        .map_or(std::slice::from_ref(claim), Vec::as_slice);
    values
        .iter()
        .filter_map(Value::as_str)
        .map(str::to_owned)
        .collect()
}
