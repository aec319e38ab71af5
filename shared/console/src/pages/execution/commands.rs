//! Handles the forms that confirm a command on an execution: cancel, replay and rerun.

use std::sync::Arc;

use axum::response::Response;
use remit_base::{Code, Error, Result};
use remit_engine::{EarlierWrites, Progress, RerunOptions};
use remit_journal::{ExecutionId, Status};

use super::confirm;
use crate::view::{links, urls};
use crate::web::context::RequestContext;
use crate::web::response;

/// Runs the command that the form names, and redirects to the execution that results.
pub async fn run_command(context: Arc<RequestContext>) -> Result<Response> {
    let engine = &context.engine;
    let caller = &context.caller;
    let fields = &context.fields;
    let id = ExecutionId(fields.parse_required("id")?);
    let answer = match fields.text("do") {
        "cancel" => engine.cancel(caller, id).await?,
        "replay" => {
            let version = fields.parse_optional("at")?;
            let answer = engine.replay(caller, id, version).await?;
            // A replay that failed is worth seeing too, as long as it was recorded.
            if let Some(replay) = answer.execution_id {
                return Ok(response::redirect(urls::execution(replay)));
            }
            answer
        }
        "rerun" => {
            let options = RerunOptions {
                earlier_writes: EarlierWrites::Skip,
                idempotency_key: Some(fields.parse_required("key")?),
                basis: fields.optional("basis"),
            };
            match engine.rerun(caller, id, options).await {
                Err(stale) if stale.code == Code::VersionConflict => {
                    return confirm::ask_again(&context, &stale).await;
                }
                answer => answer?,
            }
        }
        _ => {
            return Err(Error::invalid_input(
                "the form asks for nothing that can be done",
            ));
        }
    };
    // A cancelled execution also ends with an error, but that is no failure of the command.
    if let Progress::Ended(Err(error)) = answer.progress
        && Status::of::<()>(&Err(error.clone())) == Status::Failed
    {
        return Err(error);
    }
    // A schedule's rerun is its action's own work, which the user may not be allowed to read.
    let resulting = links::execution(&context.viewer, answer.execution_id).await?;
    Ok(response::redirect(
        resulting.unwrap_or_else(|| urls::execution(id)),
    ))
}
