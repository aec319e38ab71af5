//! The page for an MCP session, or for the session of one of Remit's own agents. It lists each
//! request, with the reason that the agent gave beside the steps that the record shows.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use futures::future::try_join_all;
use remit_authority::Operation;
use remit_base::{Error, Result, limits};
use remit_engine::{SortOrder, Viewer};
use remit_journal::{Direction, Execution, Filter, Outcome, Step, StepStatus};
use remit_repository::PageRequest;
use uuid::Uuid;

use crate::view::payment::describe_details;
use crate::view::person::Person;
use crate::view::{urls, values};
use crate::web::context::RequestContext;

const REQUESTS_PER_PAGE: usize = 40;
const MAX_STEPS_PER_REQUEST: usize = 12;

#[derive(Template)]
#[template(path = "session.html")]
struct SessionPage<'a> {
    id: &'a str,
    /// Whether the id is an MCP client's label, and not that of an agent's session.
    is_label: bool,
    requests: Vec<RequestSummary>,
    next_page: Option<String>,
}

struct RequestSummary {
    execution: Execution,
    requester: Person,
    intent: Option<String>,
    /// Whether the request only set up the connection or listed what the server offers.
    is_handshake: bool,
    /// Whether all that it asked for had been done before.
    only_repeats: bool,
    error: Option<Error>,
    steps: Vec<StepSummary>,
    /// Whether some steps are left out, for lack of space or because the user may not read them.
    is_partial: bool,
}

struct StepSummary {
    url: String,
    description: String,
    amount: String,
    /// The step's status, or that of the work which it started.
    status: &'static str,
}

/// Shows the requests of the session that the query's `id` names, oldest first.
pub async fn show(context: Arc<RequestContext>) -> Result<Response> {
    let viewer = &context.viewer;
    let id = context.fields.untrimmed("id");
    if id.is_empty() {
        return Err(Error::invalid_input("the id is missing"));
    }
    let filter = Filter {
        session_id: Some(id.to_owned()),
        requests_only: true,
        ..Filter::default()
    };
    let request = context.page_request(REQUESTS_PER_PAGE)?;
    let agent_session = agent_session(viewer, id).await?;
    let page = match agent_session {
        Some(session) => viewer.turn_executions(session, &request).await?,
        None => {
            viewer
                .executions(&filter, SortOrder::OldestFirst, &request)
                .await?
        }
    };
    let next_page = context.next_page_url(&page);
    let summaries = page
        .nodes
        .into_iter()
        .map(|(_, execution)| summarize_request(viewer, execution));
    let body = SessionPage {
        id,
        is_label: agent_session.is_none(),
        requests: try_join_all(summaries).await?,
        next_page,
    };
    Ok(context.render("Session", &body).await)
}

/// Returns the id as that of an agent's session, if there is one whose first turn the user may read.
async fn agent_session(viewer: &Viewer, id: &str) -> Result<Option<Uuid>> {
    let Ok(id) = id.parse() else { return Ok(None) };
    Ok(viewer.has_readable_turn(id).await?.then_some(id))
}

async fn summarize_request(viewer: &Viewer, execution: Execution) -> Result<RequestSummary> {
    let request = PageRequest::new(limits::PAGE_NODES, None)?;
    let descendants = viewer
        .lineage(&execution, Direction::Downstream, &request)
        .await?;
    let mut is_partial = descendants.has_next;
    let mut readable = vec![execution.clone()];
    for (_, relative) in descendants.nodes {
        match viewer.open(relative.execution) {
            Ok(descendant) => readable.push(descendant),
            Err(_) => is_partial = true,
        }
    }

    let mut candidates = candidate_steps(&readable);
    is_partial |= candidates.len() > MAX_STEPS_PER_REQUEST;
    keep_most_important(&mut candidates);
    let mut steps = Vec::new();
    for candidate in candidates {
        steps.push(candidate.summarize(viewer, &readable).await?);
    }

    let error = match execution.end() {
        Some((_, Err(error))) => Some(error.clone()),
        _ => None,
    };
    let names_nothing = execution
        .mcp_request()
        .is_some_and(|request| request.name.is_none());

    Ok(RequestSummary {
        only_repeats: !is_partial && Execution::all_only_repeat(&readable),
        requester: Person::from_credential(&execution.header().credential),
        intent: execution.header().intent().cloned(),
        is_handshake: names_nothing && error.is_none() && readable.len() == 1,
        error,
        steps,
        is_partial,
        execution,
    })
}

/// A step that a request's summary might list.
struct CandidateStep<'a> {
    execution: &'a Execution,
    index: usize,
    step: &'a Step,
    status: StepStatus,
}

impl CandidateStep<'_> {
    /// Reports whether this is a call that ran, and so is represented by the callee's own steps.
    /// Started work is not, since it may have taken none yet.
    fn is_call_that_ran(&self) -> bool {
        let is_call = self.step.operation == Operation::Invoke
            && !matches!(self.step.outcome, Outcome::Started(_));
        if !is_call || self.status == StepStatus::Repeated {
            return false;
        }
        self.status == StepStatus::Succeeded || self.execution.step_target(self.step).is_some()
    }

    fn had_no_effect(&self) -> bool {
        matches!(
            self.status,
            StepStatus::Denied
                | StepStatus::Failed
                | StepStatus::Repeated
                | StepStatus::Rejected
                | StepStatus::Expired
        )
    }

    async fn summarize(&self, viewer: &Viewer, readable: &[Execution]) -> Result<StepSummary> {
        if let Outcome::Started(id) = self.step.outcome {
            let name = self.step.resource.rsplit('.').next().unwrap_or_default();
            let description = format!("Start {name}");
            let started = readable.iter().find(|execution| execution.id() == id);
            return Ok(StepSummary {
                url: started.map_or_else(
                    || urls::step(self.execution, self.index),
                    |_| urls::execution(id),
                ),
                description,
                amount: String::new(),
                status: started.map_or("HANDED_OVER", |started| started.status().as_str()),
            });
        }
        let step = self.step;
        let (description, _) =
            describe_details(&step.operation, &step.resource, step.payment.as_deref());
        // A payment can fail or be voided long after its step has succeeded.
        let payment = viewer.payment_of_step(self.execution, self.index).await?;
        let payment = payment.filter(|_| self.status == StepStatus::Succeeded);
        Ok(StepSummary {
            url: urls::step(self.execution, self.index),
            description,
            amount: values::step_amount(viewer, self.execution, step).await?,
            status: payment.map_or(self.status.as_str(), |payment| payment.status.as_str()),
        })
    }
}

fn candidate_steps(executions: &[Execution]) -> Vec<CandidateStep<'_>> {
    let mut candidates = Vec::new();
    for execution in executions {
        for (index, step) in execution.numbered_steps() {
            let candidate = CandidateStep {
                execution,
                index,
                step,
                status: execution.step_status(step),
            };
            if !candidate.is_call_that_ran() {
                candidates.push(candidate);
            }
        }
    }
    candidates
}

/// Keeps as many steps as a summary shows, in order of time.
///
/// Writes that happened, or still may, are kept first. An agent therefore cannot hide one behind a
/// large number of reads or refused steps.
fn keep_most_important(candidates: &mut Vec<CandidateStep>) {
    candidates.sort_by_key(|candidate| {
        let is_read = candidate.step.operation == Operation::Select;
        (is_read, candidate.had_no_effect(), candidate.step.at)
    });
    candidates.truncate(MAX_STEPS_PER_REQUEST);
    candidates.sort_by_key(|candidate| candidate.step.at);
}
