//! What the checks go by: the world's own log, beside the record as the engine reads it.

use remit_base::{Code, Time};
use remit_journal::{Execution, ExecutionId, Outcome, ReviewStatus, Starter, Step, StepReference};

use crate::operator::Operator;
use crate::scenario::{
    ADMINISTRATOR, AGENT, FUNDING_TOOL, Payment, Purpose, SCHEDULED_TOOL, Scenario, Tag, step_tag,
};
use crate::world::{Effect, EffectKind, Payout, TableLog, TreeLog, World};

/// A payment that happened, with the step that made it.
pub(super) struct MadePayment<'a> {
    pub effect: &'a Effect,
    pub execution: &'a Execution,
    pub step: &'a Step,
    /// Its entry in the bank's books, unless it is in the ledger.
    pub payout: Option<&'a Payout>,
}

impl MadePayment<'_> {
    /// Returns which step made it.
    pub fn reference(&self) -> StepReference {
        self.effect.step.unwrap()
    }

    /// Returns the connection that it went through, or else "ledger".
    pub fn system(&self) -> &'static str {
        self.payout
            .map_or("ledger", |payout| payout.provider.connection)
    }

    /// Returns the time by which windows count it. A resend keeps that of the first send.
    pub fn time(&self) -> Time {
        self.step
            .dispatch
            .as_ref()
            .map_or(self.step.at, |dispatch| dispatch.first)
    }

    /// Returns whether it had happened by a time, and had not failed at the bank.
    pub fn stands_at(&self, time: Time) -> bool {
        let failed_at = self.payout.and_then(Payout::failed_at);
        self.effect.at <= time && failed_at.is_none_or(|failed_at| time < failed_at)
    }

    /// Returns when the send that paid was decided, or the earliest that it could have been. A step
    /// has the time of its last send.
    pub fn decided(&self) -> Time {
        match &self.step.dispatch {
            Some(dispatch) if self.effect.at < self.step.at => dispatch.first,
            _ => self.step.at,
        }
    }

    /// Returns whether the administrator took the client's place, by rerunning the work.
    pub fn is_by_rerun(&self) -> bool {
        self.execution.header().beneficiary() == ADMINISTRATOR
    }
}

/// Everything that is known of a finished run.
pub(super) struct Evidence<'a> {
    pub world: &'a World,
    pub operator: &'a Operator<'a>,
    pub scenario: &'a Scenario,
    pub effects: Vec<Effect>,
    pub payouts: Vec<Payout>,
    /// Remit's own record of the run's payments, oldest first. The funding is not one of them.
    pub payments: Vec<remit_payments::Payment>,
    pub log: TableLog,
    /// Every execution, nested calls included, of each call tree whose journal can be read.
    pub executions: Vec<Execution>,
}

impl<'a> Evidence<'a> {
    /// Takes the world's log, and reads each journal once.
    pub fn gather(world: &'a World, operator: &'a Operator<'a>, scenario: &'a Scenario) -> Self {
        let effects = std::mem::take(&mut world.state().effects);
        let payouts = std::mem::take(&mut world.state().payouts);
        let log = std::mem::take(&mut world.state().log);
        let mut payments = operator.payments();
        payments.retain(|payment| payment.action != FUNDING_TOOL);
        let mut executions = Vec::new();
        for tree in &log.trees {
            // `check_ends` and `check_completion` report a tree that cannot be read.
            if let Ok(Some(root)) = operator.execution(tree.root) {
                executions.extend(operator.with_nested_calls(root));
            }
        }
        Self {
            world,
            operator,
            scenario,
            effects,
            payouts,
            payments,
            log,
            executions,
        }
    }

    /// Returns the execution with this id, if it could be read.
    pub fn execution(&self, id: ExecutionId) -> Option<&Execution> {
        self.executions.iter().find(|each| each.id() == id)
    }

    /// Returns the root of each call tree with its log, oldest first.
    pub fn roots(&self) -> impl Iterator<Item = (&Execution, &TreeLog)> {
        let trees = self.log.trees.iter();
        trees.filter_map(|tree| Some((self.execution(tree.root)?, tree)))
    }

    /// Returns the steps of all executions.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.executions.iter().flat_map(Execution::steps)
    }

    /// Returns the steps that have a payment as made.
    pub fn steps_that_made(&self, tag: Tag) -> Vec<StepReference> {
        let has_made_it = |(_, step): &(usize, &Step)| {
            matches!(step.outcome, Outcome::Wrote(_))
                && step
                    .document
                    .inline_value()
                    .is_some_and(|document| step_tag(step.operation, &document) == Some(tag))
        };
        let mut found = Vec::new();
        for execution in &self.executions {
            let steps = execution.numbered_steps().filter(has_made_it);
            found.extend(steps.map(|(number, _)| (execution.id(), number)));
        }
        found
    }

    /// Pairs each effect with its step, oldest first. One without a step is left out.
    pub fn made_payments(&self) -> Vec<MadePayment<'_>> {
        let with_step = |effect| self.with_step(effect);
        self.effects.iter().filter_map(with_step).collect()
    }

    /// Pairs an effect with its step, if it has one.
    pub fn with_step<'e>(&'e self, effect: &'e Effect) -> Option<MadePayment<'e>> {
        let (id, number) = effect.step?;
        let execution = self.execution(id)?;
        Some(MadePayment {
            effect,
            execution,
            step: execution.step(number)?,
            payout: self.payouts.iter().find(|payout| payout.id == effect.id),
        })
    }

    /// Returns the void of a posting, if it has one.
    pub fn void_of(&self, posting: &Effect) -> Option<&Effect> {
        let mut effects = self.effects.iter();
        effects.find(|void| void.kind == EffectKind::Voided && void.id == posting.id)
    }

    /// Returns whether an effect had been undone by a time, so that it could be made again. That
    /// goes for a payout that has failed, and for its posting once the trigger has voided it.
    pub fn was_undone_by(&self, effect: &Effect, time: Time) -> bool {
        let payout = self.payouts.iter().find(|payout| payout.id == effect.id);
        let is_reversal = |void: &&Effect| self.payment(void).purpose == Purpose::Reversal;
        let reversed_at = self.void_of(effect).filter(is_reversal).map(|void| void.at);
        let undone_at = payout.and_then(Payout::failed_at).or(reversed_at);
        undone_at.is_some_and(|undone_at| undone_at <= time)
    }

    /// Returns the layers that stand over a payment that was made.
    pub fn layers_over(&self, made: &MadePayment<'_>) -> Vec<&'static str> {
        let context = &self.payment(made.effect).context;
        let mut layers = context.layers.clone();
        layers.retain(|layer| !made.is_by_rerun() || Some(*layer) != context.client);
        layers
    }

    /// Returns whether a person has confirmed that an execution's rerun differs from earlier runs.
    pub fn has_confirmed_difference(&self, execution: &Execution) -> bool {
        let in_tree = |other: &&Execution| other.id().root() == execution.id().root();
        let mut steps = self
            .executions
            .iter()
            .filter(in_tree)
            .flat_map(Execution::steps);
        steps.any(|step| {
            let review = step.approval.as_ref();
            step.decision.differs_from.is_some()
                && review.is_some_and(|review| review.status == ReviewStatus::Approved)
        })
    }

    /// Returns the planned payment that an effect carried out.
    pub fn payment(&self, effect: &Effect) -> &Payment {
        &self.scenario.planner.payments[effect.tag]
    }

    fn add_second_try_to_story(&self, made: &MadePayment<'_>) {
        let effect = made.effect;
        let is_first_try = |other: &Effect| {
            other.tag == effect.tag && other.at < effect.at && self.was_undone_by(other, effect.at)
        };
        if !self.effects.iter().any(is_first_try) {
            return;
        }
        let header = made.execution.header();
        let event = match (effect.kind, header.rerun(), header.starter()) {
            (EffectKind::Voided, ..) => return,
            (EffectKind::Posted, ..) => "reversed posting made again",
            (_, Some(_), Some(Starter::Execution)) => "failure paid by a batch's rerun",
            (_, Some(_), _) => "failure paid by a rerun",
            (_, None, _) => "failure paid by a repeat",
        };
        self.world.note(event, effect.tag);
    }

    /// Ends the story with how each execution ended, what was refused, and who paid.
    pub fn add_to_story(&self) {
        for execution in &self.executions {
            let action = &execution.frame_start().action;
            let status = execution.status();
            self.world
                .note("execution", format_args!("{action} {status}"));
        }
        for step in self.steps() {
            if let Outcome::Denied(error) = &step.outcome {
                let event = match error.code {
                    Code::BudgetExceeded => "step over budget",
                    _ => "step denied",
                };
                self.world.note(event, &step.resource);
            }
            let event = match &step.outcome {
                Outcome::WroteBefore(_) if step.precedent.is_some() => "not repeated by a rerun",
                Outcome::Started(_) if step.precedent.is_some() => "failed start rerun",
                Outcome::Failed(error) if error.code == Code::Voided => "step voided",
                Outcome::Failed(error) if error.code == Code::DuplicateRequest => {
                    "agent's repeat refused"
                }
                _ if step
                    .approval
                    .as_ref()
                    .is_some_and(|review| review.signoffs.len() > 1) =>
                {
                    "approved by two"
                }
                _ => continue,
            };
            self.world.note(event, &step.resource);
        }
        for made in self
            .made_payments()
            .iter()
            .filter(|made| made.is_by_rerun())
        {
            self.world.note("payment by a rerun", made.effect.tag);
        }
        for made in self.made_payments() {
            self.add_second_try_to_story(&made);
        }
        for effect in &self.effects {
            if self.payment(effect).purpose == Purpose::Reversal {
                self.world.note("posting reversed", effect.tag);
            }
            let context = &self.payment(effect).context;
            if context.is_in_session {
                self.world.note("payment in a session", effect.tag);
            } else if context.layers.contains(&AGENT) {
                self.world.note("payment by an agent", effect.tag);
            }
            if context.layers.contains(&SCHEDULED_TOOL) {
                self.world.note("payment on a schedule", effect.tag);
            }
        }
    }
}
