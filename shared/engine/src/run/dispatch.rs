//! A write to an outside system, from its record as dispatched to its outcome.

use std::time::Duration;

use remit_base::{Code, Error, Result, Time, json, limits};
use remit_connections::{Prepared, Reply, Request};
use remit_record::execution::{Dispatch, Frame, Outcome, Place, ReviewStatus, Step};
use remit_store::{Failure, Write};
use serde_json::{Value, json};

use super::effect::Committed;
use super::external::refer;
use super::{Flow, Halt, Run, in_time, too_late, unrecorded};

/// The time for recording an answer, even one that came at the invocation's last moment.
const SETTLING_TIME: Duration = Duration::from_secs(1);

impl Run {
    /// Sends a step that is on record as dispatched, once.
    pub(super) async fn send(&mut self, place: Place, step: Step, request: &Request, ready: Prepared) -> Flow {
        let dispatch = dispatch_of(&step)?;
        let time = request.connection.definition.timeout()?.min(self.clock.until(dispatch.until));
        let key = json::digest(&json!([self.journal.root(), place]));
        // Once its time is up a person may have found that it did not happen, so a process that has stalled must not send.
        let reply = if time.is_zero() {
            Reply::Failed(Error::new(Code::UpstreamUnavailable, "its time ran out before it could be sent"))
        } else {
            self.engine.connections.send(request, ready, &key[..32], time).await
        };
        match reply {
            Reply::Done(body) => {
                refer(&mut self.journal, place.0, request, Some(&body))?;
                self.settle(place, step, Ok(&body), request).await.map(|()| Ok(body))
            }
            // To a later attempt, a refusal says nothing of the first.
            Reply::Failed(error) if dispatch.sends == 1 => {
                self.settle(place, step, Err(&error), request).await.map(|()| Err(error))
            }
            Reply::Failed(cause) | Reply::Unclear(cause) if may_resend(request, &dispatch, self.clock.now()) => {
                Err(Halt::Waiting(Some(Error { code: Code::Unsettled, ..cause })))
            }
            Reply::Failed(cause) | Reply::Unclear(cause) => {
                let dispatch = Some(Dispatch { until: self.clock.now(), ..dispatch });
                self.give_up(place, Step { dispatch, ..step }, cause)
            }
        }
    }

    /// Takes up a step that an earlier invocation left dispatched. Its budgets were charged then.
    pub(super) async fn resend(&mut self, frame: Frame, request: Option<Request>) -> Flow {
        let (place, step) = self.revising.clone().ok_or_else(|| Error::internal("there is no step to resend"))?;
        let dispatch = dispatch_of(&step)?;
        let Some(request) = request.filter(|request| may_resend(request, &dispatch, self.clock.now())) else {
            return self.give_up(place, step, Error::new(Code::Interrupted, "no clear answer to it is on record"));
        };
        let (access, timeout) = (request.access(), request.connection.definition.timeout()?);
        let mut prepared = None;
        loop {
            self.freshen().await?;
            let at = self.clock.now();
            let permit = match self.authority.chain(&self.stack).decide_step(&access, false, at).permit {
                Ok(permit) => permit,
                Err(refusal) => return self.give_up(place, step, refusal),
            };
            if self.clock.until(self.deadline) < timeout {
                return Err(too_late().into());
            }
            let Some(ready) = prepared.take() else {
                match in_time(
                    &self.clock,
                    self.deadline,
                    self.engine.connections.prepare(&request, &permit, self.traceparent(frame)),
                )
                .await
                {
                    Ok(ready) => prepared = Some(ready),
                    Err(cause) => return self.give_up(place, step, cause),
                }
                continue;
            };
            let again =
                Dispatch { sends: dispatch.sends + 1, until: at + timeout + limits::CLOSING_TIME, ..dispatch.clone() };
            let step = Step { dispatch: Some(again), ..step.clone() };
            match self.commit_effect(frame, &step, Vec::new(), None).await? {
                Committed::Landed => return self.send(place, step, &request, ready).await,
                Committed::Again | Committed::Refused(_) => prepared = Some(ready),
            }
        }
    }

    fn give_up(&mut self, place: Place, step: Step, cause: Error) -> Flow {
        let message =
            format!("{} on {} may or may not have happened: {}", step.operation, step.resource, cause.message);
        let unknown = Error::new(Code::OutcomeUnknown, message);
        self.journal.step(place, step.unknown(cause, self.clock.now()))?;
        Err(Halt::Waiting(Some(unknown)))
    }

    /// Commits a clear answer at once, so that no crash after this can make it unknown.
    async fn settle(
        &mut self,
        place: Place,
        sent: Step,
        answer: Result<&Value, &Error>,
        request: &Request,
    ) -> Result<(), Halt> {
        let (outcome, writes) = match answer {
            Ok(body) => (Outcome::Wrote(self.journal.keep(body)?), Vec::new()),
            Err(error) => (Outcome::Failed(error.clone()), give_back(&sent)),
        };
        let (step, deadline) = (Step { outcome, ..sent }, self.deadline.max(self.clock.now()) + SETTLING_TIME);
        loop {
            match self.commit(Some((place, &step)), writes.clone(), deadline).await? {
                Ok(()) => return Ok(()),
                Err(Failure::Contended) if self.clock.now() < deadline => {}
                Err(_) => break,
            }
        }
        // If this fails as well, the step stays open for a person, which is safe.
        in_time(&self.clock, self.clock.now() + SETTLING_TIME, self.settle_late(place, answer, request)).await.ok();
        if writes.is_empty() {
            self.journal.step(place, step)?;
        }
        Err(unrecorded().into())
    }

    /// A cancellation may have ended the tree while the upstream was answering.
    async fn settle_late(&self, place: Place, answer: Result<&Value, &Error>, request: &Request) -> Result<()> {
        let ended = self.engine.record().exempt().reopen(self.journal.root()).await?;
        let Some(mut journal) = ended.filter(|journal| journal.status().is_final()) else { return Ok(()) };
        let open = journal.open_step().filter(|(open, _)| *open == place).map(|(_, step)| step.clone());
        let Some(mut step) = open else { return Ok(()) };
        let (outcome, status, writes) = match answer {
            Ok(body) => (Outcome::Wrote(journal.keep(body)?), ReviewStatus::Applied, Vec::new()),
            Err(error) => (Outcome::Failed(error.clone()), ReviewStatus::NotApplied, give_back(&step)),
        };
        step.reconciliation.iter_mut().for_each(|review| review.decide(status, None, self.clock.now(), None));
        refer(&mut journal, place.0, request, answer.ok())?;
        journal.step(place, Step { outcome, ..step })?;
        Ok(journal.commit(None, writes, self.clock.now() + SETTLING_TIME).await?)
    }
}

fn dispatch_of(step: &Step) -> Result<Dispatch> {
    step.dispatch.clone().ok_or_else(|| Error::internal("a dispatched step has no dispatch"))
}

/// Only the same request under the same key is safe to send again.
fn may_resend(request: &Request, dispatch: &Dispatch, now: Time) -> bool {
    request.connection.definition.idempotency_header.is_some()
        && request.connection.number == dispatch.version
        && dispatch.sends <= limits::RESEND_PAUSES.len()
        && now < dispatch.first + limits::RESEND_TIME
}

/// Returns what a write that did not happen had taken: its shares, to the windows that were charged,
/// and its `uniqueBy` value.
pub(super) fn give_back(step: &Step) -> Vec<Write> {
    let Some(Dispatch { shares, unique, .. }) = step.dispatch.clone() else { return Vec::new() };
    shares.into_iter().map(|(key, amount)| Write::add(key, -amount, None)).chain(unique.map(Write::delete)).collect()
}
