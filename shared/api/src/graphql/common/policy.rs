//! Policies, which both actions and clients have, and the verdicts that they lead to.

use async_graphql::{InputObject, SimpleObject};
use remit_authority::Decision;
use serde_json::json;

use super::enums::{Effect, Operation, Verdict};
use super::json::Json;

/// A rule that allows some operations, denies them, or makes them wait for approval.
#[derive(SimpleObject)]
pub struct Policy {
    name: Option<String>,
    effect: Effect,
    actions: Vec<Operation>,
    resources: Vec<String>,
    /// CEL expressions, by label.
    assertions: Json,
    self_approval: bool,
    /// What approvers are told about why they are asked.
    description: Option<String>,
    approvers: Option<Approvers>,
    /// How long approvers have, such as `72h`. The default is 24 hours.
    expires: Option<String>,
}

/// The people who must give the approval that a policy asks for.
#[derive(SimpleObject, InputObject)]
#[graphql(input_name = "ApproversInput")]
struct Approvers {
    /// The number of different people. The default is one.
    count: Option<usize>,
    /// A CEL condition over `context.approver`, `context.auth` and `context.document`.
    when: Option<String>,
}

impl From<&remit_authority::Approvers> for Approvers {
    fn from(approvers: &remit_authority::Approvers) -> Self {
        Self {
            count: approvers.count,
            when: approvers.when.as_ref().map(|when| when.source().to_owned()),
        }
    }
}

impl From<&remit_authority::Policy> for Policy {
    fn from(policy: &remit_authority::Policy) -> Self {
        let actions = policy.actions.iter().copied().map(Operation::from);
        let resources = policy.resources.iter().map(|pattern| pattern.as_str());
        Self {
            name: policy.name.clone(),
            effect: policy.effect.into(),
            actions: actions.collect(),
            resources: resources.map(str::to_owned).collect(),
            assertions: json!(policy.assertions).into(),
            self_approval: policy.self_approval,
            description: policy.description.clone(),
            approvers: policy.approvers.as_ref().map(Approvers::from),
            expires: policy.expires.clone(),
        }
    }
}

/// A policy, with the same keys as in a definition file.
#[derive(InputObject)]
pub struct PolicyInput {
    name: Option<String>,
    effect: Effect,
    actions: Vec<Operation>,
    resources: Vec<String>,
    /// CEL expressions, by label.
    assertions: Option<Json>,
    self_approval: Option<bool>,
    /// What approvers are told about why they are asked.
    description: Option<String>,
    approvers: Option<Approvers>,
    /// How long approvers have, such as `72h`. The default is 24 hours.
    expires: Option<String>,
}

/// What the policies of one layer of the chain said about an operation.
#[derive(SimpleObject)]
pub struct LayerVerdict {
    /// A client's principal, or an action's name.
    layer: String,
    /// The version of the client or action whose policies decided.
    version: u64,
    verdict: Verdict,
    /// The deciding policy's name, or its place in the list, where `#1` is the first.
    policy: Option<String>,
    /// Why the layer is closed, or which assertion could not be evaluated.
    note: Option<String>,
}

impl From<&remit_authority::LayerVerdict> for LayerVerdict {
    fn from(verdict: &remit_authority::LayerVerdict) -> Self {
        Self {
            layer: verdict.layer.clone(),
            version: verdict.version,
            verdict: verdict.verdict.into(),
            policy: verdict.policy.clone(),
            note: verdict.note.clone(),
        }
    }
}

/// Returns the verdict of each layer in a decision, starting with the caller's.
pub fn layer_verdicts(decision: &Decision) -> Vec<LayerVerdict> {
    decision.layers.iter().map(LayerVerdict::from).collect()
}
