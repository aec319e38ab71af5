//! Who may approve or reject a step. Each rule that asks for approval must be satisfied by as many
//! different people as it names. Each of them needs the right to decide that rule, and must satisfy
//! its `approvers.when`.

use remit_authority::{ApprovalRule, Auth, Operation};
use remit_base::{Code, Error, Result};
use remit_identity::Credential;
use remit_journal::{Approval, Step, TreeHeader};
use serde_json::Value;

use crate::Viewer;

/// What a person can do about a pending approval. An error says why they cannot.
pub struct Choices {
    pub approve: Result<()>,
    pub reject: Result<()>,
}

impl Viewer {
    /// Says whether the caller could approve or reject a pending approval. This is for deciding
    /// what to offer them, and the decision itself checks again.
    pub async fn choices(&self, approval: &Approval) -> Result<Choices> {
        let (execution, step) = self.step_under_review(approval).await?;
        let eligibility = Eligibility {
            viewer: self,
            approval,
            header: execution.header(),
            adopter: execution.adopter(),
            step: &step,
            document: &self.payload(&execution, &step.document).await?,
        };
        Ok(Choices {
            approve: eligibility.rules_to_approve().map(drop),
            reject: eligibility.check_rejecter(),
        })
    }
}

/// A person and a pending approval, with all that says whether they may decide it.
pub(super) struct Eligibility<'a> {
    pub viewer: &'a Viewer,
    pub approval: &'a Approval,
    pub header: &'a TreeHeader,
    pub adopter: Option<&'a Credential>,
    pub step: &'a Step,
    /// The step's document.
    pub document: &'a Value,
}

impl Eligibility<'_> {
    /// Returns the rules that the person's approval would count for. There is at least one.
    pub fn rules_to_approve(&self) -> Result<Vec<ApprovalRule>> {
        let outstanding = self.approval.waiting_for();
        // Whoever asked for a rerun could have had it repeat its writes, so they may confirm this.
        if !self.step.decision.only_differs() {
            self.check_not_own_request(&outstanding)?;
        }
        let subject = self.person().subject.as_str();
        let review = &self.approval.review;
        let mut has_approved = false;
        let mut first_refusal = None;
        let mut rules = Vec::new();
        for rule in &outstanding {
            if review.approvers_under(rule).contains(subject) {
                has_approved = true;
            } else if self.has_right_to(rule) {
                match self.check_condition(rule) {
                    Ok(()) => rules.push(rule.clone()),
                    Err(refusal) => first_refusal = first_refusal.or(Some(refusal)),
                }
            }
        }
        if !rules.is_empty() {
            return Ok(rules);
        }

        let has_signed = review.signoffs.iter().any(|signoff| signoff.by == subject);
        let message = match first_refusal {
            _ if has_approved => "you have approved it already, and each person counts once",
            _ if has_signed => {
                "you have approved it already, and every rule that you may decide is satisfied"
            }
            Some(refusal) => return Err(refusal),
            None => "every rule that you may decide is satisfied already",
        };
        let names: Vec<String> = outstanding.iter().map(ToString::to_string).collect();
        let hint = format!("It still waits for {}.", names.join(" and "));
        Err(Error::new(Code::AlreadyDecided, message).hint(hint))
    }

    /// Refuses a veto by someone who may decide none of the rules. Whoever asked needs only the
    /// right to one of them, since they withdraw their own request.
    pub fn check_rejecter(&self) -> Result<()> {
        let mut first_refusal = None;
        for rule in self.approval.rules() {
            if self.has_right_to(&rule) {
                match self.check_condition(&rule) {
                    Err(refusal) if !self.is_requester() && !self.has_caused_it() => {
                        first_refusal.get_or_insert(refusal);
                    }
                    _ => return Ok(()),
                }
            }
        }
        Err(first_refusal
            .unwrap_or_else(|| Error::new(Code::AccessDenied, "you may decide none of its rules")))
    }

    fn person(&self) -> &Auth {
        self.viewer.chain.auth()
    }

    fn has_right_to(&self, rule: &ApprovalRule) -> bool {
        let access = self.approval.rule_access(Operation::Update, rule);
        self.viewer.is_allowed(&access)
    }

    /// Refuses a person who does not satisfy a rule's `approvers.when`, or of whom it cannot be
    /// evaluated.
    fn check_condition(&self, rule: &ApprovalRule) -> Result<()> {
        let Some(when) = &rule.terms.when else {
            return Ok(());
        };
        let requester = Auth {
            principal: self.header.principal.clone(),
            subject: self.header.credential.subject.clone(),
            claims: self.header.credential.claims.clone(),
        };
        let refusal = format!("you are not an approver under {rule}");
        let message = match when.admits(self.person(), &requester, self.document) {
            Ok(true) => return Ok(()),
            Ok(false) => format!("{refusal}: you do not satisfy its `approvers.when`"),
            Err(cause) => {
                let fault = format!("{refusal}: its `approvers.when` could not be evaluated");
                // The cause can quote the document, which the right to decide does not cover.
                let reading = self.approval.rule_access(Operation::Select, rule);
                if self.viewer.is_allowed(&reading) {
                    format!("{fault} ({cause})")
                } else {
                    fault
                }
            }
        };
        let hint = format!("The condition is `{}`.", when.source());
        Err(Error::new(Code::AccessDenied, message).hint(hint))
    }

    fn is_requester(&self) -> bool {
        self.header.credential.subject == self.person().subject
    }

    /// Whether the person's rerun, or their input to a session, led to the step.
    fn has_caused_it(&self) -> bool {
        let header = self.header;
        let first_requester = header.rerun().and_then(|rerun| rerun.requester.as_ref());
        let sender = header.sender.as_ref().map(|sender| &sender.subject);
        [header.rerunner(), first_requester, sender].contains(&Some(&self.person().subject))
    }

    /// Nobody approves their own request, unless it came through an agent and its policies allow
    /// that.
    fn check_not_own_request(&self, outstanding: &[ApprovalRule]) -> Result<()> {
        let person = self.person();
        let needs_another = self.is_requester() && !self.header.may_self_approve(outstanding);
        // Work that someone has adopted is their request, as far as their own layer is concerned.
        let is_adopter = self
            .adopter
            .is_some_and(|adopter| adopter.subject == person.subject);
        let own_layer_asks = outstanding
            .iter()
            .any(|rule| !rule.self_approval && rule.layer.as_ref() == Some(&person.principal));
        if needs_another || self.has_caused_it() || (is_adopter && own_layer_asks) {
            return Err(Error::new(
                Code::AccessDenied,
                "approving is denied to the subject who asked",
            )
            .hint("Someone else has to."));
        }
        Ok(())
    }
}
