//! How the console identifies whoever requested, wrote or decided something.

use remit_context::Proposal;
use remit_identity::{Credential, Source};
use remit_journal::{Approval, Execution};
use remit_payments::Payment;
use remit_repository::Version;

/// A user, an agent or an action, as a page names them.
pub struct Person {
    /// The display name. An issuer may let users choose any name, so it never identifies them
    /// without the subject.
    pub name: Option<String>,
    /// The authenticated identifier.
    pub subject: String,
}

impl Person {
    /// Returns the holder of a credential.
    pub fn from_credential(credential: &Credential) -> Self {
        if let Source::Action(action) = &credential.source {
            return Self {
                name: None,
                subject: format!("{action}, by itself"),
            };
        }
        Self {
            name: credential
                .name
                .clone()
                .or(credential.agent().map(agent_label)),
            subject: credential.subject.clone(),
        }
    }

    /// Returns `subject` under the name that an execution recorded for them.
    pub fn in_execution(execution: &Execution, subject: &str) -> Self {
        let caller = &execution.header().credential;
        if caller.subject == subject && caller.agent().is_none() {
            return Self::from_credential(caller);
        }
        Self {
            name: execution.name_of(subject).cloned(),
            subject: subject.to_owned(),
        }
    }

    /// Returns whoever wrote a version of a definition.
    pub fn author_of<T>(version: &Version<T>) -> Self {
        Self {
            name: version.author_name.clone(),
            subject: version.author.clone(),
        }
    }

    /// Returns whoever asked for the step that needs a review.
    pub fn requester_of(approval: &Approval) -> Self {
        let agent = approval.agent.as_deref().map(agent_label);
        Self {
            name: approval.requester_name.clone().or(agent),
            subject: approval.requester.clone(),
        }
    }

    /// Returns whoever asked for a payment.
    pub fn payer_of(payment: &Payment) -> Self {
        Self {
            name: payment.details.agent.as_deref().map(agent_label),
            subject: payment.subject.clone(),
        }
    }

    /// Returns whoever made a proposal.
    pub fn proposer_of(proposal: &Proposal) -> Self {
        let agent = proposal.agent.as_deref().map(agent_label);
        Self {
            name: proposal.subject_name.clone().or(agent),
            subject: proposal.subject.clone(),
        }
    }
}

fn agent_label(name: &str) -> String {
    format!("Agent “{name}”")
}
