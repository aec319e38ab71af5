//! What follows from a decision: a permit, a wait for approval, or a denial.

use remit_base::{Error, Result};
use uuid::Uuid;

use crate::decision::cannot_wait;
use crate::{Access, Decision, LayerVerdict, Permit, Review, ReviewStatus};

/// A decision, for the record, with what follows from it.
pub struct Ruling {
    pub decision: Decision,
    pub authorization: Authorization,
}

/// Whether an access may go ahead.
pub enum Authorization {
    /// It may go ahead now.
    Allowed(Permit),
    /// No layer refuses it, but a person must approve it first.
    NeedsApproval(Pending),
    /// A layer refuses it.
    Denied(Error),
}

/// An access that waits for approval. Only [`Pending::approve`] turns it into a [`Permit`].
pub struct Pending {
    access: Access,
    flags: Vec<LayerVerdict>,
    differs: bool,
    reason: Error,
}

impl Ruling {
    pub(crate) fn new(access: &Access, decision: Decision) -> Self {
        let authorization = if let Some(denial) = decision.denial(access) {
            Authorization::Denied(denial)
        } else if let Some(reason) = decision.approval_error(access) {
            let flags = decision.flags().cloned().collect();
            Authorization::NeedsApproval(Pending {
                access: access.clone(),
                flags,
                differs: decision.differs_from.is_some(),
                reason,
            })
        } else {
            Authorization::Allowed(Permit {
                access: access.clone(),
            })
        };
        Self {
            decision,
            authorization,
        }
    }

    /// Adds the verdicts of layers that asked for approval in an earlier decision. This can only
    /// make the ruling stricter.
    #[must_use]
    pub fn with_flags(mut self, flags: Vec<LayerVerdict>) -> Self {
        if flags.is_empty() {
            return self;
        }
        self.decision.layers.extend(flags);
        self.reconsidered()
    }

    /// Makes a rerun's step need approval, since this execution did something else in its place.
    #[must_use]
    pub fn differing_from(mut self, execution: Uuid) -> Self {
        self.decision.differs_from = Some(execution);
        self.reconsidered()
    }

    fn reconsidered(self) -> Self {
        match self.authorization {
            Authorization::Allowed(Permit { access })
            | Authorization::NeedsApproval(Pending { access, .. }) => {
                Self::new(&access, self.decision)
            }
            Authorization::Denied(_) => self,
        }
    }
}

impl Authorization {
    /// Returns the permit, for a caller who cannot wait. An access that needs approval is refused.
    pub fn into_permit(self) -> Result<Permit> {
        match self {
            Self::Allowed(permit) => Ok(permit),
            Self::NeedsApproval(pending) => Err(cannot_wait(pending.reason)),
            Self::Denied(denial) => Err(denial),
        }
    }

    /// Fails if a layer refuses the access outright. It grants nothing, so an access that needs
    /// approval passes.
    pub fn check_not_denied(&self) -> Result<()> {
        match self {
            Self::Denied(denial) => Err(denial.clone()),
            Self::Allowed(_) | Self::NeedsApproval(_) => Ok(()),
        }
    }
}

impl Pending {
    /// Returns the error, with the code `approval_required`, that says who asks for approval.
    pub fn reason(&self) -> &Error {
        &self.reason
    }

    /// Returns a permit if the review is an approval that covers this access as it is decided now.
    ///
    /// `reviewed` is the decision that the approver was shown, and `version` is the present version
    /// of the callee or the connection. An approval does not cover another version, nor a policy
    /// that has since begun to ask for approval, or for a stricter one: from more people, from
    /// other people, or sooner than it was given.
    pub fn approve(
        &self,
        review: &Review,
        reviewed: &Decision,
        version: Option<u64>,
    ) -> Option<Permit> {
        let was_reviewed = |flag: &LayerVerdict| {
            reviewed.flags().any(|earlier| {
                earlier.layer == flag.layer
                    && earlier.policy == flag.policy
                    && (flag.self_approval || !earlier.self_approval)
                    && earlier.terms.has_approvers_for(&flag.terms)
            })
        };
        let was_in_time = |flag: &LayerVerdict| {
            let deadline = review.created + flag.terms.lifetime();
            review.at.is_none_or(|decided| decided < deadline)
        };
        let is_covered = review.status == ReviewStatus::Approved
            && review.version == version
            && (!self.differs || reviewed.differs_from.is_some())
            && self.flags.iter().all(was_reviewed)
            && self.flags.iter().all(was_in_time);
        is_covered.then(|| Permit {
            access: self.access.clone(),
        })
    }
}
