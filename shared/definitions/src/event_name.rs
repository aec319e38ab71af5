//! The names of the events that Remit itself publishes.

/// A transaction was posted to the ledger.
pub const TRANSACTION_POSTED: &str = "transaction.posted";
/// A transaction was voided.
pub const TRANSACTION_VOIDED: &str = "transaction.voided";
/// An outside agent made a proposal.
pub const PROPOSAL_CREATED: &str = "proposal.created";
/// A payment that was pending, or in doubt, has settled.
pub const PAYMENT_SETTLED: &str = "remit.payment.settled";
/// A payment that was pending or settled has failed.
pub const PAYMENT_FAILED: &str = "remit.payment.failed";

/// Every built-in event that a trigger can name.
pub(crate) const BUILT_IN: [&str; 12] = [
    PAYMENT_SETTLED,
    PAYMENT_FAILED,
    TRANSACTION_POSTED,
    TRANSACTION_VOIDED,
    "approval.requested",
    "reconciliation.requested",
    PROPOSAL_CREATED,
    "proposal.started",
    "proposal.declined",
    "execution.succeeded",
    "execution.failed",
    "execution.cancelled",
];

const RESERVED_PREFIXES: [&str; 7] = [
    "remit.",
    "transaction.",
    "execution.",
    "approval.",
    "reconciliation.",
    "proposal.",
    "session.",
];

/// Returns whether the name is reserved for Remit's own events, whether or not one has it.
pub fn is_reserved(name: &str) -> bool {
    let name = name.to_lowercase();
    RESERVED_PREFIXES
        .iter()
        .any(|prefix| name.starts_with(prefix))
}
