//! The demo's agent: an MCP client with a token of its own.

use remit_base::{Error, Result};
use remit_outbound::client_for;
use rmcp::model::{CallToolRequestParams, CallToolResult};
use rmcp::service::RunningService;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Value, json};

use crate::api::Api;
use crate::api::operations::create_token::CreateTokenInput;
use crate::api::types::Scope;
use crate::commands::tokens;

/// An MCP client that is connected to one of Remit's MCP servers.
pub struct Agent {
    mcp: RunningService<RoleClient, ()>,
}

impl Agent {
    /// Creates a token for `client`, and connects with it to the MCP server named `server`.
    pub async fn connect(api: &Api, client: &str, server: &str) -> Result<Self> {
        let token = create_token(api, client, Scope::Invoke, None).await?;
        Self::connect_with(api, token, &format!("/mcp/{server}")).await
    }

    /// Connects with a token to the MCP endpoint at `path`.
    pub async fn connect_with(api: &Api, token: String, path: &str) -> Result<Self> {
        let url = format!("{}{path}", api.url());
        let config = StreamableHttpClientTransportConfig::with_uri(url).auth_header(token);
        let http = client_for(api.url()).build().map_err(Error::internal)?;
        let transport = StreamableHttpClientTransport::with_client(http, config);
        // rmcp takes `()` as a client that handles no requests from the server.
        let mcp = ().serve(transport).await.map_err(Error::internal)?;
        Ok(Self { mcp })
    }

    /// Returns the names of the tools that the server offers.
    pub async fn tool_names(&self) -> Result<Vec<String>> {
        let tools = self.mcp.list_all_tools().await.map_err(Error::internal)?;
        Ok(tools.iter().map(|tool| tool.name.to_string()).collect())
    }

    /// Calls a tool with a JSON object of arguments.
    pub async fn call(&self, tool: &'static str, arguments: Value) -> Result<CallToolResult> {
        self.mcp
            .call_tool(request(tool, arguments)?)
            .await
            .map_err(Error::internal)
    }

    /// Does what [`Self::call`] does, and labels the request with a session's id.
    pub async fn call_in_session(
        &self,
        tool: &'static str,
        arguments: Value,
        session: &str,
    ) -> Result<CallToolResult> {
        let mut request = request(tool, arguments)?;
        request.meta =
            serde_json::from_value(json!({"remit/sessionId": session})).map_err(Error::internal)?;
        self.mcp.call_tool(request).await.map_err(Error::internal)
    }
}

fn request(tool: &'static str, arguments: Value) -> Result<CallToolRequestParams> {
    let arguments = serde_json::from_value(arguments).map_err(Error::internal)?;
    Ok(CallToolRequestParams::new(tool).with_arguments(arguments))
}

/// Returns the text of a tool's result, which is what a model would read.
pub fn result_text(result: &CallToolResult) -> &str {
    match result.content.first().and_then(|content| content.as_text()) {
        Some(content) => &content.text,
        None => "",
    }
}

/// Returns the id of the execution that a tool's result names.
pub fn execution_id(result: &CallToolResult) -> Option<&str> {
    result.meta.as_ref()?.get("remit/executionId")?.as_str()
}

/// Creates a token for `client`, which may name the agent that holds it, and returns its secret.
pub async fn create_token(
    api: &Api,
    client: &str,
    scope: Scope,
    agent: Option<&str>,
) -> Result<String> {
    let input = CreateTokenInput {
        client: client.to_owned(),
        scope,
        agent: agent.map(str::to_owned),
        expires: None,
    };
    Ok(tokens::create(api, input).await?.token)
}
