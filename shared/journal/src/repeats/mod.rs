//! The markers by which a request or a write is known to have been made before. Each points at an
//! execution, and is written in the same transaction as one of that execution's entries.
//!
//! | File | Knows again |
//! |---|---|
//! | `request.rs` | A request, by the next two, and says what its caller is told |
//! | `idempotency_key.rs` | A request with the same key |
//! | `duplicate_request.rs` | A request of the same subject, with the same input to the same tool |
//! | `rerun.rs` | Another run of the work that a request reruns |
//! | `model_call.rs` | The same call in an agent's turn or session, or from a server's program |
//! | `unique_value/` | An outside write with the same `uniqueBy` value |
//!
//! `spelling.rs` says which inputs count as the same, and `expiry.rs` when a marker is removed.

mod duplicate_request;
mod expiry;
mod idempotency_key;
mod model_call;
mod polling;

mod request;
mod rerun;
mod spelling;
mod unique_value;
mod window;

pub use duplicate_request::MARKER_PREFIX;
pub use idempotency_key::{KEY_PREFIX, RecordedKey};
pub use model_call::{CheckedCall, ModelCall};

pub use request::{EarlierRequest, RepeatCheck, RequestIdentity, Wait};
pub use unique_value::{
    Availability, EarlierWrite, UniqueClaim, UniqueRule, UniqueValue, hold_erased_value_again,
    hold_unique_value_again, release_unique_value,
};
