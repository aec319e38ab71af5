//! The move in which a person decides something that waits for one.

use rand::Rng;
use rand::seq::IndexedRandom;
use remit_engine::ReviewDecision;
use remit_journal::{Approval, ApprovalKind};

use super::Driver;
use crate::scenario::{APPROVAL_RULES, MANAGER, Tag, step_tag};
use crate::world::PayoutStatus;

impl Driver<'_> {
    /// Decides one thing that waits for a person, and returns whether there was any. The person
    /// approves or rejects at random, and says truly whether the bank has paid.
    pub(super) fn review_if_pending(&mut self) -> bool {
        let pending = self.operator.pending_approvals();
        let Some(approval) = pending.choose(&mut self.random) else {
            return false;
        };
        let document = self.operator.document_of(approval);
        let tag = step_tag(approval.operation, &document);
        let mut person = MANAGER;
        let (event, decision) = match approval.kind {
            ApprovalKind::Reconciliation => match self.what_happened(approval) {
                Some(decision) if approval.is_late => ("resolve a doubt", decision),
                Some(decision) => ("reconcile", decision),
                None => return true,
            },
            ApprovalKind::Approval if self.random.random_bool(0.2) => {
                ("reject", ReviewDecision::Reject)
            }
            ApprovalKind::Approval => {
                person = *[APPROVAL_RULES[0], APPROVAL_RULES[1], MANAGER]
                    .choose(&mut self.random)
                    .unwrap();
                self.checker
                    .note_approval((approval.execution, approval.step), person);
                if document["input"]["do"] == "payIfOpen" && self.random.random() {
                    self.withdraw(tag.unwrap());
                }
                ("approve", ReviewDecision::Approve)
            }
        };
        let id = approval.review.id;
        let caller = self.operator.caller_with(&self.approvers[person].secret);
        self.begin(
            event,
            &format!("payment {tag:?} by {person}"),
            async move |engine| {
                engine.review(&caller, id, decision, None).await.ok();
                None
            },
        );
        true
    }

    /// Looks in the bank's books for a step's payout. They say nothing of one that is under review.
    fn what_happened(&self, approval: &Approval) -> Option<ReviewDecision> {
        let step = Some((approval.execution, approval.step));
        let payouts = &self.world.state().payouts;
        let Some(payout) = payouts.iter().find(|payout| payout.step == step) else {
            return Some(ReviewDecision::NotApplied);
        };
        match payout.status() {
            PayoutStatus::UnderReview => None,
            PayoutStatus::Failed => Some(ReviewDecision::NotApplied),
            PayoutStatus::Pending | PayoutStatus::Paid => {
                Some(ReviewDecision::Applied(payout.object()))
            }
        }
    }

    /// Has the order behind a waiting payment settled elsewhere, without the approver knowing.
    fn withdraw(&self, tag: Tag) {
        self.world.note("order withdrawn", tag);
        let now = self.world.clock.now();
        self.world.state().withdrawn.entry(tag).or_insert(now);
    }
}
