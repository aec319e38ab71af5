//! Reading proposals, and finding the tool that one would start.

use std::sync::Arc;

use remit_authority::{Basis, Operation, resource};
use remit_base::text::quote;
use remit_base::{Code, Error, Result};
use remit_connections::OperationRequest;
use remit_context::{Proposal, ProposalStatus};
use remit_definitions::action::{self, Action, Kind};
use remit_payments::PaymentDetails;
use remit_repository::{Page, PageRequest, Version};
use serde_json::Value;
use uuid::Uuid;

use super::viewer::Viewer;
use crate::checks::require_callable;

impl Viewer {
    /// Finds a proposal.
    pub async fn proposal(&self, id: Uuid) -> Result<Option<Proposal>> {
        self.require_any(Operation::Select, resource::PROPOSAL)?;
        match self.reader.storage.context.proposal(id).await? {
            Some(sealed) => self.open(sealed).map(Some),
            None => Ok(None),
        }
    }

    /// Lists the proposals that the caller may read.
    pub async fn proposals(
        &self,
        status: Option<ProposalStatus>,
        request: &PageRequest,
    ) -> Result<Page<Proposal>> {
        self.require_any(Operation::Select, resource::PROPOSAL)?;
        self.reader
            .storage
            .context
            .proposals(&self.chain, status, request)
            .await
    }

    /// Returns the payment that a proposal would make, if its tool is one operation of a connection.
    /// Only a preview can tell what a script would pay.
    pub async fn proposed_payment(&self, proposal: &Proposal) -> Result<Option<PaymentDetails>> {
        let registry = &self.reader.storage.registry;
        let tool = registry
            .definition_to_use::<Action>(&proposal.action.name)
            .await?;
        let operation = tool.as_ref().and_then(|tool| tool.definition.operation());
        let Some((connection, operation)) = operation.and_then(|name| name.split_once('.')) else {
            return Ok(None);
        };
        let Some(connection) = registry.definition_to_use(connection).await? else {
            return Ok(None);
        };
        let input = Value::from(proposal.action.parameters.clone());
        let request = OperationRequest::new(connection, operation, &input).ok();
        Ok(request.and_then(|request| request.payment()))
    }

    /// Returns the tool or agent that a proposal names, provided that the caller could start it
    /// with the proposal's parameters.
    pub async fn proposed_tool(&self, proposal: &Proposal) -> Result<Arc<Version<Action>>> {
        let name = &proposal.action.name;
        let input = Value::from(proposal.action.parameters.clone());
        let call = action::invocation(name, Some(&input));
        let chain = self.chain.clone().distrusted();
        chain
            .decide(&call, Basis::Policy, self.now())
            .authorization
            .check_not_denied()?;

        let registry = &self.reader.storage.registry;
        let tool = match registry.definition_to_use::<Action>(name).await? {
            Some(tool) if matches!(tool.definition.kind(), Kind::Tool | Kind::Agent) => tool,
            _ => {
                let name = quote(name);
                let message = format!("there is no tool {name}, so there is nothing to start");
                return Err(Error::new(Code::NotFound, message));
            }
        };
        require_callable(&tool)?;
        tool.definition.check_input(&input)?;
        Ok(tool)
    }
}
