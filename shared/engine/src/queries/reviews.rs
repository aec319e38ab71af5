//! What a person needs to know in order to decide a step. The right to read its approval or its
//! reconciliation covers all of this.

use std::fmt;
use std::sync::Arc;

use remit_authority::{Access, Basis, Chain, Operation, ReviewStatus, Verdict, resource};
use remit_base::{Code, Error, Result};
use remit_connections::{Connection, OperationRequest};
use remit_definitions::action::Action;
use remit_journal::{Approval, ApprovalKind, Availability, Execution, ExecutionId, Step, Wait};
use remit_payments::{Lookup, Payment, PaymentId};
use remit_repository::{State, Version};
use serde_json::{Value, json};

use super::viewer::{Viewer, unless_denied};
use crate::effects::unique_value;

/// What would stop a step that waits, if it were approved now.
enum Obstacle {
    /// A layer of its chain refuses everything, as that of a revoked client does.
    Closed { layer: String, reason: String },
    /// A policy of this layer no longer allows it.
    Denied { layer: String },
    /// Another write has taken its `uniqueBy` value.
    ValueTaken,
    /// It does not fit a budget. The detail names that, for a caller who may read the execution.
    OverBudget { detail: Option<String> },
    /// The action or the connection that it goes to is disabled or deleted.
    TargetOff { name: String },
    /// That action or connection has changed, so the step would have to be approved again.
    TargetChanged { name: String },
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Closed { layer, reason } => {
                write!(f, "It would be refused, because of {layer}: {reason}.")
            }
            Self::Denied { layer } => {
                write!(
                    f,
                    "It would be refused: the policies of {layer} no longer allow it."
                )
            }
            Self::ValueTaken => {
                write!(
                    f,
                    "Nothing would be sent: another write has taken its `uniqueBy` value."
                )
            }
            Self::OverBudget { detail: None } => write!(f, "A budget would refuse it."),
            Self::OverBudget {
                detail: Some(detail),
            } => write!(f, "A budget would refuse it: {detail}."),
            Self::TargetOff { name } => {
                write!(f, "It would be refused: {name} is disabled or deleted.")
            }
            Self::TargetChanged { name } => {
                write!(
                    f,
                    "It would have to be approved once more, since {name} has changed meanwhile."
                )
            }
        }
    }
}

/// The earlier work that a step of a rerun may repeat in another form.
pub struct RerunOverlap {
    pub earlier: ExecutionId,
    /// Its payments that stand, as far as the caller may read them.
    pub payments: Vec<Payment>,
}

/// How a person can settle a write whose outcome is unknown.
#[derive(Default)]
pub struct ReconciliationTerms {
    /// The paths of the fields that a result must have, each with its label.
    pub required_fields: Vec<(String, String)>,
    /// The paths of the other fields by which Remit judges a result.
    pub judged_fields: Vec<String>,
    /// Whether Remit can look for the write at its provider.
    pub has_lookup: bool,
}

impl Viewer {
    /// Returns the last lookup of a write that a person is asked to reconcile.
    pub async fn last_lookup(&self, approval: &Approval) -> Result<Option<Lookup>> {
        if approval.kind != ApprovalKind::Reconciliation {
            return Ok(None);
        }
        let payment = PaymentId::of(approval.execution, approval.step);
        Ok(self.reader.storage.payments.lookups(payment).await?.pop())
    }

    /// Returns what a reconciliation's operation asks for and offers. An approval has no terms.
    pub async fn reconciliation_terms(&self, approval: &Approval) -> Result<ReconciliationTerms> {
        if approval.kind != ApprovalKind::Reconciliation {
            return Ok(ReconciliationTerms::default());
        }
        let (_, step) = self.step_under_review(approval).await?;
        let write = self.reader.storage.sent_write(&step, json!({})).await?;
        let required_fields = &write.operation.result_fields;
        let mut judged_fields = write.operation.judged_fields();
        judged_fields.retain(|path| !required_fields.contains_key(path));
        Ok(ReconciliationTerms {
            required_fields: Vec::from_iter(required_fields.clone()),
            judged_fields,
            has_lookup: write.lookup().is_some(),
        })
    }

    /// Says what would stop the step of a pending approval, as things stand. Its script reads
    /// afresh after an approval, so finding nothing here is no promise.
    pub async fn obstacle(&self, approval: &Approval) -> Result<Option<String>> {
        let obstacles = self.obstacles(approval).await?;
        let sentences = Vec::from_iter(obstacles.iter().map(Obstacle::to_string));
        Ok((!sentences.is_empty()).then(|| sentences.join(" ")))
    }

    async fn obstacles(&self, approval: &Approval) -> Result<Vec<Obstacle>> {
        let is_pending = approval.review.status == ReviewStatus::Pending;
        if approval.kind != ApprovalKind::Approval || !is_pending {
            return Ok(Vec::new());
        }
        let storage = &self.reader.storage;
        let (execution, step) = self.step_under_review(approval).await?;
        let stack = execution.stack();
        let actions = Vec::from_iter(stack.iter().map(String::as_str));
        let loading = storage
            .authorities
            .for_tree(execution.participants(), &actions);
        let mut chain = loading.await?.chain(&stack);

        let target = self.target_of(&step).await?;
        if let Some(Target::Connection(connection)) = &target {
            chain = chain.with(connection.definition.layer(connection.number));
        }
        let document = self.payload(&execution, &step.document).await?;
        let access = storage.access_again(&step, document).await?;
        if let Some(obstacle) = self.refusing_layer(&chain, &step, &access) {
            return Ok(vec![obstacle]);
        }
        if let Some(obstacle) = target.as_ref().and_then(Target::switched_off) {
            return Ok(vec![obstacle]);
        }
        if let Some(Target::Connection(connection)) = &target
            && self.is_value_taken(connection, &access).await?
        {
            return Ok(vec![Obstacle::ValueTaken]);
        }
        // A step is asked about again before its budgets are charged, so it can meet both of these.
        let change = target.and_then(|target| target.changed_since(approval.review.version));
        let mut obstacles = Vec::from_iter(change);
        match storage.check_budgets(&chain, &access).await {
            Err(refusal) if refusal.code == Code::BudgetExceeded => {
                let may_read = self.is_allowed(&execution.access(Operation::Select));
                let detail = refusal.detail.filter(|_| may_read);
                obstacles.push(Obstacle::OverBudget { detail });
            }
            checked => checked?,
        }
        Ok(obstacles)
    }

    /// Returns what a rerun's step may be doing a second time, if that is why it needs approval.
    pub async fn rerun_overlap(&self, approval: &Approval) -> Result<Option<RerunOverlap>> {
        let (_, step) = self.step_under_review(approval).await?;
        let Some(earlier) = step.decision.differs_from.map(ExecutionId) else {
            return Ok(None);
        };
        let mut payments = Vec::new();
        if let Some(execution) = unless_denied(self.execution(earlier).await)? {
            payments = self.consequences_of(&execution).await?.payments;
            payments.retain(|payment| payment.status.may_be_made());
        }
        Ok(Some(RerunOverlap { earlier, payments }))
    }

    /// Returns whether this is the result that a reconciled write has on record.
    pub async fn has_result(&self, approval: &Approval, result: &Value) -> Result<bool> {
        let (execution, step) = self.step_under_review(approval).await?;
        let Some(recorded) = step.outcome.result() else {
            return Ok(false);
        };
        let recorded = self.payload(&execution, recorded).await?;
        // An operation that has `responseHeaders` records a person's result as its body.
        Ok(recorded == *result || recorded == json!({"body": result, "headers": {}}))
    }

    /// Returns the step that an approval or a reconciliation is about, with its execution. The
    /// caller may have no right to the rest of that.
    pub(crate) async fn step_under_review(&self, approval: &Approval) -> Result<(Execution, Step)> {
        let journals = &self.reader.storage.journals;
        let execution = journals.referenced_execution(approval.execution).await?;
        let found = execution.and_then(|execution| {
            let step = execution.step(approval.step)?.clone();
            Some((execution, step))
        });
        found.ok_or_else(|| Error::internal("an approval names no step"))
    }

    async fn is_value_taken(
        &self,
        connection: &Arc<Version<Connection>>,
        access: &Access,
    ) -> Result<bool> {
        let storage = &self.reader.storage;
        let (_, operation) = resource::operation_in(&access.resource).unwrap_or_default();
        let input = &access.document["input"];
        let request = OperationRequest::unsent(connection.clone(), operation, input).ok();
        let Some(request) = request.filter(|it| it.operation.unique_by().is_some()) else {
            return Ok(false);
        };
        let key = storage.payments.deployment_key().await?;
        let Ok(Some(value)) = unique_value(&request, &key) else {
            return Ok(false);
        };
        match value.look_up(&storage.journals, Wait::Never).await {
            Ok(found) => Ok(matches!(found, Availability::Taken(_))),
            Err(error) if error.is_outage() => Err(error),
            Err(_) => Ok(true),
        }
    }

    fn refusing_layer(&self, chain: &Chain, step: &Step, access: &Access) -> Option<Obstacle> {
        // An action was allowed or listed when its call began to wait, and the layers of its
        // callers need no ALLOW for it.
        let basis = match step.operation {
            Operation::Invoke => Basis::Listed,
            _ => Basis::Policy,
        };
        let decision = chain.evaluate(access, basis, self.now());
        let refusal = decision.refusing_layer()?;
        let layer = refusal.layer.clone();
        Some(match (refusal.verdict, &refusal.note) {
            (Verdict::Closed, Some(reason)) => Obstacle::Closed {
                layer,
                reason: reason.clone(),
            },
            _ => Obstacle::Denied { layer },
        })
    }

    async fn target_of(&self, step: &Step) -> Result<Option<Target>> {
        let registry = &self.reader.storage.registry;
        if let Some((name, _)) = resource::operation_in(&step.resource) {
            let found = registry.definition_to_use(name).await?;
            return Ok(found.map(Target::Connection));
        }
        let Some(name) = resource::action_in(&step.resource) else {
            return Ok(None);
        };
        Ok(registry.definition_to_use(name).await?.map(Target::Action))
    }
}

/// The latest version of what a step goes to. An approval holds for one version of it.
enum Target {
    Connection(Arc<Version<Connection>>),
    Action(Arc<Version<Action>>),
}

impl Target {
    fn describe(&self) -> (String, State, u64) {
        match self {
            Self::Connection(it) => (it.name().to_owned(), it.state, it.number),
            Self::Action(it) => (it.name().to_owned(), it.state, it.number),
        }
    }

    fn switched_off(&self) -> Option<Obstacle> {
        let (name, state, _) = self.describe();
        (state != State::Active).then_some(Obstacle::TargetOff { name })
    }

    fn changed_since(&self, version: Option<u64>) -> Option<Obstacle> {
        let (name, _, latest) = self.describe();
        (version? != latest).then_some(Obstacle::TargetChanged { name })
    }
}
