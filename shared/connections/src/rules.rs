//! A connection's own policies and budgets, which hold on every route to it.

use remit_authority::guard::check_connection_rules;
use remit_authority::{Effect, Layer, Operation, check_budgets, check_policies, resource};
use remit_base::Result;

use crate::Connection;

impl Connection {
    /// Returns the layer that joins the chain of each request to this version of the connection.
    pub fn layer(&self, version: u64) -> Layer {
        Layer {
            name: Self::layer_name(&self.name),
            principal: self.principal(),
            version,
            policies: self.policies.clone(),
            budgets: self.budgets.clone(),
            only_restricts: true,
            ..Layer::default()
        }
    }

    /// Returns the name by which decisions and approvals cite the layer of a connection.
    pub fn layer_name(connection: &str) -> String {
        format!("{}.{connection}", resource::EXTERNAL)
    }

    /// Returns the principal under which the connection's budgets are counted.
    pub fn principal(&self) -> String {
        format!("arn:remit:::connection/{}", self.name)
    }

    /// Returns the resource of each operation.
    pub fn resources(&self) -> Vec<String> {
        let names = self.operations.names().into_iter();
        names
            .map(|operation| resource::external(&self.name, operation))
            .collect()
    }

    /// Returns whether one of the connection's policies can make a read wait for approval.
    pub fn may_hold_reads(&self) -> bool {
        self.policies.iter().any(|policy| {
            policy.effect == Effect::RequireApproval && policy.actions.contains(&Operation::Select)
        })
    }

    /// Returns whether the connection has any policy or budget.
    pub fn has_rules(&self) -> bool {
        !self.policies.is_empty() || !self.budgets.is_empty()
    }

    pub(crate) fn check_rules(&self) -> Result<()> {
        check_policies(&self.policies)?;
        check_budgets(&self.budgets)?;
        check_connection_rules(&self.name, &self.policies, &self.budgets)
    }
}
