//! Writes a payment together with all that must change with it, and reads payments for Remit's own
//! work. What these reads return must not be handed to a caller without a check.

use remit_base::{Result, limits};
use remit_repository::{ExecutionId, Job};
use remit_store::{Commit, Failure, List, Range, Write};

use crate::{Payment, PaymentId, PaymentStatus, Payments, lists, totals};

/// A payment as it was read, with what is needed to replace it.
#[derive(Clone)]
pub struct StoredPayment {
    pub payment: Payment,
    pub replaces: Replaces,
}

/// What a write of a payment takes the place of.
#[derive(Clone, Copy)]
pub enum Replaces {
    /// The payment is not stored yet.
    Nothing,
    /// Its step has been open until now. The journal's entry fences off every other writer.
    OpenStep,
    /// It was read at this revision, with this status.
    Revision(u64, PaymentStatus),
}

impl Payment {
    /// Returns the writes that store the payment, with its change to the totals. The first of them
    /// holds the payment itself.
    pub fn writes(&self, replaces: Replaces) -> Result<Vec<Write>> {
        let key = self.id.key();
        let (mut item, was_made) = match replaces {
            Replaces::Nothing => (Write::create(key, self)?, false),
            Replaces::OpenStep => (Write::put(key, self)?, false),
            Replaces::Revision(revision, status) => {
                (Write::replace(key, revision, self)?, status.is_made())
            }
        };
        if let Some(due) = self.follow_up.due {
            item = self.job().due(item, due);
        }
        let is_listed = !self.details.is_unlisted;
        if is_listed {
            let position = lists::position(self);
            let always = [lists::all(), lists::subject(&self.subject)];
            for list in always.into_iter().chain(lists::with_status(self.status)) {
                item = item.listed(&list, &position);
            }
        }

        let is_outside = self.system() != Self::LEDGER;
        if is_outside && self.status.is_made() && self.details.provider_id.is_none() {
            item = item.listed(&lists::without_provider_id(self), &lists::position(self));
        }

        let mut writes = vec![item];
        if is_listed && was_made != self.status.is_made() {
            writes.push(totals::uncounted(self)?);
        }
        if let (Replaces::OpenStep, Some(provider_id)) = (replaces, &self.details.provider_id) {
            writes.push(provider_id.hold(self.id)?);
        }
        Ok(writes)
    }

    /// Returns the job that follows the payment.
    pub fn job(&self) -> Job {
        Job::Payment(self.id.0)
    }
}

impl Payments {
    /// Reads a payment in order to change it, or to decide who may read it.
    pub async fn stored(&self, id: PaymentId) -> Result<Option<StoredPayment>> {
        let items = self.store.read([id.key()]).await?;
        let found = items.get_with_revision::<Payment>(&id.key())?;
        Ok(found.map(|(payment, revision)| StoredPayment {
            replaces: Replaces::Revision(revision, payment.status),
            payment,
        }))
    }

    /// Reads payments in one round. The result is in the same order, without those that are absent.
    pub async fn several(&self, ids: &[PaymentId]) -> Result<Vec<Payment>> {
        let items = self.store.read(ids.iter().map(|id| id.key())).await?;
        let found = ids.iter().map(|id| items.get(&id.key()));
        found.filter_map(Result::transpose).collect()
    }

    /// Reads every payment of an execution's call tree, by frame and then by step.
    pub async fn of_tree(&self, member: ExecutionId) -> Result<Vec<Payment>> {
        let partition = PaymentId::of(member, 0).partition();
        self.store.partition(&partition).await
    }

    /// Reads the latest payments whose outcome is unknown.
    pub async fn unknown(&self, limit: usize) -> Result<Vec<Payment>> {
        self.latest_on(lists::with_status(PaymentStatus::Unknown), limit)
            .await
    }

    /// Reads the latest payments of the same operation and amount that were made, and have no
    /// provider's id.
    pub async fn without_provider_id(&self, like: &Payment, limit: usize) -> Result<Vec<Payment>> {
        self.latest_on(Some(lists::without_provider_id(like)), limit)
            .await
    }

    async fn latest_on(&self, list: Option<List>, limit: usize) -> Result<Vec<Payment>> {
        let list = Vec::from_iter(list);
        let latest_first = Range {
            descending: true,
            ..Range::default()
        };
        let positions = self.store.list(&list, &latest_first, limit).await?;
        let ids = positions
            .iter()
            .filter_map(|position| lists::id_at(position));
        self.several(&ids.collect::<Vec<_>>()).await
    }

    /// Commits writes that begin with a payment's own. Returns `false` if a rival changed something
    /// first, and nothing was written.
    pub async fn commit(&self, writes: Vec<Write>) -> Result<bool> {
        let mut writes = writes.into_iter();
        let Some(first) = writes.next() else {
            return Ok(true);
        };
        let commit = Commit::of(first).with(writes);
        match self.store.commit(&commit, limits::COMMIT_TIME).await {
            Ok(()) => Ok(true),
            Err(Failure::Condition(_)) => Ok(false),
            Err(failure) => Err(failure.into()),
        }
    }
}
