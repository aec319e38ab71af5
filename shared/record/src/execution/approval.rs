//! What waits for a person: an approval, or the reconciliation of an unknown outcome. The step is the
//! truth. Each commit that changes one also writes a copy, by which it is listed and found.

use remit_authority::{Access, Chain, Operation, Sealed, resource};
use remit_base::{Error, Result, Time, limits, words};
use remit_store::{Key, Range, Write};
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use super::tree::Tree;
use super::{ExecutionId, Place, Step, lists};
use crate::page::foreign_cursor;
use crate::{Page, PageRequest, Record};

const ROUND: usize = 100;
const ROUNDS_PER_PAGE: usize = 20;

words! {
    pub enum ApprovalKind {
        Approval = "approval",
        Reconciliation = "reconciliation",
    }
}

words! {
    pub enum ReviewStatus {
        Pending = "PENDING",
        Approved = "APPROVED",
        Rejected = "REJECTED",
        Expired = "EXPIRED",
        /// Its execution ended first.
        Cancelled = "CANCELLED",
        Applied = "APPLIED",
        NotApplied = "NOT_APPLIED",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Review {
    pub id: Uuid,
    pub status: ReviewStatus,
    pub created: Time,
    /// Of the callee or the connection. An approval holds for that version alone.
    pub version: Option<u64>,
    pub amount: Option<String>,
    pub currency: Option<String>,
    /// Why an outcome is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    pub by: Option<String>,
    pub at: Option<Time>,
    pub note: Option<String>,
}

impl Review {
    pub fn pending(created: Time, version: Option<u64>, amount: Option<String>, currency: Option<String>) -> Self {
        Self {
            id: Uuid::now_v7(),
            status: ReviewStatus::Pending,
            created,
            version,
            amount,
            currency,
            cause: None,
            by: None,
            at: None,
            note: None,
        }
    }

    pub fn decide(&mut self, status: ReviewStatus, by: Option<&str>, at: Time, note: Option<String>) {
        (self.status, self.by, self.at, self.note) = (status, by.map(str::to_owned), Some(at), note);
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    pub kind: ApprovalKind,
    pub review: Review,
    pub execution: ExecutionId,
    pub step: usize,
    pub requester: String,
    pub requester_name: Option<String>,
    /// The name of the agent that held the requester's token.
    pub agent: Option<String>,
    pub decider_name: Option<String>,
    pub action: String,
    /// The first that flagged it. Destructive work of untrusted origin needs none.
    pub policy: Option<String>,
    /// Why it stopped, in words.
    pub reason: String,
    pub operation: Operation,
    pub resource: String,
    /// The agent's own words.
    pub intent: Option<String>,
}

impl Approval {
    pub(super) fn of<'a>(tree: &'a Tree, (frame, number): Place, step: &'a Step) -> impl Iterator<Item = Self> + 'a {
        let reviews = [(ApprovalKind::Approval, &step.approval), (ApprovalKind::Reconciliation, &step.reconciliation)];
        reviews.into_iter().filter_map(move |(kind, review)| {
            let (review, credential) = (review.clone()?, &tree.opening.credential);
            Some(Self {
                kind,
                execution: tree.root.with_frame(frame),
                step: number,
                requester: credential.subject.clone(),
                requester_name: credential.name.clone(),
                agent: credential.agent().map(str::to_owned),
                decider_name: review.by.as_ref().and_then(|by| tree.names.get(by)).cloned(),
                reason: review.cause.clone().unwrap_or_else(|| step.decision.reason_to_wait()),
                action: tree.nodes[frame].beginning.action.clone(),
                policy: step.decision.flags().find_map(|layer| layer.policy.clone()),
                operation: step.operation,
                resource: step.resource.clone(),
                intent: tree.opening.intent().cloned(),
                review,
            })
        })
    }

    pub fn expires(&self) -> Option<Time> {
        (self.kind == ApprovalKind::Approval).then(|| self.review.created + limits::APPROVAL_TIME)
    }

    pub fn access(&self, operation: Operation) -> Access {
        let Self { kind, requester, action, policy, resource, review: Review { amount, currency, .. }, .. } = self;
        let document = json!({"kind": kind, "requester": requester, "action": action, "policy": policy, "resource": resource, "amount": amount, "currency": currency});
        Access::new(operation, resource::APPROVAL, document)
    }

    pub fn key(id: Uuid) -> Key {
        Key::new(format!("approval#{id}"), "approval")
    }

    fn position(&self) -> String {
        format!("{}.{}", lists::time_prefix(self.review.created), self.review.id)
    }

    pub(super) fn write(&self) -> Result<Write> {
        let (item, position) = (Write::put(Self::key(self.review.id), self)?, self.position());
        Ok(item
            .listed(&lists::approvals(None), &position)
            .listed(&lists::approvals(Some(self.review.status)), &position))
    }

    fn sealed(self) -> Sealed<Self> {
        Sealed::new(self.access(Operation::Select), self)
    }
}

fn id_at(position: &str) -> Result<Uuid, Error> {
    position.split_once('.').and_then(|(_, id)| id.parse().ok()).ok_or_else(foreign_cursor)
}

impl Record {
    pub async fn approval(&self, id: Uuid) -> Result<Option<Sealed<Approval>>> {
        Ok(self.store.get::<Approval>(&Approval::key(id)).await?.map(Approval::sealed))
    }

    /// In the order they were asked for, leaving out what the chain may not read.
    pub async fn approvals(
        &self,
        chain: &Chain,
        status: Option<ReviewStatus>,
        kind: Option<ApprovalKind>,
        descending: bool,
        request: &PageRequest,
    ) -> Result<Page<Approval>> {
        request.after.as_deref().map(id_at).transpose()?;
        let (mut range, mut found) = (Range { descending, ..Range::default() }, Vec::new());
        let mut reached = request.after.clone();
        for _ in 0..ROUNDS_PER_PAGE {
            range.go_on_from(reached);
            let positions = self.store.list(&[lists::approvals(status)], &range, ROUND).await?;
            let keys =
                positions.iter().map(|position| id_at(position).map(Approval::key)).collect::<Result<Vec<_>>>()?;
            let items = self.store.read(keys.clone()).await?;
            for key in &keys {
                let wanted = |approval: &Approval| {
                    status.is_none_or(|status| status == approval.review.status)
                        && kind.is_none_or(|kind| kind == approval.kind)
                };
                let readable = items
                    .get::<Approval>(key)?
                    .filter(wanted)
                    .and_then(|approval| chain.open(approval.sealed(), self.clock.now()).ok());
                found.extend(readable.map(|approval| (approval.position(), approval)));
            }
            if found.len() > request.first || positions.len() < ROUND {
                return Ok(request.take(found));
            }
            reached = positions.last().cloned();
        }
        Ok(Page { nodes: found, has_next: true, end: reached })
    }
}
