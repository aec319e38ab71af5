//! What the chain decided, layer by layer, and how a refusal is worded.

use remit_base::text::quote;
use remit_base::{Code, Error, keyword_enum};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Access, ApprovalRule, ApprovalTerms};

keyword_enum! {
    /// What one layer says about an access.
    pub enum Verdict {
        /// An ALLOW applies or the layer is a connection's, and nothing restricts the access.
        Allowed = "ALLOWED",
        /// No ALLOW was needed, because the caller lists the callee.
        Listed = "LISTED",
        /// The layer allows the access once a person has approved it. Such a verdict is called a
        /// flag.
        NeedsApproval = "NEEDS_APPROVAL",
        /// No ALLOW applies.
        NoAllow = "NO_ALLOW",
        /// A DENY applies.
        Denied = "DENIED",
        /// The client is revoked, or the action is disabled or deleted.
        Closed = "CLOSED",
    }
}

impl Verdict {
    /// Returns whether the verdict refuses the access, so that no approval could allow it.
    pub fn refuses(self) -> bool {
        matches!(self, Self::NoAllow | Self::Denied | Self::Closed)
    }
}

/// One layer's part in a decision, as the journal stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LayerVerdict {
    /// The layer's name: a client's principal, an action's name, or `external.<connection>`.
    pub layer: String,
    /// The version of the layer's definition, or 0 if it has none.
    pub version: u64,
    pub verdict: Verdict,
    /// The label of the policy that led to the verdict, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// Why the layer is closed, or else which assertion could not be evaluated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Whether the requester may give the approval that this layer asks for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub self_approval: bool,
    /// What the policy asks of that approval.
    #[serde(default, skip_serializing_if = "ApprovalTerms::is_default")]
    pub terms: ApprovalTerms,
}

/// The record of a decision: the verdict of each layer, in the order of the chain. A layer appears
/// once for each of its policies that asks for approval.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub layers: Vec<LayerVerdict>,
    /// Whether the access is destructive and of untrusted origin. If so, it needs approval even
    /// when every layer allows it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub destructive: bool,
    /// The execution that made another write in this one's place, if this is a step of its rerun.
    /// The two may be one payment, so the step needs approval even when every layer allows it.
    #[serde(
        default,
        rename = "differsFrom",
        skip_serializing_if = "Option::is_none"
    )]
    pub differs_from: Option<Uuid>,
}

impl Decision {
    /// Returns the first layer that refuses the access outright.
    pub fn refusing_layer(&self) -> Option<&LayerVerdict> {
        self.layers.iter().find(|layer| layer.verdict.refuses())
    }

    /// Returns the verdicts of the layers that ask for approval.
    pub fn flags(&self) -> impl Iterator<Item = &LayerVerdict> {
        self.layers
            .iter()
            .filter(|layer| layer.verdict == Verdict::NeedsApproval)
    }

    /// Returns the rules that an approval must satisfy. If no policy asks for the approval, there
    /// is one rule, which names none.
    pub fn approval_rules(&self) -> Vec<ApprovalRule> {
        let mut rules = Vec::new();
        for rule in self.flags().map(ApprovalRule::from) {
            if !rules.contains(&rule) {
                rules.push(rule);
            }
        }
        if rules.is_empty() {
            rules.push(ApprovalRule::without_policy());
        }
        rules
    }

    /// Returns the `approval_required` error, if the access has to wait for a person.
    pub fn approval_error(&self, access: &Access) -> Option<Error> {
        let what = format!("{} on {} needs approval", access.operation, access.resource);
        if let Some(flag) = self.flags().next() {
            let message = format!("{what} in layer {}", quote(&flag.layer));
            Some(flag.error(Code::ApprovalRequired, message))
        } else if self.destructive {
            let message = format!("{what}, as destructive work of untrusted origin");
            Some(Error::new(Code::ApprovalRequired, message))
        } else if let Some(earlier) = self.differs_from {
            let message = format!("{what}, since it differs from what execution {earlier} did");
            Some(Error::new(Code::ApprovalRequired, message))
        } else {
            None
        }
    }

    /// Lists every reason that the access needs approval, for the person who is asked to give it.
    pub fn approval_reason(&self) -> String {
        let mut reasons = Vec::new();
        for flag in self.flags() {
            let policy = quote(flag.policy.as_deref().unwrap_or_default());
            let layer = quote(&flag.layer);
            let reason = format!("the policy {policy} of {layer} asks for approval");
            reasons.push(match &flag.note {
                Some(fault) => format!("{reason} ({fault})"),
                None => reason,
            });
        }
        if self.destructive {
            reasons.push("it is destructive, and of untrusted origin".to_owned());
        }
        if let Some(earlier) = self.differs_from {
            reasons.push(format!(
                "this is a rerun, and execution {earlier} has already done this or something in its \
                 place. Approving does it on top of that, and also lets the rerun make every further \
                 write that no earlier run has made"
            ));
        }
        reasons.join("; ")
    }

    /// Returns whether the access needs approval for no other reason than that a rerun differs.
    pub fn only_differs(&self) -> bool {
        self.differs_from.is_some() && !self.destructive && self.flags().next().is_none()
    }

    /// Returns the `access_denied` error, if a layer refuses the access outright. Only the error's
    /// detail names the policy.
    pub fn denial(&self, access: &Access) -> Option<Error> {
        let layer = self.refusing_layer()?;
        let message = format!(
            "{} on {} is denied in layer {}",
            access.operation,
            access.resource,
            quote(&layer.layer)
        );
        Some(layer.error(Code::AccessDenied, message))
    }

    /// Returns the error for a caller who cannot wait, if the access is denied or needs approval.
    pub fn refusal(&self, access: &Access) -> Option<Error> {
        self.denial(access)
            .or_else(|| self.approval_error(access).map(cannot_wait))
    }
}

/// Turns the reason that an access needs approval into the refusal of a caller who cannot wait.
pub(crate) fn cannot_wait(reason: Error) -> Error {
    let refusal = Error {
        code: Code::AccessDenied,
        ..reason
    };
    refusal.hint("Only a step of an execution can wait for approval.")
}

impl LayerVerdict {
    /// Returns whether the layer's definition was revoked, disabled or deleted, or its credential
    /// had lapsed. A layer that was closed only because it has no definition does not count.
    pub fn was_switched_off(&self) -> bool {
        self.verdict == Verdict::Closed && self.version > 0
    }

    /// Makes an error whose detail explains this verdict.
    fn error(&self, code: Code, message: String) -> Error {
        let cause = match &self.policy {
            Some(policy) => format!("by policy {}", quote(policy)),
            None => "no policy allows it".to_owned(),
        };
        match (&self.note, self.verdict) {
            (Some(reason), Verdict::Closed) => Error::new(code, message).detail(reason),
            (Some(fault), _) => {
                let message = format!("{message} (an assertion could not be evaluated)");
                Error::new(code, message).detail(format!("{cause}; {fault}"))
            }
            (None, _) => Error::new(code, message).detail(cause),
        }
    }
}
