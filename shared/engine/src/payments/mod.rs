//! What happens to a payment after its write's own reply.
//!
//! | File | Job |
//! |---|---|
//! | `sent.rs` | Reading a payment together with its step and its operation |
//! | `follow.rs` | A worker's job: apply webhooks' answers, and look the payment up if that is due |
//! | `save.rs` | Committing a change with its budget shares, `uniqueBy` value, review and event |
//! | `settle.rs` | Giving an answer to a step that is still open, so that its script goes on |
//! | `lookup.rs`, `rivals.rs` | Searching for a payment at its provider |
//! | `announce.rs` | The events about a payment |
//! | `person.rs` | What a person can ask for: a lookup now, or a correction |
//! | `correction.rs` | Taking a person's answer about a payment whose step has closed |
//! | `provider_ids.rs` | Checking a person's result, and giving a payment its provider's id |
//! | `void.rs` | The change that a void makes to its posting's payment |
//! | `migration.rs`, `released.rs` | Giving the executions of release 0.1.0 their payments |

mod announce;
mod correction;
mod follow;
mod lookup;
mod migration;
mod person;
mod provider_ids;
mod released;
mod rivals;
mod save;
mod sent;
mod settle;
mod void;

pub(crate) use migration::MigrationState;
