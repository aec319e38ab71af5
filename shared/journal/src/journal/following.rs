//! Has workers follow the payments that a call tree has made, or was given the results of.

use remit_base::Result;
use remit_payments::PaymentId;
use remit_repository::Job;

use super::Journal;
use crate::{Frame, StepPosition};

impl Journal {
    /// Returns the jobs that follow the payments which have been committed. Once the tree has ended,
    /// those of earlier invocations are among them, since their outcomes can now be announced.
    pub fn payment_jobs(&self) -> Vec<Job> {
        let positions: Vec<&StepPosition> = if self.status().is_final() {
            self.tree.requested.iter().collect()
        } else {
            self.changed_payments.iter().collect()
        };
        positions
            .into_iter()
            .filter_map(|position| self.payment_job(*position))
            .collect()
    }

    /// Returns the job that follows a step's payment, if it needs one.
    pub fn payment_job(&self, position: StepPosition) -> Option<Job> {
        let step = self.step_at(position)?;
        let (frame, number) = position;
        let own = step
            .needs_following()
            .then_some((self.root().with_frame(frame), number));
        // A failure is not announced while a rerun that was given the payment's result is unfinished.
        let is_followed = step
            .payment
            .as_ref()
            .is_some_and(|details| details.expects_webhooks);
        let (execution, number) = own.or(step.precedent.filter(|_| is_followed))?;
        Some(Job::Payment(PaymentId::of(execution, number).0))
    }

    /// Buffers that a frame was given the result of a payment which another execution has made.
    pub fn note_repeat_of(&mut self, payment: PaymentId, frame: Frame) -> Result<()> {
        if !self.header().preview {
            self.buffered
                .writes
                .push(payment.note_repeater(self.root().with_frame(frame))?);
        }
        Ok(())
    }
}
