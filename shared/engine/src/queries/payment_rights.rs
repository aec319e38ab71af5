//! Reading a payment needs what reading its execution needs. A payment knows all that a policy sees
//! of an execution except for its status, so the journal is loaded only where that matters.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use remit_authority::{Access, Operation};
use remit_base::Result;
use remit_journal::{Execution, ExecutionId, Status};
use remit_payments::Payment;

use super::viewer::Viewer;

const JOURNALS_AT_ONCE: usize = 16;

/// Whether a caller may read the executions of one subject, principal and action.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Right {
    Always,
    Never,
    /// It depends on the execution's status.
    ByStatus,
}

/// What has been decided for one caller so far.
pub(super) struct PaymentRights<'a> {
    viewer: &'a Viewer,
    by_owner: HashMap<[String; 3], Right>,
    by_execution: HashMap<ExecutionId, bool>,
}

impl<'a> PaymentRights<'a> {
    pub fn of(viewer: &'a Viewer) -> Self {
        Self {
            viewer,
            by_owner: HashMap::new(),
            by_execution: HashMap::new(),
        }
    }

    /// Decides for every status that such an execution could have.
    pub fn for_executions(&mut self, subject: &str, principal: &str, action: &str) -> Right {
        let owner = [subject, principal, action].map(str::to_owned);
        *self.by_owner.entry(owner).or_insert_with(|| {
            let is_allowed = |status: &&Status| {
                let access = reading(subject, principal, action, **status);
                self.viewer.is_allowed(&access)
            };
            match Status::ALL.iter().filter(is_allowed).count() {
                0 => Right::Never,
                count if count == Status::ALL.len() => Right::Always,
                _ => Right::ByStatus,
            }
        })
    }

    /// Returns what is known of the right to a payment without its journal.
    pub fn for_payment(&mut self, payment: &Payment) -> Right {
        self.for_executions(&payment.subject, &payment.principal, &payment.action)
    }

    /// Returns those of some payments that the caller may read.
    pub async fn readable(&mut self, mut payments: Vec<Payment>) -> Result<Vec<Payment>> {
        let mut undecided: HashMap<ExecutionId, HashSet<ExecutionId>> = HashMap::new();
        for payment in &payments {
            let id = payment.execution;
            if self.for_payment(payment) == Right::ByStatus && !self.by_execution.contains_key(&id)
            {
                undecided.entry(id.root()).or_default().insert(id);
            }
        }
        let viewer = self.viewer;
        let trees = undecided.into_values();
        let decisions: Vec<_> = trees.map(|ids| decide_tree(viewer, ids)).collect();
        let mut decisions = stream::iter(decisions).buffer_unordered(JOURNALS_AT_ONCE);
        while let Some(decided) = decisions.try_next().await? {
            self.by_execution.extend(decided);
        }

        payments.retain(|payment| match self.for_payment(payment) {
            Right::Always => true,
            Right::Never => false,
            Right::ByStatus => self.by_execution.get(&payment.execution) == Some(&true),
        });
        Ok(payments)
    }
}

/// Returns the access that reading an execution with this status would be.
pub(super) fn reading(subject: &str, principal: &str, action: &str, status: Status) -> Access {
    Execution::access_to(Operation::Select, subject, principal, action, status)
}

/// Decides on some executions of one call tree, which is loaded once.
async fn decide_tree(
    viewer: &Viewer,
    ids: HashSet<ExecutionId>,
) -> Result<Vec<(ExecutionId, bool)>> {
    let journals = &viewer.reader.storage.journals;
    let executions = journals.referenced_executions_of_tree(&ids).await?;
    let decide = |execution: &Execution| {
        let access = execution.access(Operation::Select);
        (execution.id(), viewer.is_allowed(&access))
    };
    Ok(executions.iter().map(decide).collect())
}
