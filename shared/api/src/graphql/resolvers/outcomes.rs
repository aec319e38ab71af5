//! The mutations by which a person finds out, or says, what became of a payment.

use async_graphql::{Context, Object, SimpleObject};
use remit_base::Result;
use remit_engine::ReviewDecision;
use remit_payments::{Payment, PaymentId};
use uuid::Uuid;

use crate::graphql::common::enums::PaymentStatus;
use crate::graphql::common::json::Json;
use crate::graphql::common::state::{caller, engine};

/// The fields of `Mutation` that follow a payment.
#[derive(Default)]
pub struct OutcomeMutations;

#[Object]
impl OutcomeMutations {
    /// Makes a payment's `lookup` now, and applies what it proves. It needs the right to reconcile
    /// the payment.
    async fn look_up_payment(&self, ctx: &Context<'_>, id: Uuid) -> Result<Option<PaymentOutcome>> {
        let (payment, lookup) = engine(ctx)
            .look_up_payment(caller(ctx), PaymentId(id))
            .await?;
        Ok(Some(PaymentOutcome {
            conclusion: Some(lookup.conclusion),
            ..payment.into()
        }))
    }

    /// Records that a payment has failed, or else that the provider's record of it is `result`. It
    /// is for a payment that waits for nobody, and needs the right to reconcile the payment.
    async fn correct_payment(
        &self,
        ctx: &Context<'_>,
        id: Uuid,
        failed: bool,
        result: Option<Json>,
        note: String,
    ) -> Result<Option<PaymentOutcome>> {
        let result = result.map(|result| result.value);
        let decision = if failed {
            ReviewDecision::not_applied(result)?
        } else {
            ReviewDecision::applied(result)?
        };
        let correcting = engine(ctx).correct_payment(caller(ctx), PaymentId(id), decision, &note);
        Ok(Some(correcting.await?.into()))
    }
}

/// How a payment stands. It leaves out the rest, because the right to reconcile a payment does not
/// include the right to read it.
#[derive(SimpleObject)]
struct PaymentOutcome {
    payment_id: Uuid,
    status: PaymentStatus,
    /// What the lookup proved, or why it proved nothing.
    conclusion: Option<String>,
}

impl From<Payment> for PaymentOutcome {
    fn from(payment: Payment) -> Self {
        Self {
            payment_id: payment.id.0,
            status: payment.status.into(),
            conclusion: None,
        }
    }
}
