//! The list of executions, with its search box and filters.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use remit_base::{Result, text};
use remit_definitions::action;
use remit_engine::{SortOrder, Viewer};
use remit_journal::{Execution, ExecutionId, Filter, Status, Trace};

use crate::view::intent::readable_intent;
use crate::view::person::Person;
use crate::view::urls;
use crate::web::context::RequestContext;
use crate::web::fields::Fields;
use crate::web::response;

const EXECUTIONS_PER_PAGE: usize = 50;
const MAX_INTENT_LENGTH: usize = 160;
const SEARCH_FIELD: &str = "q";
const FILTER_FIELDS: [&str; 5] = ["action", "who", "status", "from", "to"];

#[derive(Template)]
#[template(path = "executions.html")]
struct ExecutionsPage<'a> {
    fields: &'a Fields,
    is_filtered: bool,
    /// The search term, if it is the id of a session in the results.
    session: Option<String>,
    rows: Vec<ExecutionRow>,
    next_page: Option<String>,
}

struct ExecutionRow {
    execution: Execution,
    requester: Person,
    intent: Option<String>,
    error_code: Option<&'static str>,
}

impl ExecutionRow {
    fn new(viewer: &Viewer, execution: Execution) -> Self {
        let intent = readable_intent(viewer, &execution);
        let error_code = match execution.end() {
            Some((_, Err(error))) => Some(error.code.as_str()),
            _ => None,
        };
        Self {
            requester: Person::from_credential(&execution.header().credential),
            intent: intent.map(|intent| text::truncate(&intent, MAX_INTENT_LENGTH)),
            error_code,
            execution,
        }
    }
}

/// Lists the executions that match the query. A search for an execution's id redirects to it.
pub async fn list(context: Arc<RequestContext>) -> Result<Response> {
    let viewer = &context.viewer;
    let fields = &context.fields;
    if let Some(id) = existing_execution_id(viewer, fields.text(SEARCH_FIELD)).await {
        return Ok(response::redirect(urls::execution(id)));
    }

    let filter = parse_filter(fields)?;
    let request = context.page_request(EXECUTIONS_PER_PAGE)?;
    let page = viewer
        .executions(&filter, SortOrder::NewestFirst, &request)
        .await?;
    let next_page = context.next_page_url(&page);
    let rows: Vec<ExecutionRow> = page
        .nodes
        .into_iter()
        .map(|(_, execution)| ExecutionRow::new(viewer, execution))
        .collect();
    let session = rows
        .iter()
        .filter_map(|row| row.execution.header().session.as_ref())
        .map(|session| session.id.clone())
        .find(|id| filter.labels.contains(id));
    let body = ExecutionsPage {
        fields,
        is_filtered: FILTER_FIELDS.iter().any(|name| fields.contains(name)),
        session,
        rows,
        next_page,
    };
    Ok(context.render("Executions", &body).await)
}

/// Returns the search term as an id, if it names an execution that the user may read. Its form
/// alone does not tell, because a reference or a session's id can be a UUID too.
async fn existing_execution_id(viewer: &Viewer, term: &str) -> Option<ExecutionId> {
    let id = ExecutionId(term.parse().ok()?);
    match viewer.execution(id).await {
        Ok(Some(_)) => Some(id),
        Ok(None) | Err(_) => None,
    }
}

fn parse_filter(fields: &Fields) -> Result<Filter> {
    let mut filter = Filter {
        action_id: fields.optional("action").as_deref().map(action::id),
        party: fields.optional("who"),
        status: fields.parse_optional("status")?,
        created_from: fields.parse_time("from")?,
        created_to: fields.parse_time("to")?,
        ..Filter::default()
    };
    if let Some(term) = fields.optional(SEARCH_FIELD) {
        let trimmed = match Trace::read(&term) {
            Some(trace) => trace.id().to_owned(),
            None => term,
        };
        // Whitespace at either end may be an accident of pasting, or part of the value, so the
        // search is for both forms.
        let untrimmed = fields.untrimmed(SEARCH_FIELD).to_owned();
        filter.labels.extend([trimmed, untrimmed]);
    }
    Ok(filter)
}
