//! An execution's steps with their decisions, and its transcript.

use async_graphql::{ComplexObject, Context, Object, SimpleObject};
use remit_authority::Decision;
use remit_base::{Error, Result, Time};
use remit_record::execution::{self, Execution, ExecutionId, Happening, Outcome, Payload};
use uuid::Uuid;

use super::approval::Review;
use super::scalars::{Json, Operation, StepOutcome, Verdict};
use super::session;

#[derive(SimpleObject)]
pub struct Failure {
    code: &'static str,
    message: String,
    hint: Option<String>,
    /// The `status` and `body` of an outside system's answer.
    upstream: Option<Json>,
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        Self {
            code: error.code.as_str(),
            message: error.full_message(),
            hint: error.hint.clone(),
            upstream: error.upstream.as_ref().map(|upstream| Json(serde_json::json!(upstream))),
        }
    }
}

#[derive(SimpleObject)]
pub struct LayerVerdict {
    /// A client's principal, or an action's name.
    layer: String,
    /// The version whose policies decided.
    version: u64,
    verdict: Verdict,
    /// Its name, or its place in the list: `#1` is the first.
    policy: Option<String>,
    /// Why the layer is closed, or which assertion could not be evaluated.
    note: Option<String>,
}

pub fn verdicts(decision: &Decision) -> Vec<LayerVerdict> {
    let show = |remit_authority::LayerVerdict { layer, version, verdict, policy, note, .. }| LayerVerdict {
        layer,
        version,
        verdict: verdict.into(),
        policy,
        note,
    };
    decision.layers.iter().cloned().map(show).collect()
}

pub struct Step<'a> {
    pub of: &'a Execution,
    pub step: &'a execution::Step,
}

#[Object]
impl Step<'_> {
    async fn at(&self) -> Time {
        self.step.at
    }

    async fn operation(&self) -> Operation {
        self.step.operation.into()
    }

    async fn resource(&self) -> &str {
        &self.step.resource
    }

    /// What assertions saw as `context.document`.
    async fn document(&self, ctx: &Context<'_>) -> Result<Option<Json>> {
        session(ctx).payload(self.of, &self.step.document).await.map(Some)
    }

    async fn outcome(&self) -> StepOutcome {
        self.of.standing(self.step).into()
    }

    async fn result(&self, ctx: &Context<'_>) -> Result<Option<Json>> {
        let Some(Ok(result)) = self.of.given_by(self.step) else { return Ok(None) };
        session(ctx).payload(self.of, result).await.map(Some)
    }

    async fn error(&self) -> Option<Failure> {
        self.of.given_by(self.step)?.err().map(Failure::from)
    }

    /// Each layer's verdict, the caller's first. Empty when the chain was never asked.
    async fn decision(&self) -> Vec<LayerVerdict> {
        verdicts(&self.step.decision)
    }

    async fn approval(&self) -> Option<Review> {
        self.step.approval.as_ref().map(Review::from)
    }

    async fn reconciliation(&self) -> Option<Review> {
        self.step.reconciliation.as_ref().map(Review::from)
    }

    /// How often a write to an outside system was dispatched.
    async fn sends(&self) -> Option<usize> {
        self.step.dispatch.as_ref().map(|dispatch| dispatch.sends)
    }

    /// The version of the connection that it was sent through.
    async fn connection_version(&self) -> Option<u64> {
        self.step.dispatch.as_ref().map(|dispatch| dispatch.version)
    }

    /// The execution that this step called or started, or whose result it repeated.
    async fn execution_id(&self) -> Option<Uuid> {
        self.of.reached_by(self.step).map(|id| id.0)
    }
}

#[derive(SimpleObject)]
#[graphql(complex)]
pub struct TranscriptEvent<'a> {
    /// `log`, `tool.input`, `tool.output`, `tool.error` or `tool.start`. An invocation's last is `output`,
    /// `error` or `paused`.
    #[graphql(name = "type")]
    kind: &'static str,
    at: Time,
    /// The callee's for a tool event, and otherwise the execution's own.
    execution_id: Uuid,
    #[graphql(skip)]
    of: &'a Execution,
    #[graphql(skip)]
    payload: Payload,
}

#[ComplexObject]
impl TranscriptEvent<'_> {
    async fn content(&self, ctx: &Context<'_>) -> Result<Option<Json>> {
        session(ctx).payload(self.of, &self.payload).await.map(Some)
    }
}

pub fn transcript(of: &Execution) -> impl Iterator<Item = TranscriptEvent<'_>> {
    let event = move |kind, at, id: ExecutionId, payload| TranscriptEvent { kind, at, execution_id: id.0, of, payload };
    let ending = move |[good, bad]: [&'static str; 2], at, id, outcome: &Result<Payload>| match outcome {
        Ok(output) => event(good, at, id, output.clone()),
        Err(error) => event(bad, at, id, Payload::Is(remit_http::describe(error).into())),
    };
    of.happenings().flat_map(move |happening| match happening {
        Happening::Logged(at, line) => {
            vec![event("log", *at, of.id(), Payload::Is(serde_json::Value::from(line.as_str()).into()))]
        }
        Happening::Stepped(number) => match of.step(*number) {
            Some(execution::Step { at, document, outcome: Outcome::Called(callee), .. }) => {
                let id = of.id().with_frame(*callee);
                let output =
                    of.end_of_call(*callee).map(|(at, outcome)| ending(["tool.output", "tool.error"], at, id, outcome));
                std::iter::once(event("tool.input", *at, id, document.clone())).chain(output).collect()
            }
            Some(execution::Step { at, document, outcome: Outcome::Started(id), .. }) => {
                vec![event("tool.start", *at, *id, document.clone())]
            }
            _ => Vec::new(),
        },
        Happening::Resumed(_) | Happening::Released => Vec::new(),
        Happening::Paused(at, cause) => {
            vec![event("paused", *at, of.id(), Payload::Is(remit_http::describe(cause).into()))]
        }
        Happening::Ended(at, outcome) => vec![ending(["output", "error"], *at, of.id(), outcome)],
    })
}
