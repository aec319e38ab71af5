//! The commands for steps that wait for a person: `approvals`, `approve`, `reject` and `reconcile`.

use clap::{ArgGroup, Args};
use remit_base::Result;
use serde_json::Value;

use super::arguments::parse_json;
use super::invoked::fetch_progress;
use crate::api::operations::approve::Decided;
use crate::api::operations::list_approvals::{Approval, ApprovalFilter};
use crate::api::operations::{
    Approve, GetObstacle, ListApprovals, Reconcile, Reject, approve, get_obstacle, list_approvals,
    reconcile, reject,
};
use crate::api::types::ApprovalStatus;
use crate::api::{Api, required};
use crate::print::{self, Format, as_json, brief, or_empty, outln, timestamp};

/// The arguments of `remit approvals`.
#[derive(Args)]
pub struct ListArguments {
    /// Also those that are decided
    #[arg(long)]
    all: bool,
}

/// The arguments of `remit approve` and `remit reject`.
#[derive(Args)]
pub struct Decision {
    /// As `remit approvals` lists it
    pub id: String,
    /// Kept with the decision. The agent is told it when the answer is no
    #[arg(long)]
    pub note: Option<String>,
}

/// The arguments of `remit reconcile`.
#[derive(Args)]
#[command(group(ArgGroup::new("outcome").required(true).args(["applied", "not_applied"])))]
pub struct Reconciliation {
    #[command(flatten)]
    pub decision: Decision,
    /// The outside system shows that it happened
    #[arg(long)]
    pub applied: bool,
    /// What the outside system would have answered, with its id for the write, such as {"id": "re_1"}
    #[arg(long, value_name = "JSON", value_parser = parse_json, conflicts_with = "not_applied")]
    pub result: Option<Value>,
    /// It did not happen. Its budgets and its `uniqueBy` value are given back
    #[arg(long)]
    pub not_applied: bool,
}

/// Runs `remit approvals`.
pub async fn list(api: &Api, arguments: ListArguments, format: Format) -> Result<()> {
    let status = if arguments.all {
        None
    } else {
        Some(ApprovalStatus::Pending)
    };
    let approvals = fetch(api, status).await?;
    format.print(&approvals, || {
        if approvals.is_empty() {
            outln!("Nothing waits for a person.");
        }
        approvals.iter().for_each(print_approval);
    })
}

/// Returns the approvals and reconciliations that have `status`, or all of them for `None`.
pub async fn fetch(api: &Api, status: Option<ApprovalStatus>) -> Result<Vec<Approval>> {
    let variables = list_approvals::Variables {
        filter: Some(ApprovalFilter { status, kind: None }),
        ..Default::default()
    };
    api.list_all::<ListApprovals>(variables).await
}

/// Prints an approval or a reconciliation, with all that a person needs to decide it.
pub fn print_approval(approval: &Approval) {
    outln!(
        "{}  {} {}  {}",
        approval.approval_id,
        approval.kind,
        approval.status,
        timestamp(approval.created.time)
    );
    outln!(
        "    {} {}  {} {}",
        approval.operation,
        approval.resource,
        or_empty(approval.amount.as_ref()),
        or_empty(approval.currency.as_ref())
    );
    if let Some(summary) = &approval.summary {
        outln!("    summary: {}", as_json(summary));
    }
    if !approval.references.is_empty() {
        outln!("    references: {}", as_json(&approval.references));
    }
    if let Some(payment) = &approval.payment_id {
        outln!("    payment {payment}");
    }
    outln!(
        "    asked by {} through {}, in execution {}",
        approval.requester,
        approval.action,
        approval.execution_id
    );
    outln!("    stopped because {}", approval.reason);
    if let Some(description) = &approval.description {
        outln!("    {description}");
    }
    if approval.status == ApprovalStatus::Pending {
        for signoff in &approval.signoffs {
            outln!("    approved so far by {}", signoff.by);
        }
        for rule in &approval.waiting_for {
            outln!(
                "    still needs approval under {} ({} of {} given)",
                rule.description,
                rule.approvals_given,
                rule.approvals_needed
            );
        }
        if let Some(obstacle) = &approval.obstacle {
            outln!("    warning: {obstacle}");
        }
        if let Some(expires) = &approval.expires {
            outln!("    expires {}", timestamp(expires.time));
        }
    }
    if let Some(lookup) = &approval.last_lookup {
        outln!(
            "    lookup at {}: {}",
            timestamp(lookup.at.time),
            lookup.conclusion
        );
        for found in &lookup.found {
            let holder = found
                .held_by
                .as_ref()
                .map(|id| format!("belongs to payment {id}"));
            let what = or_empty(holder.or(found.object.as_ref().map(brief)));
            outln!(
                "        {} {}  {what}",
                or_empty(found.provider_id.as_ref()),
                found.status
            );
        }
    }
    if approval.status == ApprovalStatus::Pending {
        for field in &approval.result_fields {
            outln!(
                "    a result needs {}: {}",
                as_json(&field.name),
                field.label
            );
        }
    }
    // The values are never cut short, because they are what the person approves.
    outln!("    values: {}", as_json(&approval.document));
    for (label, text) in [
        ("intent, in the agent's own words", &approval.intent),
        ("decided by", &approval.by),
        ("note", &approval.note),
    ] {
        if let Some(text) = text {
            outln!("    {label}: {}", as_json(text));
        }
    }
}

/// Runs `remit approve`.
pub async fn approve(api: &Api, Decision { id, note }: Decision, format: Format) -> Result<()> {
    let obstacle = fetch_obstacle(api, &id).await;
    let data = api.send::<Approve>(approve::Variables { id, note }).await?;
    let approved = required(data.actions.approve)?;
    if approved.waiting_for.is_empty() {
        print_decided(api, &approved.decided, format).await?;
    } else {
        format.print(&approved, || {
            outln!("Your approval is on record, and the step still waits.");
            for rule in &approved.waiting_for {
                outln!(
                    "    it needs approval under {} ({} of {} given)",
                    rule.description,
                    rule.approvals_given,
                    rule.approvals_needed
                );
            }
        })?;
    }
    if let Some(obstacle) = obstacle {
        print::warning(&obstacle, None);
    }
    Ok(())
}

/// Returns what would stop an approval's step. A failure is no reason not to approve, since the
/// right to decide an approval does not include the right to read it.
async fn fetch_obstacle(api: &Api, id: &str) -> Option<String> {
    let variables = get_obstacle::Variables { id: id.to_owned() };
    let data = api.send::<GetObstacle>(variables).await.ok()?;
    data.actions.approval?.obstacle
}

/// Runs `remit reject`.
pub async fn reject(api: &Api, Decision { id, note }: Decision, format: Format) -> Result<()> {
    let data = api.send::<Reject>(reject::Variables { id, note }).await?;
    let decided: Decided = required(data.actions.reject)?.into();
    print_decided(api, &decided, format).await
}

/// Runs `remit reconcile`.
pub async fn reconcile(api: &Api, reconciliation: Reconciliation, format: Format) -> Result<()> {
    let variables = reconcile::Variables {
        id: reconciliation.decision.id,
        applied: reconciliation.applied,
        result: reconciliation.result,
        note: reconciliation.decision.note,
    };
    let data = api.send::<Reconcile>(variables).await?;
    let decided: Decided = required(data.actions.reconcile)?.into();
    print_decided(api, &decided, format).await
}

async fn print_decided(api: &Api, decided: &Decided, format: Format) -> Result<()> {
    let status = &decided.status;
    let id = &decided.execution_id;
    // The right to decide an approval does not include the right to read its execution.
    let may_show = matches!(format, Format::Text) && fetch_progress(api, id).await.is_ok();
    format.print(decided, || {
        if may_show {
            outln!("{status}. Follow it with `remit show {id}`.");
        } else {
            outln!("{status}. Its execution is {id}.");
        }
    })
}
