//! Sums up what came of an execution: what it paid, repeated, voided and started.

use std::collections::BTreeMap;

use remit_authority::{Operation, resource};
use remit_base::Result;
use remit_engine::{Consequences, Viewer};
use remit_journal::{Execution, Outcome, Status, Step};
use remit_payments::PaymentStatus;

use crate::view::amounts::Amounts;
use crate::view::links;

/// The payments that have one status in one system.
pub struct PaymentGroup {
    pub status: PaymentStatus,
    /// The system, if the execution has payments in several. Adding those up could count the same
    /// money twice, as when a refund is also posted to the ledger.
    pub system: Option<String>,
    pub amounts: Amounts,
}

/// The writes and requests that were not made again.
pub struct Repeats {
    pub count: usize,
    /// The page of the execution that had made the first of them.
    pub first_url: Option<String>,
}

/// What came of an execution, in brief.
pub struct OutcomeSummary {
    pub payments: Vec<PaymentGroup>,
    pub repeats: Option<Repeats>,
    /// The number of postings that it voided.
    pub voids: usize,
    /// How many of the executions that it started have each status.
    pub started: BTreeMap<Status, usize>,
    /// Whether it moved no money, because all that it asked for had been done before.
    pub only_repeats: bool,
    /// Whether a policy or a budget refused any step.
    pub has_denial: bool,
    /// Whether there is more than is summed up here.
    pub is_partial: bool,
}

impl OutcomeSummary {
    /// Sums up consequences.
    pub async fn load(viewer: &Viewer, consequences: &Consequences) -> Result<Self> {
        let mut started = BTreeMap::new();
        for execution in &consequences.started {
            *started.entry(execution.status()).or_default() += 1;
        }
        Ok(Self {
            payments: group_payments(consequences),
            repeats: repeats(viewer, consequences).await?,
            voids: consequences.steps().filter(|step| is_void(step)).count(),
            started,
            has_denial: consequences.steps().any(Step::is_denied),
            only_repeats: !consequences.is_partial()
                && Execution::all_only_repeat(&consequences.executions),
            is_partial: consequences.is_partial(),
        })
    }
}

fn group_payments(consequences: &Consequences) -> Vec<PaymentGroup> {
    let payments = &consequences.payments;
    let has_several_systems = payments
        .iter()
        .any(|it| it.system() != payments[0].system());
    let mut groups: BTreeMap<_, Amounts> = BTreeMap::new();
    for payment in payments {
        let system = has_several_systems.then(|| payment.system().to_owned());
        let amounts = groups.entry((system, payment.status)).or_default();
        amounts.add_payment(payment);
    }
    let group = |((system, status), amounts)| PaymentGroup {
        status,
        system,
        amounts,
    };
    groups.into_iter().map(group).collect()
}

async fn repeats(viewer: &Viewer, consequences: &Consequences) -> Result<Option<Repeats>> {
    let steps = Vec::from_iter(consequences.steps().filter(|step| step.is_repeat()));
    if steps.is_empty() {
        return Ok(None);
    }
    let first = steps.iter().find_map(|step| step.repeated_execution());
    Ok(Some(Repeats {
        count: steps.len(),
        first_url: links::execution(viewer, first).await?,
    }))
}

fn is_void(step: &Step) -> bool {
    (step.operation, step.resource.as_str()) == (Operation::Delete, resource::TRANSACTION)
        && matches!(step.outcome, Outcome::Wrote(_))
}
