//! One exchange with a model. The runner commits its reply before anything is done about it.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use remit_agents::{ModelFailure, Prompt, Reply};
use remit_authority::{Access, Basis, Operation};
use remit_base::text::quote;
use remit_base::{Code, Error, Result, limits};
use remit_definitions::action::Action;
use remit_definitions::action::model::{Location, Model};
use remit_journal::{Exchange, Step};
use remit_runner::{
    Effect, Plan, Prepared, ReadFailure, ReadPlan, Reading, StepContext, StepRequest,
};
use serde_json::json;

use crate::Engine;

const DEFAULT_OUTPUT_TOKENS: u64 = 4096;
/// A caller who waits has less time than most timeouts. With less than this left, a worker asks.
const LEAST_TIME_TO_ASK: Duration = Duration::from_secs(10);
const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(15 * 60);

/// Asks for a model's next reply.
pub struct AskModel<'a> {
    pub engine: &'a Engine,
    /// The agent's name.
    pub agent: &'a str,
    /// The model of the version that the turn runs at.
    pub model: &'a Model,
    pub prompt: &'a Arc<Prompt>,
    /// The number of this exchange in its turn, counted from 1.
    pub round: usize,
    /// What is left of the turn's tokens.
    pub tokens_left: u64,
}

impl Effect for AskModel<'_> {
    async fn prepare(&mut self, step: &StepContext<'_>) -> Result<Prepared> {
        let model = self.model;
        let document = json!({
            "location": model.location,
            "api": model.api,
            "url": model.url,
            "model": model.name,
            "round": self.round,
        });
        let access = Access::new(Operation::Invoke, Step::MODEL, document);

        let plan = self
            .with_latest_pins()
            .await?
            .and_then(|model| self.plan(model, step));
        Ok(StepRequest {
            basis: Basis::Ungoverned,
            ..StepRequest::new(access, plan)
        }
        .into())
    }
}

impl AskModel<'_> {
    /// Pins are like policies, in that the latest hold for work that began before them. A withdrawn
    /// build is sent nothing more, and a turn that has waited can go on with a newer one.
    async fn with_latest_pins(&self) -> Result<Result<Model>> {
        let registry = &self.engine.storage().registry;
        let latest = registry.definition_to_use::<Action>(self.agent).await?;
        let agent = latest.as_ref().and_then(|it| it.definition.as_agent());
        let mut model = self.model.clone();
        let Some(latest) = agent
            .map(|it| &it.model)
            .filter(|it| it.location == Location::Verified)
        else {
            return Ok(Ok(model));
        };
        if model.location != Location::Verified {
            let message = format!(
                "the check `location` failed: {} is VERIFIED now, and this turn runs at a version that is not",
                quote(self.agent)
            );
            let hint = "Nothing was sent. Run it again at the latest version.";
            return Ok(Err(Error::new(Code::VerificationFailed, message).hint(hint)));
        }
        model.pins.clone_from(&latest.pins);
        Ok(Ok(model))
    }

    fn plan(&self, model: Model, step: &StepContext<'_>) -> Result<Plan> {
        let timeout = model.timeout()?;
        let max_output = model
            .max_output_tokens
            .map_or(DEFAULT_OUTPUT_TOKENS, Into::into)
            .min(self.tokens_left);
        let models = self.engine.models.clone();
        let prompt = self.prompt.clone();
        let pause = retry_pause(step.attempt);
        let mut read = ReadPlan::new(move |_| async move {
            match models.complete(&model, &prompt, max_output).await {
                Ok(reply) => Ok(reading(&reply)),
                Err(fault) => Err(failure(fault, pause)),
            }
        });
        read.time_needed = if step.is_worker {
            timeout
        } else {
            timeout.min(LEAST_TIME_TO_ASK)
        };
        Ok(Plan::Read(read))
    }
}

fn reading(reply: &Reply) -> Reading {
    let exchange = Exchange {
        usage: reply.usage,
        reasoned: !reply.reasoning.is_empty(),
    };
    Reading {
        exchange: Some(exchange),
        ..json!(reply).into()
    }
}

/// Returns the pause that follows a failed attempt, unless that was the last.
fn retry_pause(attempt: usize) -> Option<Duration> {
    let retries = limits::MODEL_TRIES as usize - 1;
    let pauses = ExponentialBuilder::new()
        .with_min_delay(FIRST_RETRY_PAUSE)
        .with_jitter()
        .with_max_times(retries);
    pauses.build().nth(attempt)
}

fn failure(fault: ModelFailure, pause: Option<Duration>) -> ReadFailure {
    match (fault.retry_after, pause) {
        (Some(requested), Some(pause))
            if requested <= LONGEST_RETRY_AFTER && !fault.error.is_outage() =>
        {
            ReadFailure::RetryAfter(requested.max(pause))
        }
        _ => ReadFailure::Failed(fault.error),
    }
}
