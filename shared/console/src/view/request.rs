//! One row of a list of executions. It stands for a whole request, with all that came of it.

use futures::future::try_join_all;
use remit_base::{Result, text};
use remit_engine::{Consequences, Viewer};
use remit_journal::{Execution, ExecutionId, Status};

use crate::view::failure;
use crate::view::intent::readable_intent;
use crate::view::outcome::OutcomeSummary;
use crate::view::person::Person;

const INTENT_BYTES: usize = 160;
const REFERENCES_SHOWN: usize = 3;

/// A request, as a list shows it.
pub struct RequestRow {
    /// The execution that the row is named after and leads to. For an MCP request that ran one
    /// tool, it is that tool's.
    pub execution: Execution,
    /// The MCP server that the tool was reached through.
    pub server: Option<String>,
    pub requester: Person,
    pub intent: Option<String>,
    pub references: Vec<String>,
    /// Why it failed, in a few words.
    pub reason: Option<String>,
    /// The rerun that has succeeded in its place, if it failed.
    pub finished_by: Option<ExecutionId>,
    pub outcome: OutcomeSummary,
}

impl RequestRow {
    /// Loads a row for the call tree of each execution, from as high in it as the user may read.
    pub async fn load_all(viewer: &Viewer, found: Vec<Execution>) -> Result<Vec<Self>> {
        let top = |execution: Execution| viewer.open(execution.root()).unwrap_or(execution);
        let requests = Vec::from_iter(found.into_iter().map(top));
        let consequences = viewer.consequences(&requests).await?;
        let rows = requests.iter().zip(consequences);
        try_join_all(rows.map(|(request, came)| Self::load(viewer, request, came))).await
    }

    async fn load(
        viewer: &Viewer,
        request: &Execution,
        mut consequences: Consequences,
    ) -> Result<Self> {
        let tool = only_tool(request, &consequences);
        // A task is the request's own work, and no batch of one.
        if let Some(task) = tool.as_ref().filter(|_| request.task().is_some()) {
            let executions = consequences.executions.iter();
            let its_own = task.started_within();
            let started = executions.filter(|execution| its_own.contains(&execution.id()));
            consequences.started = started.cloned().collect();
        }
        let server = tool.as_ref().map(|_| request.frame_start().action.clone());
        let execution = tool.unwrap_or_else(|| request.clone());
        let error = execution.end().and_then(|(_, end)| end.as_ref().err());
        let mut finished_by = None;
        if execution.failed_after_write() {
            let mut reruns = viewer.reruns(&execution).await?.into_iter();
            finished_by = reruns
                .find(|it| it.status() == Status::Succeeded)
                .map(|it| it.id());
        }
        let intent = readable_intent(viewer, request);
        Ok(Self {
            server,
            finished_by,
            requester: Person::from_credential(&request.header().credential),
            intent: intent.map(|intent| text::truncate(&intent, INTENT_BYTES)),
            references: first_references(&execution, &consequences),
            reason: error.map(failure::in_brief),
            outcome: OutcomeSummary::load(viewer, &consequences).await?,
            execution,
        })
    }
}

/// Returns the tool that an MCP request has called or started, if it ran just one.
fn only_tool(request: &Execution, consequences: &Consequences) -> Option<Execution> {
    let name = request.mcp_request()?.name.as_ref()?;
    let mut executions = consequences.executions.iter();
    let tool = executions.find(|it| it.parent() == Some(request.id()))?;
    (tool.frame_start().action == *name).then(|| tool.clone())
}

/// Returns a few references of an execution's call tree. Those of a batch's children are too many.
fn first_references(execution: &Execution, consequences: &Consequences) -> Vec<String> {
    let executions = consequences.executions.iter();
    let in_tree = executions.filter(|other| other.id().root() == execution.id().root());
    let mut references = Vec::new();
    for reference in in_tree.flat_map(Execution::references) {
        if references.len() < REFERENCES_SHOWN && !references.contains(reference) {
            references.push(reference.clone());
        }
    }
    references
}
