//! The executions that asked for a payment again, and were given its result through `uniqueBy`. One
//! of them may make the posting that goes with the payment, so a failure has to find them.

use remit_base::Result;
use remit_repository::ExecutionId;
use remit_store::{Key, Write};

use crate::{PaymentId, Payments};

fn partition(payment: PaymentId) -> String {
    format!("payment#repeaters#{payment}")
}

impl PaymentId {
    /// Returns the write that notes an execution as having been given the payment's result.
    pub fn note_repeater(self, execution: ExecutionId) -> Result<Write> {
        Write::put(Key::new(partition(self), execution.to_string()), &execution)
    }
}

impl Payments {
    /// Returns the executions that were given a payment's result.
    pub async fn repeaters(&self, payment: PaymentId) -> Result<Vec<ExecutionId>> {
        self.store.partition(&partition(payment)).await
    }
}
