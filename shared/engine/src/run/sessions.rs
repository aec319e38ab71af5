//! A script's use of an agent session.

use remit_record::execution::{Frame, Outcome};

use super::effect::Committed;
use super::hold::Allowed;
use super::{Flow, Run, in_time};
use crate::SessionAsk;
use crate::budgets::Charges;
use crate::work::sessions::Sender;

impl Run {
    pub(super) async fn use_session(&mut self, frame: Frame, ask: &SessionAsk) -> Flow {
        let execution = self.journal.root().with_frame(frame);
        loop {
            let opening = self.journal.opening();
            let sender = Sender {
                credential: opening.sender.as_ref().unwrap_or(opening.acting()).clone(),
                origin: self.origin(),
                hops: opening.hops() + 1,
                trace: opening.trace.clone(),
                cause: Some(execution),
                new_id: execution.derive(self.journal.steps()),
            };
            self.before_effect(None).await?;
            let prepared = in_time(
                &self.clock,
                self.deadline,
                self.engine.prepare_session(ask, &sender, &self.previewed_sessions),
            )
            .await?;
            self.freshen().await?;
            let (at, access, chain) = (self.clock.now(), prepared.access().clone(), self.authority.chain(&self.stack));
            let ruling = chain.decide_step(&access, false, at);
            let opened = ruling.permit.and_then(|permit| prepared.open(&permit)).flatten();
            let (opened, allowed) = (
                opened.and_then(|change| Ok((change, Charges(chain.charges(&access, at)?)))),
                Allowed { at, access, decision: ruling.decision },
            );
            let (change, charges) = match opened {
                Ok(both) => both,
                Err(error) => return self.fail(frame, allowed, error),
            };
            let writes: Vec<_> = change.writes.into_iter().chain(charges.writes()).collect();
            if self.journal.opening().preview {
                self.previewed_sessions.push(change.session);
                return self
                    .preview(frame, allowed, (None, &writes, change.result), |failed| charges.refusal(failed).ok())
                    .await;
            }
            if let Err(refusal) = self.clear(frame, &allowed, None)? {
                return Ok(Err(refusal));
            }
            let step = self.step_giving(&allowed, Outcome::Wrote, &change.result)?;
            match self.commit_effect(frame, &step, writes, change.job).await? {
                Committed::Landed => return Ok(Ok(change.result)),
                Committed::Refused(failed) if let Ok(refusal) = charges.refusal(failed.clone()) => {
                    return self.fail(frame, allowed, refusal);
                }
                Committed::Again | Committed::Refused(_) => {}
            }
        }
    }
}
