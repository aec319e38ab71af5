//! `remit demo`, which runs two examples on a temporary server, with a real MCP client as the
//! agent. It fails if a refund does not go as the example's definitions say.

mod agent;
mod ledger;
mod narration;
mod provider;

use remit_base::{Error, Result};

use crate::api::Api;
use crate::local::{Folder, Server};
use crate::print::outln;

/// Runs `remit demo`.
pub async fn run() -> Result<()> {
    let scratch = tempfile::tempdir().map_err(Error::internal)?;
    let server = Server::bind(0).await?;
    let folder = Folder::open(&scratch.path().join("data"), &server.url()).await?;
    let api = Api::new(&server.url(), &folder.admin_token)?;
    tokio::spawn(server.serve(folder.engine.clone(), std::future::pending()));

    ledger::run(&api, scratch.path()).await?;
    provider::run(&api, scratch.path()).await?;
    outln!();
    outln!("To make it your own: `remit init`, then `remit dev`.");
    Ok(())
}
