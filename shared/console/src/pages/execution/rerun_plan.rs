//! Says which payments a rerun would make, and which it would not make again.

use remit_base::{Error, Result};
use remit_engine::{EarlierWrites, PlannedStep, RerunFate};
use remit_journal::ExecutionId;

use crate::view::payment::describe_details;
use crate::view::{links, text};
use crate::web::context::RequestContext;

/// The most steps that are listed under one heading.
const STEPS_LISTED: usize = 20;

/// Each fate, with the heading of its steps and the CSS class that colours it.
const HEADINGS: [(RerunFate, &str, &str); 6] = [
    (RerunFate::New, "Will be made", "busy"),
    (RerunFate::Repeated, "Will be made a second time", "bad"),
    (RerunFate::Rerun, "Has failed, and will run again", "busy"),
    (RerunFate::Waits, "Will wait for a person", "wait"),
    (RerunFate::Refused, "Will be refused", "bad"),
    (RerunFate::NotRepeated, "Will not be made again", "plain"),
];

/// What a preview of a rerun has found.
pub struct RerunPlanView {
    pub groups: Vec<FateGroup>,
    /// Why the preview stopped short, so that a rerun may make further writes.
    pub stop: Option<Error>,
    /// What the plan rests on. The confirmation carries it, and is refused if it no longer holds.
    pub basis: String,
}

/// The steps that share a fate.
pub struct FateGroup {
    pub heading: &'static str,
    pub class: &'static str,
    pub count: usize,
    /// The first few of them.
    pub steps: Vec<PlannedRow>,
}

/// One write or start.
pub struct PlannedRow {
    pub description: String,
    pub amount: String,
    /// The page of the execution that made or ran it before.
    pub earlier_url: Option<String>,
}

impl RerunPlanView {
    /// Runs the rerun as a preview. That makes real reads, and applies nothing.
    pub async fn preview(context: &RequestContext, id: ExecutionId) -> Result<Self> {
        let planning = context
            .engine
            .dry_run_rerun(&context.caller, id, EarlierWrites::Skip);
        let plan = planning.await?;
        let mut groups = Vec::new();
        for (fate, heading, class) in HEADINGS {
            let fated = Vec::from_iter(plan.steps.iter().filter(|step| step.fate == fate));
            let mut steps = Vec::new();
            for step in fated.iter().take(STEPS_LISTED) {
                steps.push(PlannedRow::load(context, step).await?);
            }
            if !steps.is_empty() {
                groups.push(FateGroup {
                    heading,
                    class,
                    count: fated.len(),
                    steps,
                });
            }
        }
        Ok(Self {
            groups,
            stop: plan.preview.progress.error().cloned(),
            basis: plan.basis,
        })
    }
}

impl PlannedRow {
    async fn load(context: &RequestContext, step: &PlannedStep) -> Result<Self> {
        let access = &step.access;
        let (mut description, _) =
            describe_details(&access.operation, &access.resource, step.payment.as_deref());
        // Started work has no summary, and only its input tells one child of a batch from another.
        if access.callee().is_some() {
            let input = access.document["input"].to_string();
            description = format!("{description} {}", remit_base::text::truncate(&input, 100));
        }
        Ok(Self {
            description,
            amount: text::money(
                access.text("amount").as_deref(),
                access.text("currency").as_deref(),
            ),
            earlier_url: links::execution(&context.viewer, step.earlier).await?,
        })
    }
}
