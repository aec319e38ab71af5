//! The record of what was verified about one reply.

use serde::{Deserialize, Serialize};

/// What was verified, with the signed documents that it was read from.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    /// The gateway's origin.
    pub gateway: String,
    pub image_digest: String,
    pub image_reference: String,
    pub hardware: String,
    /// The model that the gateway chose.
    pub model: String,
    pub provider: String,
    /// The name of the gateway's rules for verifying that provider.
    pub upstream_policy: String,
    /// Whether a mock's keys took the place of Google's, so that none of this proves anything.
    pub stand_in: bool,
    /// The attestation of the connection.
    pub attestation: String,
    pub receipt: String,
    /// The attestation of the receipt's key.
    pub receipt_attestation: String,
}

impl Verification {
    /// Says what was verified, with one statement to a line.
    pub fn describe(&self) -> String {
        let mut lines = vec![
            format!(
                "The connection to {} ended in a pinned workload on {}, with debugging off.",
                self.gateway, self.hardware
            ),
            format!(
                "Its image is {}, named {}.",
                self.image_digest, self.image_reference
            ),
            "An attested key has signed a receipt for the exact request and reply.".to_owned(),
            format!(
                "The gateway states that {} ran at {}, on confidential hardware that it verified by {}.",
                self.model, self.provider, self.upstream_policy
            ),
        ];
        if self.stand_in {
            lines.insert(
                0,
                "This was a stand-in for development, so it proves nothing.".to_owned(),
            );
        }
        lines.join("\n")
    }
}
