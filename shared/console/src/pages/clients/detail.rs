//! The page of a client or a person: their policies, budgets, tokens and history.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use futures::future::try_join_all;
use remit_base::{Code, Error, Result};
use remit_definitions::Client;
use remit_engine::{Viewer, unless_denied};
use remit_repository::Version;

use super::profile::{Profile, state_name};
use crate::view::budgets::{BudgetOwner, BudgetUsage};
use crate::view::policies::PolicyRow;
use crate::view::tokens::{self, TokenRow};
use crate::view::versions::Versions;
use crate::view::{links, urls};
use crate::web::context::RequestContext;

const VERSIONS_PER_PAGE: usize = 20;
const TOKENS_SHOWN: usize = 20;

#[derive(Template)]
#[template(path = "client.html")]
struct ClientPage<'a> {
    profile: &'a Profile,
    /// The client whose policies are shown: a version of their own, or else their issuer's.
    client: Option<Arc<Version<Client>>>,
    /// Whether that is an earlier version.
    is_old: bool,
    policies: Vec<PolicyRow>,
    budgets: Vec<BudgetUsage>,
    tokens: Vec<TokenRow>,
    has_more_tokens: bool,
    /// The history of their own client.
    history: Option<Versions>,
    next_page: Option<String>,
    may_change: bool,
    may_list_executions: bool,
}

/// Shows the query's `principal`. Their own client is shown at `version`, and compared with the
/// version `against`. The defaults are the latest version and the one before it.
pub async fn show(context: Arc<RequestContext>) -> Result<Response> {
    let viewer = &context.viewer;
    let fields = &context.fields;
    let principal = fields.text("principal");
    let profile = &Profile::find(viewer, principal).await?;
    let mut client = profile.shared.clone();
    let mut history = None;
    let mut next_page = None;
    if let Some(latest) = &profile.own {
        let number = fields.parse_optional("version")?.unwrap_or(latest.number);
        let selected = find_version(viewer, principal, number).await?;
        // Versions count from 1, so the first has nothing to be compared with.
        let against = match fields.parse_optional("against")?.unwrap_or(number - 1) {
            0 => None,
            number => Some(find_version(viewer, principal, number).await?),
        };
        let request = context.page_request(VERSIONS_PER_PAGE)?;
        let page = viewer.client_history(principal, &request).await?;
        next_page = context.next_page_url(&page);
        history = Some(Versions::new(
            &selected,
            against.as_deref(),
            page,
            state_name,
        )?);
        client = Some(selected);
    }
    let numbers = client.as_ref().zip(profile.own.as_ref());
    let is_old = numbers.is_some_and(|(shown, latest)| shown.number != latest.number);

    let mut policies = Vec::new();
    let mut budgets = Vec::new();
    if let Some(client) = &client {
        policies = PolicyRow::list(&client.definition.policies);
        let owner = BudgetOwner {
            is_current: !is_old,
            ..BudgetOwner::of_client(&client.definition)
        };
        budgets = BudgetUsage::load_all(viewer, &owner).await?;
    }
    let all_tokens =
        unless_denied(tokens::matching(viewer, |token| token.client == principal).await)?;
    let has_more_tokens = all_tokens.len() > TOKENS_SHOWN;
    let shown_tokens = all_tokens.into_iter().take(TOKENS_SHOWN);
    let body = ClientPage {
        profile,
        client,
        is_old,
        policies,
        budgets,
        tokens: try_join_all(shown_tokens.map(|token| TokenRow::load(viewer, token))).await?,
        has_more_tokens,
        history,
        next_page,
        may_change: !is_old && profile.may_be_changed_by(viewer),
        may_list_executions: links::may_list_executions(viewer),
    };
    Ok(context.render(profile.label(), &body).await)
}

async fn find_version(
    viewer: &Viewer,
    principal: &str,
    number: u64,
) -> Result<Arc<Version<Client>>> {
    let found = viewer.client(principal, Some(number)).await?;
    found.ok_or_else(|| {
        Error::new(
            Code::NotFound,
            format!("the client has no version {number}"),
        )
    })
}
