//! What happens to a payment after its write's own reply.
//!
//! | File | Job |
//! |---|---|
//! | `case.rs` | Reading a payment together with its step and its operation |
//! | `follow.rs` | A worker's job: apply webhooks' answers, and look the payment up if that is due |
//! | `save.rs` | Committing a change with its budget shares, `uniqueBy` value, review and event |
//! | `settle.rs` | Giving an answer to a step that is still open, so that its script goes on |
//! | `lookup.rs`, `rivals.rs` | Searching for a payment at its provider |
//! | `person.rs` | Checking a person's answer, and taking it |
//! | `void.rs` | The change that a void makes to its posting's payment |
//! | `migration.rs`, `released.rs` | Giving the executions of release 0.1.0 their payments |

mod case;
mod follow;
mod lookup;
mod migration;
mod person;
mod released;
mod rivals;
mod save;
mod settle;
mod void;

pub(crate) use migration::MigrationState;
