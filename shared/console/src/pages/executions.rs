//! The list of executions, with its search box and filters. It has one row for each request.

use std::collections::BTreeSet;
use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use remit_base::{Result, keyword_enum, text};
use remit_definitions::action;
use remit_engine::{SortOrder, Viewer, spellings, unless_denied};
use remit_journal::{ExecutionId, Filter, Status, Trace};

use crate::view::request::RequestRow;
use crate::view::urls;
use crate::view::who::{self, Who};
use crate::web::context::RequestContext;
use crate::web::fields::Fields;
use crate::web::response;

const REQUESTS_PER_PAGE: usize = 50;
const SEARCH_FIELD: &str = "q";
const FILTER_FIELDS: [&str; 5] = ["action", "who", "status", "from", "to"];

keyword_enum! {
    /// The tabs of the list, other than the first.
    pub enum Tab {
        Denied = "denied",
        Unfinished = "unfinished",
        FailedAfterWrite = "failed-after-write",
        Everything = "everything",
    }
}

impl Tab {
    fn label(self) -> &'static str {
        match self {
            Self::Denied => "Denied",
            Self::Unfinished => "Unfinished",
            Self::FailedAfterWrite => "Failed after a write",
            Self::Everything => "With lists, pings and reads",
        }
    }
}

#[derive(Template)]
#[template(path = "executions.html")]
struct ExecutionsPage<'a> {
    fields: &'a Fields,
    is_filtered: bool,
    /// The names that the Who filter offers.
    names: BTreeSet<String>,
    /// The search term, if it is the id of a session in the results.
    session: Option<String>,
    rows: Vec<RequestRow>,
    next_page: Option<String>,
}

/// Lists the requests that match the query. A search for the id of an execution, or of an agent's
/// session, redirects to it.
pub async fn list(context: Arc<RequestContext>) -> Result<Response> {
    let viewer = &context.viewer;
    let fields = &context.fields;
    if let Some(url) = page_with_id(viewer, fields.text(SEARCH_FIELD)).await? {
        return Ok(response::redirect(url));
    }

    let filter = parse_filter(viewer, fields).await?;
    let request = context.page_request(REQUESTS_PER_PAGE)?;
    let page = viewer
        .executions(&filter, SortOrder::NewestFirst, &request)
        .await?;
    let next_page = context.next_page_url(&page);
    let found = Vec::from_iter(page.nodes.into_iter().map(|(_, execution)| execution));
    let session = found
        .iter()
        .filter_map(|execution| execution.header().session.as_ref())
        .map(|session| session.id.clone())
        .find(|id| filter.labels.contains(id));
    let rows = RequestRow::load_all(viewer, found).await?;
    let body = ExecutionsPage {
        fields,
        is_filtered: FILTER_FIELDS.iter().any(|name| fields.contains(name)),
        names: who::offered(viewer, rows.iter().map(|row| &row.requester)).await,
        session,
        rows,
        next_page,
    };
    Ok(context.render("Executions", &body).await)
}

/// Returns the page of the execution or the agent session whose id is the search term, if the user
/// may read it. The term's form alone does not tell, because a reference can be a UUID too.
async fn page_with_id(viewer: &Viewer, term: &str) -> Result<Option<String>> {
    let Ok(id) = text::tidy(term).parse() else {
        return Ok(None);
    };
    if unless_denied(viewer.execution(ExecutionId(id)).await)?.is_some() {
        return Ok(Some(urls::execution(ExecutionId(id))));
    }
    Ok(viewer
        .has_readable_turn(id)
        .await?
        .then(|| format!("/console/session?id={id}")))
}

async fn parse_filter(viewer: &Viewer, fields: &Fields) -> Result<Filter> {
    let tab: Option<Tab> = fields.parse_optional("show")?;
    let who = Who::named(viewer, fields.optional("who")).await?;
    // Whoever names an action or a value asks for all that has it.
    let is_search = fields.contains("action") || fields.contains(SEARCH_FIELD);
    let is_plain = tab.is_none_or(|tab| tab == Tab::Everything) && !is_search;
    let mut filter = Filter {
        action_id: fields.optional("action").as_deref().map(action::id),
        party: who.subject,
        agent: who.agent,
        status: fields.parse_optional("status")?,
        created_from: fields.parse_time("from")?,
        created_to: fields.parse_time("to")?,
        denied: tab == Some(Tab::Denied),
        unfinished_roots: tab == Some(Tab::Unfinished),
        failed_after_write: tab == Some(Tab::FailedAfterWrite),
        skips_routine: tab.is_none() && !is_search,
        // Started work is summed up in its starter's row, unless it is what the filter is after.
        // Someone with narrower rights may be able to read it and not its starter.
        skips_started: is_plain && !fields.contains("status") && viewer.may_read_every_execution(),
        one_per_tree: true,
        ..Filter::default()
    };
    if let Some(term) = fields.optional(SEARCH_FIELD) {
        filter.labels = spellings(fields.untrimmed(SEARCH_FIELD));
        filter
            .labels
            .extend(Trace::read(&term).map(|trace| trace.id().to_owned()));
        filter.labels.push(term);
    }
    Ok(filter)
}
