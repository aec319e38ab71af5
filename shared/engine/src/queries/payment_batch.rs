//! Reads the payments that one request asks for at the same moment in a single round. Nothing is
//! kept afterwards, so a request sees what its own mutations did.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use remit_base::Result;
use remit_payments::{Payment, PaymentId, Payments};
use tokio::sync::OnceCell;

/// The latest batch of a request.
#[derive(Default)]
pub(super) struct PaymentBatches {
    /// The batch that further reads can still join, if there is one.
    open: Mutex<Weak<Batch>>,
}

#[derive(Default)]
struct Batch {
    ids: Mutex<Vec<PaymentId>>,
    found: OnceCell<Result<HashMap<PaymentId, Payment>>>,
}

impl PaymentBatches {
    /// Reads a payment, along with any others that are being asked for.
    pub async fn read(&self, payments: &Payments, id: PaymentId) -> Result<Option<Payment>> {
        let batch = self.join(id);
        let read_all = || async {
            // The request's other fields go on until they wait too, and so join this batch.
            tokio::task::yield_now().await;
            *lock(&self.open) = Weak::new();
            let ids = lock(&batch.ids).clone();
            let read = payments.several(&ids).await?.into_iter();
            Ok(read.map(|payment| (payment.id, payment)).collect())
        };
        match batch.found.get_or_init(read_all).await {
            Ok(found) => Ok(found.get(&id).cloned()),
            Err(error) => Err(error.clone()),
        }
    }

    fn join(&self, id: PaymentId) -> Arc<Batch> {
        let mut open = lock(&self.open);
        let batch = open.upgrade().unwrap_or_default();
        lock(&batch.ids).push(id);
        *open = Arc::downgrade(&batch);
        batch
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
