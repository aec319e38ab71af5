//! The fields of `Execution` that show what it did: its attempts, steps and transcript.

use async_graphql::{Context, Object, SimpleObject};
use remit_base::{Result, limits};
use remit_journal::Execution;

use super::invocation::Invocation;
use super::step::{Comparison, Step, Usage};
use super::transcript::{TranscriptEvent, transcript};
use crate::graphql::common::pagination::{Connection, page_cost, page_request};
use crate::graphql::common::state::{request_state, viewer};

/// A group of fields that is flattened into `Execution`.
pub struct Activity<'a> {
    pub execution: &'a Execution,
}

#[Object]
impl Activity<'_> {
    /// The latest of `invocations`. This is null while the work waits for its first attempt.
    async fn invocation(&self) -> Option<Invocation<'_>> {
        Invocation::all(self.execution).last()
    }

    /// The attempts at this execution, oldest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn invocations(
        &self,
        first: Option<usize>,
        after: Option<String>,
    ) -> Result<Connection<Invocation<'_>>> {
        let page = page_request(first, after)?.of(Invocation::all(self.execution))?;
        Ok(Connection::new(page))
    }

    /// The execution's steps, in order.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn steps(
        &self,
        first: Option<usize>,
        after: Option<String>,
    ) -> Result<Connection<Step<'_>>> {
        let execution = self.execution;
        let steps = execution.numbered_steps().map(|(number, step)| Step {
            execution,
            number,
            step,
        });
        let page = page_request(first, after)?.of(steps)?;
        Ok(Connection::new(page))
    }

    /// What happened, in order: the script's log or the model's prompts and replies, the calls to
    /// tools, and finally the outcome. With `type`, it has only the events of that type.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn transcript(
        &self,
        #[graphql(name = "type")] kind: Option<String>,
        first: Option<usize>,
        after: Option<String>,
    ) -> Result<Connection<TranscriptEvent<'_>>> {
        let events = transcript(self.execution)
            .filter(|event| kind.as_ref().is_none_or(|kind| event.has_type(kind)));
        let page = page_request(first, after)?.of(events)?;
        Ok(Connection::new(page))
    }

    /// The steps of a replay beside those of its original. This is null unless the execution is a
    /// replay and the caller may read the original.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn comparison(
        &self,
        ctx: &Context<'_>,
        first: Option<usize>,
        after: Option<String>,
    ) -> Result<Option<Connection<Comparison>>> {
        let request = page_request(first, after)?;
        let Some(differences) = viewer(ctx).compare(self.execution).await? else {
            return Ok(None);
        };
        Ok(Some(Connection::new(request.of(differences)?)))
    }

    /// Part of the JSON text of a value that was too large for its reply. That field's error gives
    /// the `digest`. Begin at offset 0, ask for one part in each request, and join them.
    async fn payload_part(
        &self,
        ctx: &Context<'_>,
        digest: String,
        offset: usize,
    ) -> Result<PayloadPart> {
        // A part can fill most of a reply, so a request gets only one.
        request_state(ctx).count_bytes(limits::REPLY_BYTES * 3 / 4)?;
        let part = viewer(ctx)
            .payload_part(self.execution, &digest, offset)
            .await?;

        Ok(PayloadPart {
            text: part.text,
            next_offset: part.next_offset,
        })
    }

    /// The tokens that this execution's own exchanges with a model used.
    async fn usage(&self) -> Option<Usage> {
        self.execution.usage().map(Usage::from)
    }
}

/// A piece of a large value's JSON text.
#[derive(SimpleObject)]
struct PayloadPart {
    text: String,
    /// The `offset` of the next part, or null after the last.
    next_offset: Option<usize>,
}
