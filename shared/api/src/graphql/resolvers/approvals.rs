//! Steps that wait for a person, and the mutations that decide them. A step waits either for
//! approval, or for someone to reconcile a write whose outcome is unknown.

use async_graphql::{ComplexObject, Context, InputObject, Object, SimpleObject};
use remit_base::{Code, Result, Time};
use remit_engine::{ReviewDecision, SortOrder};
use uuid::Uuid;

use super::payments::PaymentLookup;
use crate::graphql::common::enums::{ApprovalKind, ApprovalStatus, Operation};
use crate::graphql::common::json::Json;
use crate::graphql::common::pagination::{Connection, page_cost, page_request};
use crate::graphql::common::state::{caller, engine, request_state, viewer};

/// Looking for an obstacle loads a chain's policies and reads its budgets.
const OBSTACLE_COST: usize = 20;

/// The fields of `ActionQueries` that read approvals.
#[derive(Default)]
pub struct ApprovalQueries;

#[Object]
impl ApprovalQueries {
    /// Finds an approval or a reconciliation.
    async fn approval(&self, ctx: &Context<'_>, id: Uuid) -> Result<Option<Approval>> {
        let approval = viewer(ctx).approval(id).await?;
        Ok(approval.map(Approval::from))
    }

    /// Lists approvals and reconciliations, oldest first. A new one can take a moment to appear.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn approvals(
        &self,
        ctx: &Context<'_>,
        #[graphql(name = "where")] filter: Option<ApprovalFilter>,
        first: Option<usize>,
        after: Option<String>,
    ) -> Result<Connection<Approval>> {
        let filter = filter.unwrap_or_default();
        let status = filter.status.map(Into::into);
        let kind = filter.kind.map(Into::into);
        let request = page_request(first, after)?;
        let page = viewer(ctx)
            .approvals(status, kind, SortOrder::OldestFirst, &request)
            .await?;
        Ok(Connection::new(page))
    }
}

/// The fields of `ActionMutations` that decide a waiting step.
#[derive(Default)]
pub struct ApprovalMutations;

#[Object]
impl ApprovalMutations {
    /// Approves one step, with the values that the approval shows, for each of its rules that the
    /// caller may decide. Each person counts once. Once all are satisfied, policies and budgets
    /// are checked again.
    async fn approve(
        &self,
        ctx: &Context<'_>,
        id: Uuid,
        note: Option<String>,
    ) -> Result<Option<Decided>> {
        decide(ctx, id, ReviewDecision::Approve, note).await
    }

    /// Refuses a step that waits for approval, whoever else has approved it.
    async fn reject(
        &self,
        ctx: &Context<'_>,
        id: Uuid,
        note: Option<String>,
    ) -> Result<Option<Decided>> {
        decide(ctx, id, ReviewDecision::Reject, note).await
    }

    /// Records whether a write with an unknown outcome happened. If it did, the script that made it
    /// receives `result` as the outside system's answer.
    async fn reconcile(
        &self,
        ctx: &Context<'_>,
        id: Uuid,
        applied: bool,
        result: Option<Json>,
        note: Option<String>,
    ) -> Result<Option<Decided>> {
        let result = result.map(|result| result.value);
        let decision = if applied {
            ReviewDecision::applied(result)?
        } else {
            ReviewDecision::not_applied(result)?
        };
        decide(ctx, id, decision, note).await
    }
}

async fn decide(
    ctx: &Context<'_>,
    id: Uuid,
    decision: ReviewDecision,
    note: Option<String>,
) -> Result<Option<Decided>> {
    let approval = engine(ctx).review(caller(ctx), id, decision, note).await?;
    Ok(Some(Decided {
        review: Review::from(&approval.review),
        execution_id: approval.execution.0,
        waiting_for: rules(&approval.waiting_for(), &approval.review),
        progress: ApprovalProgress::from(&approval),
    }))
}

/// The conditions that a listed approval must meet.
#[derive(InputObject, Default)]
struct ApprovalFilter {
    status: Option<ApprovalStatus>,
    kind: Option<ApprovalKind>,
}

/// The status of an approval or a reconciliation, and who decided it.
#[derive(SimpleObject)]
pub struct Review {
    approval_id: Uuid,
    status: ApprovalStatus,
    created: Time,
    /// The subject who decided. This is null while the step waits, and when it was settled by the
    /// passing of time or by the outside system's own answer.
    by: Option<String>,
    /// When it was decided.
    at: Option<Time>,
    note: Option<String>,
    /// The approvals that have been given, oldest first.
    signoffs: Vec<Signoff>,
}

/// One person's approval of the rules that they may decide.
#[derive(SimpleObject)]
struct Signoff {
    by: String,
    at: Time,
    note: Option<String>,
    rules: Vec<ApprovalRule>,
}

impl Signoff {
    fn new(signoff: &remit_authority::Signoff, review: &remit_journal::Review) -> Self {
        Self {
            by: signoff.by.clone(),
            at: signoff.at,
            note: signoff.note.clone(),
            rules: rules(&signoff.rules, review),
        }
    }
}

/// One reason that a step needs approval. Its layer and its policy are null if no policy asks.
#[derive(SimpleObject)]
struct ApprovalRule {
    layer: Option<String>,
    policy: Option<String>,
    /// The rule, in words.
    description: String,
    /// The number of people who have approved under this rule.
    approvals_given: usize,
    /// The number of different people that this rule asks for.
    approvals_needed: usize,
}

/// How far an approval has come. Both numbers are 0 for a reconciliation.
#[derive(SimpleObject)]
struct ApprovalProgress {
    /// The number of different people who have approved.
    approvals_given: usize,
    /// The fewest people who could satisfy every rule, including those who have approved. It takes
    /// more if nobody may decide all the rules that are left.
    approvals_needed: usize,
}

impl From<&remit_journal::Approval> for ApprovalProgress {
    fn from(approval: &remit_journal::Approval) -> Self {
        Self {
            approvals_given: approval.approvals_given(),
            approvals_needed: approval.approvals_needed(),
        }
    }
}

fn rules(
    stored: &[remit_authority::ApprovalRule],
    review: &remit_journal::Review,
) -> Vec<ApprovalRule> {
    let convert = |rule: &remit_authority::ApprovalRule| ApprovalRule {
        layer: rule.layer.clone(),
        policy: rule.policy.clone(),
        description: rule.to_string(),
        approvals_given: review.approvers_under(rule).len(),
        approvals_needed: rule.terms.count,
    };
    stored.iter().map(convert).collect()
}

impl From<&remit_journal::Review> for Review {
    fn from(review: &remit_journal::Review) -> Self {
        let signoffs = review.signoffs.iter();
        Self {
            approval_id: review.id,
            status: review.status.into(),
            created: review.created,
            by: review.by.clone(),
            at: review.at,
            note: review.note.clone(),
            signoffs: signoffs
                .map(|signoff| Signoff::new(signoff, review))
                .collect(),
        }
    }
}

/// The result of a decision. It leaves out the step, because the right to decide an approval does
/// not include the right to read it.
#[derive(SimpleObject)]
struct Decided {
    #[graphql(flatten)]
    review: Review,
    execution_id: Uuid,
    /// The rules that other people still have to satisfy.
    waiting_for: Vec<ApprovalRule>,
    #[graphql(flatten)]
    progress: ApprovalProgress,
}

/// A step that waits, or once waited, for a person to approve or reconcile it.
#[derive(SimpleObject)]
#[graphql(complex)]
struct Approval {
    #[graphql(flatten)]
    review: Review,
    kind: ApprovalKind,
    execution_id: Uuid,
    requester: String,
    /// The action whose step waits.
    action: String,
    /// The first policy that is not satisfied yet, or else the first that required approval.
    /// Destructive work of untrusted origin waits even if no policy requires it.
    policy: Option<String>,
    /// The rules that are not satisfied yet.
    waiting_for: Vec<ApprovalRule>,
    #[graphql(flatten)]
    progress: ApprovalProgress,
    /// What the policies that ask for approval tell approvers.
    description: Option<String>,
    /// Why the step waits, in words.
    reason: String,
    operation: Operation,
    resource: String,
    amount: Option<String>,
    currency: Option<String>,
    /// The step's payment, if it makes one.
    payment_id: Option<Uuid>,
    /// The payment's summary.
    summary: Option<String>,
    /// The references of the payment, or of the tool whose call waits.
    references: Vec<String>,
    /// The reason that the agent gave. Nothing checks that it is true.
    intent: Option<String>,
    expires: Option<Time>,
    #[graphql(skip)]
    stored: remit_journal::Approval,
}

impl From<remit_journal::Approval> for Approval {
    fn from(stored: remit_journal::Approval) -> Self {
        Self {
            review: Review::from(&stored.review),
            kind: stored.kind.into(),
            execution_id: stored.execution.0,
            requester: stored.requester.clone(),
            action: stored.action.clone(),
            policy: stored.policy.clone(),
            waiting_for: rules(&stored.waiting_for(), &stored.review),
            progress: ApprovalProgress::from(&stored),
            description: stored.description(),
            reason: stored.reason.clone(),
            operation: stored.operation.into(),
            resource: stored.resource.clone(),
            amount: stored.review.amount.clone(),
            currency: stored.review.currency.clone(),
            payment_id: stored.payment.map(|payment| payment.0),
            summary: stored.summary.clone(),
            references: stored.references.clone(),
            intent: stored.intent.clone(),
            expires: stored.expires(),
            stored,
        }
    }
}

#[ComplexObject]
impl Approval {
    /// The exact values that would be, or were, acted on.
    async fn document(&self, ctx: &Context<'_>) -> Result<Option<Json>> {
        let state = request_state(ctx);
        state.check_reply_fits()?;
        let document = viewer(ctx).document_of(&self.stored).await?;
        state.counted_json(document).map(Some)
    }

    /// Why the step could not succeed if it were approved now, such as a budget that it no longer
    /// fits. This is null if nothing is known to stop it, and for anything but a pending approval.
    #[graphql(complexity = "OBSTACLE_COST")]
    async fn obstacle(&self, ctx: &Context<'_>) -> Result<Option<String>> {
        request_state(ctx).check_reply_fits()?;
        match viewer(ctx).obstacle(&self.stored).await {
            Ok(obstacle) => Ok(obstacle),
            Err(error) if error.code == Code::Unavailable => Err(error),
            // One damaged definition must not hide the whole list of approvals.
            Err(error) => Ok(Some(format!(
                "It could not be checked ({}).",
                error.code.as_str()
            ))),
        }
    }

    /// What Remit found when it last looked for a write whose outcome is unknown.
    async fn last_lookup(&self, ctx: &Context<'_>) -> Result<Option<PaymentLookup>> {
        request_state(ctx).check_reply_fits()?;
        let lookup = viewer(ctx).last_lookup(&self.stored).await?;
        lookup
            .map(|lookup| PaymentLookup::counted(ctx, lookup))
            .transpose()
    }

    /// The fields that the result of a reconciliation must have.
    async fn result_fields(&self, ctx: &Context<'_>) -> Result<Vec<ResultField>> {
        let terms = viewer(ctx).reconciliation_terms(&self.stored).await?;
        let fields = terms.required_fields.into_iter();
        Ok(fields
            .map(|(name, label)| ResultField { name, label })
            .collect())
    }
}

/// One of an operation's `resultFields`.
#[derive(SimpleObject)]
struct ResultField {
    name: String,
    label: String,
}
