//! Creating a token, and the page that shows its secret.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use chrono::TimeDelta;
use remit_authority::{Operation, resource};
use remit_base::{Error, Result};
use remit_definitions::action::{Action, Kind};
use remit_engine::{Question, TokenRequest, Viewer};
use remit_http::BaseUrl;
use remit_identity::{Scope, Token};
use serde_json::{Map, json};

use super::list;
use crate::web::context::RequestContext;
use crate::web::fields::Fields;

/// How long a form that is sent again still gets the secret. After a double click, the browser
/// shows only the second reply.
const REPEAT_TIME: TimeDelta = TimeDelta::seconds(30);

#[derive(Template)]
#[template(path = "token.html")]
struct NewTokenPage {
    /// The secret, unless the form was sent again too late to be shown it.
    secret: Option<String>,
    token: Token,
    /// The JSON to paste into an MCP client's settings.
    configuration: String,
    /// Whether the configuration names a real server, as opposed to a placeholder.
    has_server: bool,
}

/// An MCP server that a new token can be used with.
struct McpEndpoint {
    name: String,
    path: String,
}

impl McpEndpoint {
    fn new(name: &str, path: &str) -> Self {
        Self {
            name: name.to_owned(),
            path: path.to_owned(),
        }
    }
}

/// Creates a token and shows its secret, this one time. If that is refused, this shows the form
/// again as the user filled it in.
pub async fn create(context: Arc<RequestContext>) -> Result<Response> {
    match create_token(&context).await {
        Ok(body) => Ok(context.render("New token", &body).await),
        Err(error) => list::render(&context, Some(&error)).await,
    }
}

async fn create_token(context: &RequestContext) -> Result<NewTokenPage> {
    let request = parse_token_request(&context.fields)?;
    // The servers are looked up first, so that nothing can fail between creating the secret and
    // showing it.
    let mut endpoints = if request.scope == Scope::Invoke {
        usable_servers(&context.viewer, &request.client).await?
    } else {
        vec![McpEndpoint::new("remit", "/mcp")]
    };
    let has_server = !endpoints.is_empty();
    if !has_server {
        endpoints.push(McpEndpoint::new("remit", "/mcp/SERVER"));
    }
    let author = context.engine.author(&context.caller).await?;
    let (secret, token) = author
        .create_token_from(&context.token_seed(), request)
        .await?;
    let is_new = !token.is_deleted() && context.viewer.now() - token.at < REPEAT_TIME;
    Ok(NewTokenPage {
        configuration: client_configuration(&context.base_url, endpoints, &secret),
        secret: is_new.then_some(secret),
        token: token.definition,
        has_server,
    })
}

fn parse_token_request(fields: &Fields) -> Result<TokenRequest> {
    let client = fields.parse_required("client")?;
    let scope = fields.parse_required("scope")?;
    if scope == Scope::Api {
        return Err(
            Error::invalid_input("the console makes tokens for agents alone")
                .hint("`remit token create` makes a full one."),
        );
    }
    let lifetime: humantime::Duration = fields.parse_required("lifetime")?;
    Ok(TokenRequest {
        client,
        scope,
        agent: fields.optional("agent"),
        lifetime: Some(lifetime.into()),
    })
}

fn client_configuration(
    BaseUrl(base_url): &BaseUrl,
    endpoints: Vec<McpEndpoint>,
    secret: &str,
) -> String {
    let mut servers = Map::new();
    for endpoint in endpoints {
        let server = json!({
            "type": "http",
            "url": format!("{base_url}{}", endpoint.path),
            "headers": {"Authorization": format!("Bearer {secret}")},
        });
        servers.insert(endpoint.name, server);
    }
    format!("{:#}", json!({"mcpServers": servers}))
}

/// Returns the MCP servers that `client` may invoke, as far as the user is allowed to find out.
async fn usable_servers(viewer: &Viewer, client: &str) -> Result<Vec<McpEndpoint>> {
    let mut endpoints = Vec::new();
    for action in viewer.live::<Action>().await? {
        let name = action.name();
        if action.definition.kind() == Kind::McpServer && may_invoke(viewer, client, name).await {
            endpoints.push(McpEndpoint::new(name, &format!("/mcp/{name}")));
        }
    }
    Ok(endpoints)
}

async fn may_invoke(viewer: &Viewer, client: &str, action: &str) -> bool {
    let question = Question {
        principal: client.to_owned(),
        claims: json!({}),
        origin: None,
        through: Vec::new(),
        input: None,
        operation: Operation::Invoke,
        resource: resource::action(action),
        document: json!({}),
    };
    let Ok(explanation) = viewer.explain(question).await else {
        return false;
    };
    explanation
        .decisions
        .first()
        .is_some_and(|(_, decision)| decision.refusing_layer().is_none())
}
