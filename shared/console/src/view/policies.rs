//! Displays the policies of an action or a client as the rows of a table.

use remit_authority::{Effect, Operation, Policy};

/// One policy, ready for display.
pub struct PolicyRow {
    pub name: String,
    pub effect: Effect,
    /// Whether the requester may approve their own request.
    pub self_approval: bool,
    /// How many people must approve, if it takes more than one.
    pub approver_count: Option<usize>,
    /// The source of the condition that approvers must satisfy.
    pub approver_condition: Option<String>,
    /// The operations that it covers, as one phrase.
    pub operations: String,
    /// The patterns of the resources that it covers.
    pub resources: Vec<String>,
    /// The source of each assertion.
    pub conditions: Vec<String>,
}

impl PolicyRow {
    /// Returns a row for each policy, in order.
    pub fn list(policies: &[Policy]) -> Vec<Self> {
        policies
            .iter()
            .enumerate()
            .map(|(index, policy)| Self::new(index, policy))
            .collect()
    }

    fn new(index: usize, policy: &Policy) -> Self {
        let terms = policy.approval_terms();
        Self {
            approver_count: Some(terms.count).filter(|count| *count > 1),
            approver_condition: terms.when.map(|when| when.source().to_owned()),
            name: policy.label(index),
            effect: policy.effect,
            self_approval: policy.self_approval,
            operations: describe_operations(policy),
            resources: policy
                .resources
                .iter()
                .map(|pattern| pattern.as_str().to_owned())
                .collect(),
            conditions: policy
                .assertions
                .values()
                .map(|assertion| assertion.source().to_owned())
                .collect(),
        }
    }
}

fn describe_operations(policy: &Policy) -> String {
    if policy.actions == Operation::ALL {
        return "Every one".to_owned();
    }
    let names: Vec<&str> = policy
        .actions
        .iter()
        .map(|operation| operation.as_str())
        .collect();
    names.join(", ")
}
