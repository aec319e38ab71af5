//! A journal says that a write was made, and its payment may have failed since. Repeats and reruns
//! go by the payment.

use std::collections::HashMap;

use futures::future::try_join_all;
use remit_base::{Code, Error, Result};
use remit_payments::{Payment, PaymentStatus};
use serde_json::Value;

use crate::tree::Tree;
use crate::{Execution, ExecutionId, Journals, Outcome, Step, StepReference};

/// How a write or a start stands now. The one that matters most to a repeat is the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fate {
    NeverMade,
    /// It was made and has failed since, or it is a posting that was voided along with such a one.
    Undone,
    Made,
    /// Later answers disagree, and a lookup or a person has yet to say which is right.
    InDoubt,
}

/// The payments of some call trees, as they are now.
pub(crate) struct LateOutcomes {
    payments: HashMap<StepReference, Payment>,
    /// Whether one that was made has failed. A void for any other reason is someone's decision,
    /// which no rerun may undo.
    has_failure: bool,
}

impl Journals {
    /// Reads the payments of those trees that have sent one.
    pub(crate) async fn late_outcomes<'a>(
        &self,
        trees: impl IntoIterator<Item = &'a Tree>,
    ) -> Result<LateOutcomes> {
        let was_sent = |step: &Step| step.payment.is_some() && step.dispatch.is_some();
        let roots: Vec<ExecutionId> = trees
            .into_iter()
            .filter(|tree| tree.nodes.iter().any(|node| node.steps().any(was_sent)))
            .map(|tree| tree.root)
            .collect();
        let read = try_join_all(roots.into_iter().map(|root| self.payments.of_tree(root))).await?;
        let payments = read.into_iter().flatten();
        let payments: HashMap<_, _> = payments
            .map(|payment| ((payment.execution, payment.step), payment))
            .collect();
        Ok(LateOutcomes {
            has_failure: payments.values().any(Payment::has_come_back),
            payments,
        })
    }

    /// Returns the fate that matters most among the steps of an execution and its nested calls.
    pub(crate) async fn fate_of(&self, execution: &Execution) -> Result<Fate> {
        let outcomes = self.late_outcomes([&*execution.tree]).await?;
        let steps = execution.steps_within().into_iter();
        let effects = steps.filter(|(_, step)| step.took_effect() || step.dispatch.is_some());
        let fates = effects.map(|(reference, step)| outcomes.fate(reference, step));
        let mut fate = fates.max().unwrap_or(Fate::NeverMade);
        // A rerun's work is undone only if the writes that it took from earlier runs are too.
        for (_, step) in execution.steps_within() {
            if let (Fate::Undone, Some(precedent)) = (fate, step.precedent) {
                fate = fate.max(self.fate_of_precedent(step, precedent).await?);
            }
        }
        Ok(fate)
    }

    /// Returns the fate of what a step of a rerun was given. Only a write can have been undone.
    async fn fate_of_precedent(&self, step: &Step, precedent: StepReference) -> Result<Fate> {
        let (id, number) = precedent;
        let earlier = self.marked_execution(id).await?;
        let outcomes = self.late_outcomes([&*earlier.tree]).await?;
        Ok(match (&step.outcome, earlier.step(number)) {
            (Outcome::WroteBefore(_), Some(write)) => outcomes.fate(precedent, write),
            _ => Fate::Made,
        })
    }
}

impl LateOutcomes {
    pub fn fate(&self, reference: StepReference, step: &Step) -> Fate {
        let was_made = matches!(step.outcome, Outcome::Wrote(_) | Outcome::Started(_));
        let closed = self
            .payments
            .get(&reference)
            .filter(|payment| !payment.is_open);
        match closed.map(|payment| payment.status) {
            Some(PaymentStatus::Unknown) => Fate::InDoubt,
            Some(status) if status.is_made() => Fate::Made,
            _ if !was_made => Fate::NeverMade,
            Some(PaymentStatus::Failed) => Fate::Undone,
            Some(PaymentStatus::Voided) if self.has_failure => Fate::Undone,
            _ => Fate::Made,
        }
    }

    /// Returns the result that a later answer has put in the place of a step's own.
    pub fn result(&self, reference: StepReference) -> Option<Value> {
        self.payments.get(&reference)?.follow_up.result.clone()
    }

    /// Fails while any of the payments is in doubt.
    pub fn check_certain(&self) -> Result<()> {
        let mut payments = self.payments.values();
        match payments.find(|payment| !payment.is_open && payment.status == PaymentStatus::Unknown)
        {
            None => Ok(()),
            Some(payment) => {
                let message = format!(
                    "the provider's answers about payment {} disagree",
                    payment.id
                );
                Err(Error::new(Code::Unsettled, message).hint("Reconcile it first."))
            }
        }
    }
}
