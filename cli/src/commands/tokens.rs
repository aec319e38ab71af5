//! `remit token`, which creates, lists and revokes the tokens of clients.

use clap::Subcommand;
use remit_base::Result;

use crate::api::operations::create_token::{CreateTokenInput, NewToken};
use crate::api::operations::list_tokens::Token;
use crate::api::operations::{
    CreateToken, ListTokens, RevokeToken, create_token, list_tokens, revoke_token,
};
use crate::api::types::{Scope, State};
use crate::api::{Api, required};
use crate::print::{self, Format, or_empty, outln, timestamp};

/// The subcommands of `remit token`.
#[derive(Subcommand)]
pub enum Command {
    /// Print a new token. It is shown this once
    Create {
        #[arg(long)]
        client: String,
        /// `read`, `propose` or `subscribe` for the context server, `invoke` for MCP servers, `api`
        /// for everything that the client may do
        #[arg(long)]
        scope: Scope,
        /// A name for the agent that will hold it
        #[arg(long)]
        agent: Option<String>,
        #[arg(long, default_value = "90d")]
        expires: String,
    },
    /// List tokens, without their secrets
    List,
    /// Stop a token from working, from the next request on
    Revoke { id: String },
}

/// Runs `remit token`.
pub async fn run(api: &Api, command: Command, format: Format) -> Result<()> {
    match command {
        Command::Create {
            client,
            scope,
            agent,
            expires,
        } => {
            let input = CreateTokenInput {
                client,
                scope,
                agent,
                expires: Some(expires),
            };
            let created = create(api, input).await?;
            format.print(&created, || {
                print::line(&created.token);
                let expires = timestamp(created.expires.time);
                print::note(&format!("Token {} expires at {expires}.", created.id));
            })
        }
        Command::List => list(api, format).await,
        Command::Revoke { id } => revoke(api, &id, format).await,
    }
}

/// Creates a token, and returns it with its secret.
pub async fn create(api: &Api, input: CreateTokenInput) -> Result<NewToken> {
    let variables = create_token::Variables { input };
    let data = api.send::<CreateToken>(variables).await?;
    required(data.auth.create_token)
}

async fn list(api: &Api, format: Format) -> Result<()> {
    let variables = list_tokens::Variables::default();
    let tokens = api.list_all::<ListTokens>(variables).await?;
    format.print(&tokens, || {
        print::table(
            ["ID", "CLIENT", "SCOPE", "AGENT", "EXPIRES", ""],
            tokens.iter().map(row),
        );
    })
}

fn row(token: &Token) -> [String; 6] {
    let remark = if token.state == State::Deleted {
        "revoked"
    } else if token.void {
        "void, since its client was revoked"
    } else {
        ""
    };
    [
        token.id.clone(),
        token.client.clone(),
        token.scope.to_string(),
        or_empty(token.agent.as_ref()),
        timestamp(token.expires.time),
        remark.to_owned(),
    ]
}

async fn revoke(api: &Api, id: &str, format: Format) -> Result<()> {
    let variables = revoke_token::Variables { id: id.to_owned() };
    let data = api.send::<RevokeToken>(variables).await?;
    let token = required(data.auth.revoke_token)?;
    format.print(&token, || {
        outln!("The token {id} of {} is revoked.", token.client)
    })
}
