//! The executions that one subject has made by sending one input to one tool. A request over MCP is
//! among them once it may have an effect, and any request is once it waits for a person.

use remit_base::{Result, json};
use remit_store::{Items, Key, Write};
use serde_json::{Value, json};

use crate::late_outcomes::Fate;
use crate::{Execution, ExecutionId, Journals};

/// How many markers of settled executions one commit deletes.
const CLEARED_PER_COMMIT: usize = 10;

/// The markers for one subject, tool and input. There is an item for each execution, and a head
/// item on which rival requests collide.
pub(super) struct DuplicateRequest {
    partition: String,
    /// The revision of the head item, or 0 if there is none.
    revision: u64,
    /// The executions that were found to matter no longer.
    settled: Vec<ExecutionId>,
}

/// How the marked executions stand.
#[derive(Default)]
pub(super) struct Marked {
    /// One that has had to wait for a person or a resend, and is not over.
    pub waiting: Option<Execution>,
    /// Any other that is not over.
    pub unfinished: Option<Execution>,
    /// The latest that has made a write or a start.
    pub paid: Option<Execution>,
}

impl DuplicateRequest {
    /// Identifies the markers of a request, which have not been read yet.
    pub fn new(subject: &str, tool: &str, input: &Value) -> Self {
        let digest = json::digest(&json!([subject, tool, input]));
        Self {
            partition: format!("waiting#{digest}"),
            revision: 0,
            settled: Vec::new(),
        }
    }

    /// Returns the key of the head item.
    pub fn head(&self) -> Key {
        Key::new(&self.partition, "waiting")
    }

    fn marker(&self, id: ExecutionId) -> Key {
        Key::new(&self.partition, id.to_string())
    }

    /// Takes the head item's revision from a read that included [`Self::head`].
    pub fn read(&mut self, items: &Items) -> Result<()> {
        self.revision = items.revision(&self.head())?.unwrap_or(0);
        Ok(())
    }

    /// Reads the marked executions. For a request that only started its tool, that is the tool's.
    pub async fn find(&mut self, journals: &Journals) -> Result<Marked> {
        let mut marked = Marked::default();
        if self.revision == 0 {
            return Ok(marked);
        }
        let mut ids = journals
            .store
            .partition::<ExecutionId>(&self.partition)
            .await?;
        ids.sort_by_key(|id| id.0);
        ids.dedup();
        ids.retain(|id| !self.settled.contains(id));

        let mut ended = Vec::new();
        for id in ids {
            let request = journals.marked_execution(id).await?;
            let work = match request.task() {
                Some(task) => journals.marked_execution(task).await?,
                None => request.clone(),
            };
            if work.awaits_settlement() {
                marked.waiting = Some(work);
            } else if !work.status().is_final() {
                marked.unfinished = Some(work);
            } else {
                match journals.fate_of(&work).await? {
                    Fate::InDoubt => marked.waiting = Some(work),
                    // Its marker stays, since a payment that has failed may yet turn out to be made.
                    Fate::Undone => {}
                    Fate::NeverMade if !request.took_effect() => self.settled.push(id),
                    Fate::NeverMade | Fate::Made => ended.push((id, work)),
                }
            }
        }
        // A task that has paid comes before a later one that was started and paid nothing.
        ended.sort_by_key(|(_, work)| (work.took_effect(), work.frame_start().at));
        marked.paid = ended.pop().map(|(_, work)| work);
        self.settled.extend(ended.into_iter().map(|(id, _)| id));
        Ok(marked)
    }

    /// Returns the writes that mark an execution, for a call tree that has nothing on record yet.
    /// Of two such requests one wins, and the other starts again and finds the winner.
    pub fn mark_if_first(&self, id: ExecutionId) -> Result<Vec<Write>> {
        self.writes(Write::replace(self.head(), self.revision, &id)?, id)
    }

    /// Returns the writes that mark an execution, whatever else has been marked.
    pub fn mark(&self, id: ExecutionId) -> Result<Vec<Write>> {
        self.writes(Write::put(self.head(), &id)?, id)
    }

    fn writes(&self, head: Write, id: ExecutionId) -> Result<Vec<Write>> {
        let mut writes = vec![head, Write::put(self.marker(id), &id)?];
        let cleared = self.settled.iter().take(CLEARED_PER_COMMIT);
        writes.extend(cleared.map(|settled| Write::delete(self.marker(*settled))));
        Ok(writes)
    }
}
