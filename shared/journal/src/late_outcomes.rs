//! A journal says that a write was made, and its payment may have failed since. Repeats and reruns
//! go by the payment.

use std::collections::{HashMap, HashSet};

use futures::future::try_join_all;
use remit_base::{Code, Error, Result, Time};
use remit_payments::{Payment, PaymentId, PaymentStatus};
use serde::de::IgnoredAny;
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
    /// Later answers disagree, or it has failed and triggers have yet to deal with that.
    InDoubt,
}

/// The payments of some call trees, as they are now.
pub(crate) struct LateOutcomes {
    payments: HashMap<StepReference, Payment>,
    /// When the first of them came back. A void from before that is someone's decision, which no
    /// rerun may undo.
    first_failure: Option<Time>,
    /// The payments that have come back, and whose postings a trigger may be about to void.
    being_reversed: HashSet<PaymentId>,
}

impl Journals {
    /// Reads the payments of those trees that have sent a write to an outside system.
    pub(crate) async fn late_outcomes<'a>(
        &self,
        trees: impl IntoIterator<Item = &'a Tree>,
    ) -> Result<LateOutcomes> {
        // A rerun that was only given a payout may still have made its posting.
        let was_sent = |step: &Step| step.dispatch.is_some() || step.precedent.is_some();
        let roots: Vec<ExecutionId> = trees
            .into_iter()
            .filter(|tree| tree.nodes.iter().any(|node| node.steps().any(was_sent)))
            .map(|tree| tree.root)
            .collect();
        let read = try_join_all(roots.into_iter().map(|root| self.payments.of_tree(root))).await?;
        let payments: Vec<Payment> = read.into_iter().flatten().collect();

        let is_standing_posting = |payment: &Payment| {
            payment.details.transaction_id.is_some() && payment.status.is_made()
        };
        let mut being_reversed = HashSet::new();
        if payments.iter().any(is_standing_posting) {
            for payment in payments.iter().filter(|payment| {
                payment.status == PaymentStatus::Failed && payment.came_back_at().is_some()
            }) {
                if self.has_unfinished_triggers(payment).await? {
                    being_reversed.insert(payment.id);
                }
            }
        }
        let by_step = |payment: Payment| ((payment.execution, payment.step), payment);
        Ok(LateOutcomes {
            first_failure: payments.iter().filter_map(Payment::came_back_at).min(),
            payments: payments.into_iter().map(by_step).collect(),
            being_reversed,
        })
    }

    async fn has_unfinished_triggers(&self, payment: &Payment) -> Result<bool> {
        if payment.unannounced_outcome().is_some() {
            return Ok(true);
        }
        let Some(announcement) = &payment.follow_up.announcement else {
            return Ok(false);
        };
        // The event is read first, since it is deleted only after its runs have been started.
        if self
            .store
            .get::<IgnoredAny>(&announcement.event)
            .await?
            .is_some()
        {
            return Ok(true);
        }
        let runs = announcement
            .runs
            .iter()
            .map(|id| self.referenced_execution(*id));
        Ok(try_join_all(runs)
            .await?
            .into_iter()
            .flatten()
            .any(|run| !run.status().is_final()))
    }

    /// Returns the fate that matters most among the steps of an execution and its nested calls.
    pub(crate) async fn fate_of(&self, execution: &Execution) -> Result<Fate> {
        let mut outcomes = self.late_outcomes([&*execution.tree]).await?;
        // A posting that is about to be reversed still stands, which is enough to refuse a repeat.
        outcomes.being_reversed.clear();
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
        let is_voided_since_a_failure = |payment: &Payment| {
            let voided = payment.history.last().map(|change| change.at);
            self.first_failure.is_some() && voided >= self.first_failure
        };
        match closed.map(|payment| payment.status) {
            _ if closed.is_some_and(|payment| self.being_reversed.contains(&payment.id)) => {
                Fate::InDoubt
            }
            Some(PaymentStatus::Unknown) => Fate::InDoubt,
            Some(status) if status.is_made() => Fate::Made,
            _ if !was_made => Fate::NeverMade,
            Some(PaymentStatus::Failed) => Fate::Undone,
            Some(PaymentStatus::Voided) if closed.is_some_and(is_voided_since_a_failure) => {
                Fate::Undone
            }
            _ => Fate::Made,
        }
    }

    /// Returns the result that a later answer has put in the place of a step's own.
    pub fn result(&self, reference: StepReference) -> Option<Value> {
        self.payments.get(&reference)?.follow_up.result.clone()
    }

    /// Fails while any of the payments is in doubt.
    pub fn check_certain(&self) -> Result<()> {
        if let Some(id) = self.being_reversed.iter().min() {
            let message = format!(
                "payment {id} has failed, and the triggers that may reverse its posting have not ended"
            );
            return Err(Error::new(Code::Unsettled, message)
                .hint("Try again when they have. One may be waiting for approval."));
        }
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
