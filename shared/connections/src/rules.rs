//! A connection's own policies and budgets, which hold on every route to it.

use remit_authority::{Layer, check_budgets, check_policies, resource};
use remit_base::Result;

use crate::Connection;

impl Connection {
    /// Returns the layer that joins the chain of each request to this version of the connection.
    pub fn layer(&self, version: u64) -> Layer {
        Layer {
            name: format!("{}.{}", resource::EXTERNAL, self.name),
            principal: format!("arn:remit:::connection/{}", self.name),
            version,
            policies: self.policies.clone(),
            budgets: self.budgets.clone(),
            only_restricts: true,
            ..Layer::default()
        }
    }

    /// Returns whether the connection has any policy or budget.
    pub fn has_rules(&self) -> bool {
        !self.policies.is_empty() || !self.budgets.is_empty()
    }

    pub(crate) fn check_rules(&self) -> Result<()> {
        check_policies(&self.policies)?;
        check_budgets(&self.budgets)
    }
}
