//! Gives the executions of release 0.1.0 their payments, their places on this release's lists, and
//! the other spellings of their ids. It only adds items, in the background, and can be stopped and
//! taken up again at any point.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::try_join_all;
use remit_base::{Code, Error, Result, Time};
use remit_journal::Execution;
use remit_payments::{Migration, PaymentId, Replaces};

use super::void::mark_voided;
use crate::storage::Storage;

const POSITIONS_PER_ROUND: usize = 50;
/// By this long after the first pass, no function of the old release is still running.
const SECOND_PASS_DELAY: Duration = Duration::from_secs(15 * 60);

/// Whether this process knows that there is nothing to migrate. That never changes back.
#[derive(Default)]
pub(crate) struct MigrationState {
    is_over: AtomicBool,
}

impl Storage {
    /// Fails until every earlier execution has its payments. A total would be too low until then.
    pub(crate) async fn require_all_payments(&self) -> Result<()> {
        if self.has_all_payments().await? {
            return Ok(());
        }
        let message =
            "the payments of executions from before the upgrade are still being worked out";
        Err(Error::new(Code::Unavailable, message).hint("Try again in a few minutes."))
    }

    /// Returns whether every earlier execution has its payments.
    pub(crate) async fn has_all_payments(&self) -> Result<bool> {
        let unfinished = self.unfinished_migration().await?;
        Ok(unfinished.is_none_or(|migration| migration.first_pass_ended.is_some()))
    }

    /// Returns the migration if a worker has something to do for it now.
    pub(crate) async fn due_migration(&self) -> Result<Option<Migration>> {
        let is_due = |migration: &Migration| {
            migration
                .first_pass_ended
                .is_none_or(|ended| ended + SECOND_PASS_DELAY <= self.clock.now())
        };
        Ok(self.unfinished_migration().await?.filter(is_due))
    }

    async fn unfinished_migration(&self) -> Result<Option<Migration>> {
        if self.migration.is_over.load(Ordering::Relaxed) {
            return Ok(None);
        }
        let unfinished = match self.payments.migration().await? {
            Some(migration) => Some(migration).filter(|migration| !migration.is_done),
            // Executions of release 0.1.0 are the oldest in a table, so the first few tell.
            None => {
                let (released, _) = self.journals.released_executions(None, 3).await?;
                (!released.is_empty()).then(Migration::default)
            }
        };
        self.migration
            .is_over
            .store(unfinished.is_none(), Ordering::Relaxed);
        Ok(unfinished)
    }

    /// Goes on with the pass that is due, until it has ended or `stop_at` has come.
    pub(crate) async fn migrate_payments(&self, stop_at: Option<Time>) -> Result<()> {
        while stop_at.is_none_or(|time| self.clock.now() < time)
            && let Some(mut migration) = self.due_migration().await?
        {
            let reading = self
                .journals
                .released_executions(migration.reached.take(), POSITIONS_PER_ROUND);
            let (trees, next) = reading.await?;
            try_join_all(trees.iter().map(|executions| self.migrate_tree(executions))).await?;
            match (next, migration.first_pass_ended) {
                (Some(next), _) => migration.reached = Some(next),
                (None, None) => migration.first_pass_ended = Some(self.clock.now()),
                (None, Some(_)) => migration.is_done = true,
            }
            if !self.payments.save_migration(&mut migration).await? {
                break;
            }
        }
        Ok(())
    }

    async fn migrate_tree(&self, executions: &[Execution]) -> Result<()> {
        for execution in executions {
            self.journals.list_released(execution).await?;
            let writes = execution
                .numbered_steps()
                .filter(|(_, step)| step.can_be_payment());
            for number in writes.map(|(number, _)| number).collect::<Vec<_>>() {
                self.migrate_step(execution, number).await?;
                // This fails if a rival has got there first. The second pass then tries again.
                let claim = self.claim_of_spellings(execution, number).await?;
                self.payments.commit(Vec::from_iter(claim)).await?;
            }
        }
        Ok(())
    }

    /// A commit that fails here has lost to a journal or a void, which writes the whole payment.
    async fn migrate_step(&self, execution: &Execution, number: usize) -> Result<()> {
        let stored = self
            .payments
            .stored(PaymentId::of(execution.id(), number))
            .await?;
        let changes_before = stored
            .as_ref()
            .map_or(0, |stored| stored.payment.history.len());
        let replaces = stored
            .as_ref()
            .map_or(Replaces::Nothing, |stored| stored.replaces);
        // The old release may have moved an open step on, or voided a posting, since the first pass.
        let payment = match stored {
            Some(stored) if !stored.payment.is_open => Some(stored.payment),
            _ => self.released_payment(execution, number).await?,
        };
        let Some(mut payment) = payment else {
            return Ok(());
        };
        if let Some(id) = payment
            .details
            .transaction_id
            .as_ref()
            .filter(|_| payment.status.is_made())
            && let Some(reversal) = self.ledger.reversal_of(id).await?
        {
            mark_voided(&mut payment, reversal.execution_id, reversal.posted);
        }
        if payment.history.len() > changes_before {
            self.payments.commit(payment.writes(replaces)?).await?;
        }
        Ok(())
    }
}
