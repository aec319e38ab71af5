//! The ways in which an exchange with a gateway ends with no reply that may be used.

use hyper::{HeaderMap, StatusCode};

/// Why an exchange has failed.
#[derive(Debug)]
pub enum Failure {
    /// The gateway did not prove what it has to.
    Check(FailedCheck),
    /// It answered with a status other than 2xx. That body has no receipt, so it is left out.
    Refused(StatusCode, Box<HeaderMap>),
    /// No connection could be made.
    Unreachable,
    /// The connection ended before the exchange did.
    BrokeOff,
    /// The keys that sign attestations could not be fetched.
    NoSigningKeys,
}

/// A check that did not hold.
#[derive(Debug)]
pub struct FailedCheck {
    /// The check's name, such as `attestation.image`.
    pub name: String,
    /// What was wrong. It quotes nothing of a reply.
    pub problem: String,
    /// Whether the prompt and the key had been sent by then.
    pub was_prompt_sent: bool,
}

/// The things that are checked, in the order that they arrive.
#[derive(Clone, Copy)]
pub(crate) enum Evidence {
    Connection,
    /// The attestation that is made for this connection.
    Attestation,
    Receipt,
    /// The attestation of the key that has signed the receipt.
    KeyAttestation,
}

impl Evidence {
    /// Makes the failure of one of the checks of this evidence.
    pub fn fails(self, check: &str, problem: impl Into<String>) -> Failure {
        let (prefix, was_prompt_sent) = match self {
            Self::Connection => ("connection", false),
            Self::Attestation => ("attestation", false),
            Self::Receipt => ("receipt", true),
            Self::KeyAttestation => ("receipt-attestation", true),
        };
        Failure::Check(FailedCheck {
            name: format!("{prefix}.{check}"),
            problem: problem.into(),
            was_prompt_sent,
        })
    }

    /// Fails with the problem unless a check holds.
    pub fn require(self, check: &str, holds: bool, problem: &str) -> Result<(), Failure> {
        if holds {
            Ok(())
        } else {
            Err(self.fails(check, problem))
        }
    }
}
