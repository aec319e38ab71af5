//! The queries, which are reads on behalf of a full credential. `viewer` defines the [`Viewer`]
//! that checks the caller's policies, and the other modules add the reads of one subject each.

mod backtest;
mod budgets;
mod compare;
mod definitions;
mod executions;
mod explain;
mod ledger;
mod memory;
mod payment_batch;
mod payment_rights;
mod payments;
mod preferences;
mod proposals;
mod report;
mod sessions;
mod status;
mod tokens;
mod viewer;

pub use backtest::{Backtest, BacktestResult, BacktestVerdict};
pub use compare::{ComparedStep, Difference};
pub use executions::SortOrder;
pub use explain::{Explanation, Question};
pub use report::{Dimension, ReportRequest, Total, TotalKey};
pub use sessions::SessionTurn;
pub use status::InFlight;
pub use tokens::TokenStatus;
pub use viewer::Viewer;
