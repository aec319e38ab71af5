//! What the context server reads and writes: preferences, signals and proposals.

mod mask;
mod preferences;
mod proposal;
mod server;
mod signal;

pub use mask::mask;
pub use preferences::Preferences;
pub use proposal::{Proposal, ProposalStatus, Proposed};
pub use server::{ContextTool, SERVER, server};
pub use signal::Signal;
