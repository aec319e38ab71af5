//! Reading and listing payments.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use remit_authority::{Operation, resource};
use remit_base::{Error, Result, limits};
use remit_journal::{Execution, ExecutionId, ReviewStatus, Status, Step};
use remit_payments::{Lookup, Payment, PaymentFilter, PaymentId, PaymentStatus, lists};
use remit_repository::{Page, PageRequest};
use uuid::Uuid;

use super::SortOrder;
use super::payment_rights::{PaymentRights, Right, reading};
use super::viewer::Viewer;

/// The most payments that one request examines. Its cursor then says where to continue.
const PAYMENTS_PER_PAGE: usize = 5 * limits::PAGE_NODES;
/// A search that has not filled its page with its first round goes on in rounds of this size.
const PAYMENTS_PER_ROUND: usize = 250;
/// A reference with more executions than this is looked for on the lists of payments instead.
const EXECUTIONS_PER_REFERENCE: usize = 2000;
/// The same goes for one whose call trees hold more payments than this.
const PAYMENTS_PER_REFERENCE: usize = 20_000;
const TREES_AT_ONCE: usize = 32;

impl Viewer {
    /// Finds a payment. That includes an outside write with no amount, which is on no list.
    pub async fn payment(&self, id: PaymentId) -> Result<Option<Payment>> {
        self.require_payments().await?;
        let storage = &self.reader.storage;
        let Some(payment) = self.payment_batches.read(&storage.payments, id).await? else {
            return Ok(None);
        };
        if PaymentRights::of(self).for_payment(&payment) == Right::ByStatus {
            return Ok(self.execution(payment.execution).await?.map(|_| payment));
        }
        let (subject, principal) = (&payment.subject, &payment.principal);
        self.require(&reading(
            subject,
            principal,
            &payment.action,
            Status::Running,
        ))?;
        Ok(Some(payment))
    }

    /// Finds the payment of one step of an execution that the caller has already read.
    pub async fn payment_of_step(
        &self,
        execution: &Execution,
        step: usize,
    ) -> Result<Option<Payment>> {
        if execution.header().preview || !execution.step(step).is_some_and(Step::can_be_payment) {
            return Ok(None);
        }
        let id = PaymentId::of(execution.id(), step);
        let payments = &self.reader.storage.payments;
        let found = self.payment_batches.read(payments, id).await?;
        Ok(found.filter(|payment| !payment.details.is_unlisted))
    }

    /// Lists the payments that match a filter and that the caller may read, by their time.
    pub async fn payments(
        &self,
        filter: &PaymentFilter,
        order: SortOrder,
        request: &PageRequest,
    ) -> Result<Page<Payment>> {
        self.require_payments().await?;
        let _turn = self.searches.acquire().await.map_err(Error::internal)?;
        let payments = &self.reader.storage.payments;
        let mut search =
            payments.search(filter, request.after.as_deref(), order.is_descending())?;
        let mut rights = PaymentRights::of(self);

        let reference = filter.reference.as_ref().or(filter.reference_key.as_ref());
        let by_tree = match (filter.execution, reference) {
            (Some(id), _) => Some(self.payments_within(id).await?),
            (None, Some(value)) => self.payments_of_trees_with_reference(value).await?,
            (None, None) => None,
        };
        if let Some(candidates) = by_tree {
            let readable = rights.readable(search.arrange(candidates)).await?;
            return Ok(request.take(readable.into_iter().map(with_cursor)));
        }

        let mut nodes = Vec::new();
        let mut round = request.first + 1;
        let mut examined = 0;
        loop {
            let stretch = search.next(round).await?;
            let readable = rights.readable(stretch.payments).await?;
            nodes.extend(readable.into_iter().map(with_cursor));
            examined += round;
            round = PAYMENTS_PER_ROUND;
            if nodes.len() > request.first || stretch.end.is_none() {
                return Ok(request.take(nodes));
            }
            if examined >= PAYMENTS_PER_PAGE {
                return Ok(Page {
                    nodes,
                    has_next: true,
                    end: stretch.end,
                });
            }
        }
    }

    /// Lists the lookups of a payment that the caller has already read, oldest first.
    pub async fn lookups_of(&self, payment: &Payment) -> Result<Vec<Lookup>> {
        if payment.system() == Payment::LEDGER {
            return Ok(Vec::new());
        }
        self.reader.storage.payments.lookups(payment.id).await
    }

    /// Returns the id of the reconciliation that waits for a person, for a payment in doubt that the
    /// caller has already read.
    pub async fn reconciliation_of(&self, payment: &Payment) -> Result<Option<Uuid>> {
        if payment.status != PaymentStatus::Unknown {
            return Ok(None);
        }
        let review = if payment.is_open {
            let journals = &self.reader.storage.journals;
            let execution = journals.referenced_execution(payment.execution).await?;
            execution.and_then(|execution| execution.step(payment.step)?.reconciliation.clone())
        } else {
            payment.follow_up.review.clone()
        };
        let pending = review.filter(|review| review.status == ReviewStatus::Pending);
        Ok(pending.map(|review| review.id))
    }

    /// Whether payments can be read now. That takes a right, and the upgrade's migration must have
    /// worked them out. A page that is about something else goes on without them.
    pub async fn can_read_payments(&self) -> Result<bool> {
        let has_right = self
            .require_any(Operation::Select, resource::EXECUTION)
            .is_ok();
        Ok(has_right && self.reader.storage.has_all_payments().await?)
    }

    /// Refuses a caller who may read no payment, and any caller while payments are missing.
    pub(super) async fn require_payments(&self) -> Result<()> {
        self.require_any(Operation::Select, resource::EXECUTION)?;
        self.reader.storage.require_all_payments().await
    }

    /// Reads the payments of an execution and of its nested calls.
    async fn payments_within(&self, id: ExecutionId) -> Result<Vec<Payment>> {
        let storage = &self.reader.storage;
        let mut payments = storage.payments.of_tree(id).await?;
        payments.retain(|payment| payment.execution.root() == id.root());
        if id == id.root() {
            return Ok(payments);
        }
        // Only the journal knows which of a tree's executions are beneath a nested one.
        let payers: HashSet<_> = payments.iter().map(|payment| payment.execution).collect();
        let payers = storage.journals.referenced_executions_of_tree(&payers);
        let within: HashSet<_> = (payers.await?.iter())
            .filter(|payer| payer.with_callers().any(|caller| caller.id() == id))
            .map(Execution::id)
            .collect();
        payments.retain(|payment| within.contains(&payment.execution));
        Ok(payments)
    }

    /// Reads the payments of every call tree that has a reference, unless there is too much to read.
    /// A payment can be made long after its execution began, so every call tree has to be read before
    /// their order is known.
    pub(super) async fn payments_of_trees_with_reference(
        &self,
        value: &str,
    ) -> Result<Option<Vec<Payment>>> {
        let storage = &self.reader.storage;
        let journals = &storage.journals;
        let listing = journals.all_roots_with_reference(value, EXECUTIONS_PER_REFERENCE);
        let Some(roots) = listing.await? else {
            return Ok(None);
        };
        let roots = roots.into_iter();
        let reads: Vec<_> = roots.map(|root| storage.payments.of_tree(root)).collect();
        let mut reads = stream::iter(reads).buffer_unordered(TREES_AT_ONCE);
        let mut payments = Vec::new();
        while let Some(of_tree) = reads.try_next().await? {
            payments.extend(of_tree);
            if payments.len() > PAYMENTS_PER_REFERENCE {
                return Ok(None);
            }
        }
        Ok(Some(payments))
    }
}

fn with_cursor(payment: Payment) -> (String, Payment) {
    (lists::position(&payment), payment)
}
