//! Work whose credential lapses while it waits for a person goes on as that person's too. Their
//! layer then joins its chain.

use remit_authority::{Access, Basis, Operation, resource};
use remit_base::Result;
use remit_connections::OperationRequest;
use remit_identity::Credential;
use remit_journal::{Journal, Step};
use remit_repository::PreviewedCharges;

use crate::Engine;

impl Engine {
    /// Fails if an adopter's own layer would refuse the step that waits. The work can then go on
    /// waiting for someone else, where it would otherwise fail.
    pub(crate) async fn check_adopter(
        &self,
        journal: &Journal,
        step: &Step,
        adopter: &Credential,
    ) -> Result<()> {
        let storage = self.storage();
        let origin = journal.header().origin;
        let authority = storage
            .authorities
            .for_request(adopter, origin, &[], Vec::new())
            .await?;
        let chain = authority.chain(&[]);
        let document = journal.load(&step.document).await?;
        let mut access = Access::new(step.operation, &step.resource, document);
        let is_nested_call = step.operation == Operation::Invoke && step.request_digest.is_some();
        let basis = if is_nested_call {
            Basis::Listed
        } else {
            Basis::Policy
        };

        let now = self.now();
        let ruling = chain.decide(&access, basis, now);
        ruling.authorization.check_not_denied()?;
        // A write that was sent has been charged already.
        if step.dispatch.is_some() {
            return Ok(());
        }
        // The record does not say in which unit a `limitFrom` is read.
        if let Some((name, operation)) = resource::operation_in(&step.resource)
            && let Some(connection) = storage.registry.definition_to_use(name).await?
            && let Ok(request) =
                OperationRequest::new(connection, operation, &access.document["input"])
        {
            access.amount_unit = request.access().amount_unit;
        }
        let charges = storage
            .budgets
            .prepare(chain.charges(&access, now)?, now)
            .await?;
        let previewed = PreviewedCharges::default();
        let refusal = storage.budgets.would_refuse(&charges, &previewed).await?;
        refusal.map_or(Ok(()), Err)
    }
}
