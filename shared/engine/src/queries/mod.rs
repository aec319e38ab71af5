//! The queries, which are reads on behalf of a full credential. `viewer` defines the [`Viewer`]
//! that checks the caller's policies, and the other modules add the reads of one subject each.

mod backtest;
mod budgets;
mod compare;
mod consequences;
mod decision_outcome;
mod definitions;
mod executions;
mod explain;
mod ledger;
mod memory;
mod payment_batch;
mod payment_rights;
mod payment_search;
mod payments;
mod people;
mod preferences;
mod proposals;
mod report;
mod reviews;
mod sealing;
mod sessions;
mod status;
mod tokens;
mod viewer;

pub use backtest::{Backtest, BacktestResult, BacktestVerdict};
pub use budgets::share_of;
pub use compare::{ComparedStep, Difference};
pub use consequences::Consequences;
pub use decision_outcome::{DecisionOutcome, ReviewCause};
pub use executions::SortOrder;
pub use explain::{Explanation, Question};
pub use payment_search::{Gathered, spellings};
pub use people::KnownPerson;
pub use report::{Dimension, ReportRequest, Total, TotalKey};
pub use reviews::{ReconciliationTerms, RerunOverlap};
pub use sessions::SessionTurn;
pub use status::{InFlight, PausesInForce};
pub use tokens::TokenStatus;
pub use viewer::{Viewer, unless_denied};
