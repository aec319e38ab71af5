//! The enums of the schema. Each mirrors the enum that `remote` names, which gives it conversions
//! in both directions. A variant that is added to only one of the two is a compile error.

use async_graphql::Enum;

/// The kind of an action.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(
    remote = "remit_definitions::action::Kind",
    rename_items = "PascalCase"
)]
pub enum ActionKind {
    Tool,
    McpServer,
    Agent,
    Skill,
}

/// What a person is asked to decide.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "remit_journal::ApprovalKind", rename_items = "snake_case")]
pub enum ApprovalKind {
    /// Whether a step may go ahead.
    Approval,
    /// Whether a write with an unknown outcome happened.
    Reconciliation,
}

/// The status of an approval or a reconciliation.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "remit_journal::ReviewStatus")]
pub enum ApprovalStatus {
    Pending,
    Approved,
    Rejected,
    Expired,
    Cancelled,
    /// The write was found to have happened.
    Applied,
    /// The write was found not to have happened.
    NotApplied,
}

/// What `apply` did with one definition.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "remit_engine::ApplyOutcome")]
pub enum Change {
    Created,
    Updated,
    Unchanged,
    Deleted,
    /// The definition is of a revoked client, which is left as it is.
    Skipped,
}

/// The direction in which to follow an execution's lineage.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "remit_journal::Direction")]
pub enum Direction {
    /// Towards the executions that it led to.
    Downstream,
    /// Towards the executions that led to it.
    Upstream,
}

/// What a policy does to the operations that it matches.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "remit_authority::Effect")]
pub enum Effect {
    Allow,
    Deny,
    RequireApproval,
}

/// What is done to a resource.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "remit_authority::Operation")]
pub enum Operation {
    Select,
    Insert,
    Update,
    Delete,
    Invoke,
}

/// Where work or data came from, and so how far it is trusted.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "remit_authority::Origin", rename_items = "snake_case")]
pub enum Origin {
    UserOriginated,
    TrustedContext,
    UntrustedExternal,
}

/// The status of a proposal.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "remit_context::ProposalStatus")]
pub enum ProposalStatus {
    Pending,
    Started,
    Declined,
}

/// Which of its memories an agent recalls.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "remit_definitions::action::Recall")]
pub enum Recall {
    /// Only those that it saved for the same subject.
    PerSubject,
    /// All that it has saved.
    Shared,
}

/// The verdict on a step in a backtest.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "remit_engine::BacktestVerdict")]
pub enum Ruled {
    Allowed,
    NeedsApproval,
    Denied,
}

/// What a token can be used for. Every scope but `api` makes an agent credential.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "remit_identity::Scope", rename_items = "snake_case")]
pub enum Scope {
    /// A full credential, which works everywhere.
    Api,
    Invoke,
    Read,
    Propose,
    Subscribe,
}

/// Where the session label of an MCP request came from.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "remit_journal::SessionSource")]
pub enum SessionSource {
    /// From `remit/sessionId` in `_meta`, or the `Remit-Session-Id` header.
    Client,
    /// From a host's own key in `_meta`, such as `openai/session`.
    Host,
    /// From the `Mcp-Session-Id` header.
    Protocol,
    /// From the id of the request's trace.
    Trace,
}

/// A side of the ledger.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "remit_ledger::Side")]
pub enum Side {
    Debit,
    Credit,
}

/// The state of a definition.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "remit_repository::State")]
pub enum State {
    Active,
    Disabled,
    /// This is also the state of a revoked client or token.
    Deleted,
}

/// The status of an execution.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "remit_journal::Status")]
pub enum Status {
    Queued,
    Running,
    AwaitingApproval,
    AwaitingReconciliation,
    /// A pause holds its next write.
    Paused,
    Succeeded,
    Failed,
    Cancelled,
}

/// What has become of a step.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "remit_journal::StepStatus")]
pub enum StepOutcome {
    Succeeded,
    /// The step had been done before: under the same id or key, or by an earlier run.
    Repeated,
    Denied,
    Failed,
    /// The step is a nested call that has not ended.
    Running,
    /// The step was checked, and not applied.
    Previewed,
    AwaitingApproval,
    Approved,
    Rejected,
    Expired,
    /// The step waited, and its script no longer asked for it after reading afresh.
    Voided,
    /// The step is a write that a pause holds.
    Paused,
    /// The step is a write that an outside system has asked to be sent later.
    Throttled,
    /// The step is a write to an outside system, whose answer has not been recorded.
    Dispatched,
    /// The step is a write to an outside system, which may or may not have happened.
    Unknown,
}

/// The kind of context that a model was given.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "remit_journal::ContextKind")]
pub enum UseKind {
    Memory,
    Skill,
}

/// One layer's verdict on an operation.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "remit_authority::Verdict")]
pub enum Verdict {
    Allowed,
    /// No ALLOW policy was needed, because the calling action lists the called one.
    Listed,
    NeedsApproval,
    /// No ALLOW policy matched.
    NoAllow,
    Denied,
    /// The client is revoked, or the action is disabled or deleted.
    Closed,
}

/// How one execution led to another.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "remit_definitions::action::Mode")]
pub enum Via {
    /// It called the other, and waited for the result.
    Call,
    /// It queued the other, and did not wait.
    Start,
}

/// How a payment stands.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "remit_payments::PaymentStatus")]
pub enum PaymentStatus {
    /// It waits for a person, and nothing has been sent.
    AwaitingApproval,
    /// It has been approved, is paused or was throttled. Remit will go on with it by itself.
    Queued,
    /// It was sent, and no answer says for certain what became of it.
    Unknown,
    /// The provider has accepted it, and has yet to complete it.
    Pending,
    /// The money has moved.
    Settled,
    /// The provider or the ledger did not make it, or it came back.
    Failed,
    /// A policy or a budget refused it.
    Denied,
    /// A person rejected it or cancelled its execution, or nobody approved it in time.
    Rejected,
    /// The posting was voided, or the payment waited and was then no longer wanted.
    Voided,
}

/// What changed a payment.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "remit_payments::Source")]
pub enum PaymentSource {
    /// An execution did: its own, or the one that voided it.
    Execution,
    Person,
    Webhook,
    Lookup,
}

/// What a report can be divided by, beside the system and the currency.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "remit_engine::Dimension")]
pub enum ReportDimension {
    Subject,
    Agent,
    Action,
    Day,
    Month,
}
