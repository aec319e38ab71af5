//! The page that asks whether to cancel, replay or rerun an execution. It has one command on it,
//! and never reloads by itself.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use remit_base::{Error, Result};
use remit_journal::Execution;
use uuid::Uuid;

use crate::pages::execution::controls::Controls;
use crate::pages::execution::detail::find_execution;
use crate::pages::execution::rerun_plan::RerunPlanView;
use crate::view::text;
use crate::web::context::RequestContext;
use crate::web::response;

#[derive(Template)]
#[template(path = "confirm_command.html")]
struct ConfirmationPage<'a> {
    execution: &'a Execution,
    title: String,
    /// The command, unless it cannot be given now.
    command: Option<Command>,
    reruns: Vec<Execution>,
    /// What a rerun would do, or why it would be refused, once a preview has found that out.
    plan: Option<Result<RerunPlanView>>,
    /// Why an earlier confirmation was refused.
    error: Option<&'a Error>,
}

enum Command {
    Cancel,
    Replay,
    /// A rerun, with its idempotency key.
    Rerun(Uuid),
}

/// Asks whether to give the command that the query's `do` names.
pub async fn confirm(context: Arc<RequestContext>) -> Result<Response> {
    render(&context, &find_execution(&context).await?, None, None).await
}

/// Previews a rerun, and asks whether to start it. This takes a form, since the preview reads from
/// outside systems and may ask a model, which no link from another site must be able to cause.
pub async fn confirm_rerun(context: Arc<RequestContext>) -> Result<Response> {
    render_plan(&context, None).await
}

/// Refuses the confirmation of a plan that no longer holds, and shows the present one.
pub(super) async fn ask_again(context: &RequestContext, stale: &Error) -> Result<Response> {
    render_plan(context, Some(stale)).await
}

async fn render_plan(context: &RequestContext, error: Option<&Error>) -> Result<Response> {
    let execution = &find_execution(context).await?;
    let plan = RerunPlanView::preview(context, execution.id()).await;
    render(context, execution, Some(plan), error).await
}

async fn render(
    context: &RequestContext,
    execution: &Execution,
    plan: Option<Result<RerunPlanView>>,
    error: Option<&Error>,
) -> Result<Response> {
    let controls = Controls::load(&context.viewer, execution).await?;
    let verb = context.fields.text("do");
    let mut reruns = Vec::new();
    let command = match verb {
        "cancel" => controls.may_cancel.then_some(Command::Cancel),
        "replay" => controls.may_replay.then_some(Command::Replay),
        "rerun" => {
            reruns = context.viewer.reruns(execution).await?;
            // The key comes with the request, so that going back to this page does not make a new one.
            let key = context.fields.parse_optional("key")?;
            let new_key = controls.rerun_key;
            new_key.map(|new_key| Command::Rerun(key.unwrap_or(new_key)))
        }
        _ => return Err(Error::invalid_input("the address names no command")),
    };
    let body = ConfirmationPage {
        execution,
        title: format!(
            "{} {}?",
            text::capitalize(verb),
            text::execution_title(execution)
        ),
        command,
        reruns,
        plan,
        error,
    };
    let page = context.render(&body.title, &body).await;
    Ok(response::with_error_status(error, page))
}
