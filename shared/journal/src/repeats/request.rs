//! Telling whether a request repeats an earlier one. It does if it has the same idempotency key, if
//! the same request waits for a person, or if a model sends again what has just been paid.

use std::time::Duration;

use remit_base::{Code, Error, Result, limits};
use remit_store::{Commit, Failure, Items, Key, Write};
use serde_json::Value;

use super::duplicate_request::{DuplicateRequest, Marked};
use super::idempotency_key::{IdempotencyKey, RecordedKey};
use super::polling::delays;
use super::window::duplicate_request;
use crate::{
    Execution, ExecutionId, Family, Journal, Journals, Outcome, ROOT, Snapshot, Status, Step,
};

/// What makes two requests the same one.
pub struct RequestIdentity<'a> {
    pub subject: &'a str,
    pub tool: &'a str,
    pub input: &'a Value,
    pub idempotency_key: Option<&'a str>,
    /// The MCP server that the request is made to, if any.
    pub server: Option<&'a str>,
    /// The execution whose payment the request asks for a second time.
    pub repeat_of: Option<ExecutionId>,
}

/// The earlier request that a request repeats.
#[derive(Clone)]
pub enum EarlierRequest {
    /// The two are one request, and both callers get this execution's answer.
    Same(Snapshot),
    /// It has paid and ended, so the repeat is refused.
    Paid {
        /// The id that `repeatOf` would have to give.
        id: ExecutionId,
        status: Status,
        /// Its result, if the repeat's caller could have seen that.
        outcome: Option<Result<Value>>,
    },
}

impl EarlierRequest {
    /// Returns the id that the repeat's step points to.
    pub fn id(&self) -> ExecutionId {
        match self {
            Self::Same(snapshot) => snapshot.id,
            Self::Paid { id, .. } => *id,
        }
    }

    /// Returns the outcome of the repeat.
    pub fn as_result(&self) -> Result<Value> {
        match self {
            Self::Same(snapshot) => snapshot.as_result(),
            Self::Paid { id, .. } => Err(duplicate_request(*id)),
        }
    }
}

/// Whether a repeated request or write gives a first one that is still running a moment to end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    /// Its caller wants the result.
    Briefly,
    /// Its caller only wants the work to be queued, or to know how things stand.
    Never,
}

/// The markers of one request. The default has none, and suits work that nobody can repeat, such as
/// a preview or a worker's invocation.
#[derive(Default)]
pub struct RepeatCheck {
    pub(super) key: Option<IdempotencyKey>,
    pub(super) duplicate: Option<DuplicateRequest>,
    server: Option<String>,
    repeat_of: Option<ExecutionId>,
    /// How long the request is not made again once it has paid. Only a model's request has one.
    window: Option<Duration>,
    /// The family that the request joins, if it is a rerun.
    pub(super) family: Option<Family>,
    /// The key of the request that a rerun runs again, if nothing has taken that key.
    pub(super) original_key: Option<IdempotencyKey>,
}

impl RepeatCheck {
    /// Refuses an idempotency key that is empty or too long.
    pub fn check_key(key: Option<&str>) -> Result<()> {
        key.map_or(Ok(()), IdempotencyKey::check)
    }

    /// Makes the check for a request. Its [`Self::keys`] must be read before it is used.
    pub fn new(request: &RequestIdentity<'_>) -> Self {
        let RequestIdentity {
            subject,
            tool,
            input,
            ..
        } = request;
        Self {
            key: request
                .idempotency_key
                .map(|key| IdempotencyKey::new(subject, tool, key, input)),
            duplicate: Some(DuplicateRequest::new(subject, tool, input)),
            server: request.server.map(str::to_owned),
            repeat_of: request.repeat_of,
            window: None,
            family: None,
            original_key: None,
        }
    }

    /// Returns the request's idempotency key as its header keeps it.
    pub fn recorded_key(&self) -> Option<RecordedKey> {
        self.key.as_ref().map(IdempotencyKey::recorded)
    }

    /// Has the request guarded against a model's repeats, for this long after it has paid.
    pub fn set_window(&mut self, window: Option<Duration>) {
        self.window = window;
    }

    /// Returns the keys of the markers. If a commit's condition fails on one of them, a rival
    /// request got there first.
    pub fn keys(&self) -> Vec<Key> {
        let keys = self
            .key
            .iter()
            .chain(&self.original_key)
            .map(|key| key.key.clone());
        let heads = self.duplicate.iter().flat_map(DuplicateRequest::heads);
        let rerun = self.family.as_ref().map(Family::next_key);
        keys.chain(heads).chain(rerun).collect()
    }

    /// Takes the markers from the items that were read for [`Self::keys`].
    pub fn read(&mut self, items: &Items) -> Result<()> {
        if let Some(key) = &mut self.key {
            key.read(items)?;
        }
        if let Some(duplicate) = &mut self.duplicate {
            duplicate.read(items)?;
        }
        Ok(())
    }

    /// Returns the writes that give the request's idempotency key to an execution, and that add a
    /// rerun to its family.
    pub fn claim(&self, execution: ExecutionId) -> Result<Vec<Write>> {
        let key = self
            .key
            .as_ref()
            .map(|key| key.claim(execution, self.server.clone()));
        let family = self.family.as_ref().map(|family| family.claim(execution));
        let rerun_of_request = self.family.as_ref().and(self.duplicate.as_ref());
        let markers = rerun_of_request.map(|duplicate| duplicate.mark_if_first(execution));
        let mut writes = markers.transpose()?.unwrap_or_default();
        writes.extend(key.transpose()?);
        if let (Some(key), Some(family)) = (&self.original_key, &self.family) {
            let first = family.first()?;
            let server = first
                .mcp_request()
                .map(|_| first.frame_start().action.clone());
            writes.push(key.claim(execution, server)?);
        }
        writes.extend(family.transpose()?);
        Ok(writes)
    }

    /// Finds the request that this one repeats, if there is one.
    pub async fn find_earlier(
        &mut self,
        journals: &Journals,
        wait: Wait,
    ) -> Result<Option<EarlierRequest>> {
        if let Some(key) = &self.key
            && let Some(holder) = key.holder(self.server.as_deref())?
        {
            let snapshot = poll_holder(journals, holder, wait).await?;
            return Ok(Some(EarlierRequest::Same(snapshot)));
        }
        if self.family.is_some() {
            return Ok(None);
        }
        // A new key says that this is a new request.
        let window = self.window.filter(|_| self.key.is_none());
        let marked = self
            .find_marked(journals, window.map_or(Wait::Never, |_| wait))
            .await?;
        let unfinished = marked.unfinished.filter(|_| window.is_some());
        if let Some(first) = marked.waiting.or(unfinished) {
            return Ok(Some(EarlierRequest::Same(
                self.join(journals, &first).await?,
            )));
        }
        let (Some(paid), Some(window)) = (marked.paid, window) else {
            return Ok(None);
        };

        let snapshot = journals.snapshot(&paid).await?;
        let is_deliberate = self
            .repeat_of
            .is_some_and(|named| [snapshot.id, snapshot.request].contains(&named.root()));
        if is_deliberate || !journals.is_within_window(&paid, window).await? {
            return Ok(None);
        }
        let is_followed = self.can_follow(&paid);
        Ok(Some(EarlierRequest::Paid {
            id: if is_followed {
                snapshot.request
            } else {
                snapshot.id
            },
            status: snapshot.progress.status(),
            outcome: snapshot.progress.outcome().filter(|_| is_followed).cloned(),
        }))
    }

    pub(super) async fn find_marked(&mut self, journals: &Journals, wait: Wait) -> Result<Marked> {
        let Some(duplicate) = &mut self.duplicate else {
            return Ok(Marked::default());
        };
        let mut marked = duplicate.find(journals).await?;
        for delay in delays() {
            let status = marked.unfinished.as_ref().map(Execution::status);
            if wait == Wait::Never || status != Some(Status::Running) {
                break;
            }
            tokio::time::sleep(delay).await;
            marked = duplicate.find(journals).await?;
        }
        Ok(marked)
    }

    /// A server shows only a request to itself, or the tool that one started. Anything else was
    /// capped by another chain, and may hold what this server would refuse.
    fn can_follow(&self, execution: &Execution) -> bool {
        let path = execution.call_path();
        self.server.as_ref().is_none_or(|server| {
            path.len() <= 2 && path.iter().any(|frame| frame.action == *server)
        })
    }

    async fn join(&self, journals: &Journals, waiting: &Execution) -> Result<Snapshot> {
        let id = waiting.id();
        let path = waiting.call_path();
        // A new key is bound to the waiting execution, so that it goes on naming the same request.
        if let Some(key) = &self.key {
            let server = path.first().map(|first| first.action.clone());
            let commit = Commit::of(key.claim(id, server)?);
            match journals.store.commit(&commit, limits::COMMIT_TIME).await {
                Ok(()) | Err(Failure::Condition(_)) => {}
                Err(failure) => return Err(failure.into()),
            }
        }
        // An execution that has ended here was cancelled, which does not undo what it had sent.
        if !self.can_follow(waiting) || waiting.status().is_final() {
            let reason = if waiting.awaits_settlement() || waiting.status().is_final() {
                "a person has yet to settle it"
            } else {
                "it has not ended"
            };
            let message = format!("execution {id} is the same request, and {reason}");
            return Err(Error::new(Code::Unsettled, message).hint("Do not repeat it."));
        }
        journals.snapshot(waiting).await
    }

    /// Returns the writes that let later requests find a call tree which is about to have an
    /// effect, or to go on record unfinished.
    pub fn mark_begun(&self, journal: &Journal) -> Result<Vec<Write>> {
        match &self.duplicate {
            Some(duplicate) if self.window.is_some() && !journal.has_committed() => {
                match self.key {
                    // Requests with different keys are no rivals.
                    Some(_) => duplicate.mark(journal.root()),
                    None => duplicate.mark_if_first(journal.root()),
                }
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Returns the writes that go with an invocation's last commit.
    pub async fn mark_stopped(&self, journal: &Journal) -> Result<Vec<Write>> {
        // A write that is only held back is no question to a person, and nothing joins it.
        let has_open_question = journal
            .open_step()
            .is_some_and(|(_, step)| !step.is_deferred());
        if !has_open_question {
            // A write that was found to be made may be a rival's, of a moment ago. The request then
            // starts again, so that it does not pass that off as its own success.
            let met_a_rival = |step: &Step| match &step.outcome {
                Outcome::WroteBefore(_) => true,
                Outcome::Failed(error) => error.code == Code::Unsettled && step.is_write(),
                _ => false,
            };
            if journal.status().is_final() && !journal.all_steps().any(met_a_rival) {
                return Ok(Vec::new());
            }
            return self.mark_begun(journal);
        }
        let id = journal.root();
        // A rerun's markers are those of the request that it runs again, and it has claimed them.
        match &self.duplicate {
            Some(_) if self.family.is_some() => Ok(Vec::new()),
            Some(duplicate) if journal.has_committed() => duplicate.mark(id),
            Some(duplicate) => duplicate.mark_if_first(id),
            None => {
                let header = journal.header();
                let root = journal.frame_start(ROOT);
                let tool = header.requested_tool().unwrap_or(&root.action);
                let input = journal.load(&root.input).await?;
                DuplicateRequest::new(&header.credential.subject, tool, &input).mark(id)
            }
        }
    }
}

async fn poll_holder(journals: &Journals, holder: ExecutionId, wait: Wait) -> Result<Snapshot> {
    let mut snapshot = journals.referenced_snapshot(holder).await?;
    for delay in delays() {
        // A plain read can see the key a moment before the entry that committed with it.
        if let Some(found) = &snapshot
            && (wait == Wait::Never || found.progress.status() != Status::Running)
        {
            break;
        }
        tokio::time::sleep(delay).await;
        snapshot = journals.referenced_snapshot(holder).await?;
    }
    snapshot.ok_or_else(|| Error::internal("an idempotency key names no execution"))
}
