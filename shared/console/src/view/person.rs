//! How the console identifies whoever requested, wrote or decided something.

use remit_authority::Signoff;
use remit_base::Result;
use remit_context::Proposal;
use remit_definitions::action;
use remit_engine::Viewer;
use remit_identity::Credential;
use remit_journal::{Approval, Execution};
use remit_pause::Pause;
use remit_payments::Payment;
use remit_repository::Version;

use crate::view::text;

/// What follows the name of an action that a schedule, a trigger or a session has started.
pub const BY_ITSELF: &str = ", by itself";

/// A user, an agent or an action, as a page names them.
#[derive(Clone)]
pub struct Person {
    /// The display name. An issuer may let users choose any name, so it never identifies them
    /// without the subject.
    pub name: Option<String>,
    /// The authenticated identifier. An action's is opaque, so its name stands here in its place.
    pub subject: String,
}

impl Person {
    /// Names a subject. `name` is that of the person or the action that the subject is, and `agent`
    /// is the agent that acted for them.
    pub fn new(subject: &str, name: Option<&str>, agent: Option<&str>) -> Self {
        if let Some(action) = name.filter(|name| action::principal(name) == subject) {
            return Self {
                name: None,
                subject: format!("{action}{BY_ITSELF}"),
            };
        }
        Self {
            name: name.map(str::to_owned).or(agent.map(agent_label)),
            subject: subject.to_owned(),
        }
    }

    /// Names the subjects of a report's rows, each with its agent. A report holds no names, so they
    /// are read from the latest request of each person, and from the definition of each action.
    pub async fn identify_all(
        viewer: &Viewer,
        parties: &[(String, Option<String>)],
    ) -> Result<Vec<Self>> {
        let subjects = parties.iter().map(|(subject, _)| subject.clone());
        let known = viewer.identify(subjects.collect()).await?;
        let mut people = Vec::new();
        for ((subject, agent), known) in parties.iter().zip(known) {
            let name = match action::id_in_principal(subject) {
                Some(id) => viewer.action_name(id).await?,
                None => known.name,
            };
            people.push(Self::new(subject, name.as_deref(), agent.as_deref()));
        }
        Ok(people)
    }

    /// Returns the holder of a credential.
    pub fn from_credential(credential: &Credential) -> Self {
        let name = credential.display_name();
        Self::new(&credential.subject, name.as_deref(), credential.agent())
    }

    /// Returns `subject` under the name that an execution recorded for them.
    pub fn in_execution(execution: &Execution, subject: &str) -> Self {
        let caller = &execution.header().credential;
        if caller.subject == subject && caller.agent().is_none() {
            return Self::from_credential(caller);
        }
        Self::new(
            subject,
            execution.name_of(subject).map(String::as_str),
            None,
        )
    }

    /// Returns whoever wrote a version of a definition.
    pub fn author_of<T>(version: &Version<T>) -> Self {
        Self::new(&version.author, version.author_name.as_deref(), None)
    }

    /// Returns whoever asked for the step that needs a review.
    pub fn requester_of(approval: &Approval) -> Self {
        let name = approval.requester_name.as_deref();
        Self::new(&approval.requester, name, approval.agent.as_deref())
    }

    /// Returns whoever made the last decision on a review, if anyone has.
    pub fn decider_of(approval: &Approval) -> Option<Self> {
        let subject = approval.review.by.as_ref()?;
        Some(Self::new(subject, approval.decider_name.as_deref(), None))
    }

    /// Returns whoever gave one of several approvals.
    pub fn signer_of(signoff: &Signoff) -> Self {
        Self::new(&signoff.by, signoff.name.as_deref(), None)
    }

    /// Returns whoever asked for a payment.
    pub fn payer_of(payment: &Payment) -> Self {
        let name = payment.subject_name.as_deref();
        Self::new(&payment.subject, name, payment.details.agent.as_deref())
    }

    /// Returns whoever made a proposal.
    pub fn proposer_of(proposal: &Proposal) -> Self {
        let name = proposal.subject_name.as_deref();
        Self::new(&proposal.subject, name, proposal.agent.as_deref())
    }

    /// Returns whoever started or declined a proposal, if anyone has.
    pub fn decider_of_proposal(proposal: &Proposal) -> Option<Self> {
        let (subject, name, _) = proposal.decided.as_ref()?;
        Some(Self::new(subject, name.as_deref(), None))
    }

    /// Returns whoever began a pause.
    pub fn pauser_of(pause: &Pause) -> Self {
        Self::new(&pause.by, pause.by_name.as_deref(), None)
    }

    /// Returns whether a term is part of the name or the subject.
    pub fn mentions(&self, term: &str) -> bool {
        text::any_mentions(self.name.iter().chain([&self.subject]), term)
    }

    /// Returns the name, or the subject if there is none.
    pub fn label(&self) -> &str {
        self.name.as_ref().unwrap_or(&self.subject)
    }
}

fn agent_label(name: &str) -> String {
    format!("Agent “{name}”")
}

/// Returns the agent's name in a label that a page has given it.
pub fn agent_in_label(label: &str) -> Option<&str> {
    label.strip_prefix("Agent “")?.strip_suffix('”')
}
