//! `remit payments`, which lists the payments that match a filter, or shows one.

use std::io::{self, Write};
use std::path::Path;

use clap::Args;
use remit_base::{Code, Error, Result, text};

use super::period::{Bounds, Period};
use crate::api::Api;
use crate::api::operations::list_payments::{Payment, PaymentFilter, TimeRange};
use crate::api::operations::{GetPayment, ListPayments, get_payment, list_payments};
use crate::api::types::PaymentStatus;
use crate::files::error_at;
use crate::print::{self, Format, Table, as_json, brief, or_empty, outln, timestamp};

const HEADING: [&str; 7] = [
    "PAYMENT", "AT", "STATUS", "AMOUNT", "SYSTEM", "SUBJECT", "FOR",
];
/// The length to which a payment's description is cut in a list.
const DESCRIPTION_BYTES: usize = 80;

/// The arguments of `remit payments`.
#[derive(Args)]
pub struct Arguments {
    /// Show this payment, with its history and its lookups
    #[arg(conflicts_with_all = [
        "from", "to", "subject", "status", "reference", "resource", "execution_id", "limit",
    ])]
    id: Option<String>,
    #[command(flatten)]
    period: Period,
    #[arg(long)]
    subject: Option<String>,
    /// AWAITING_APPROVAL, QUEUED, UNKNOWN, PENDING, SETTLED, FAILED, DENIED, REJECTED or VOIDED
    #[arg(long)]
    status: Option<PaymentStatus>,
    /// A value of some `references`, such as an order's id
    #[arg(long = "ref", value_name = "VALUE")]
    reference: Option<String>,
    /// Such as financial.Transaction or external.stripe.createRefund
    #[arg(long)]
    resource: Option<String>,
    /// Only those of this execution and its nested calls
    #[arg(long = "execution", value_name = "ID")]
    execution_id: Option<String>,
    /// [default: all]
    #[arg(long)]
    limit: Option<usize>,
}

/// Runs `remit payments`.
pub async fn run(api: &Api, arguments: Arguments, format: Format) -> Result<()> {
    if let Some(id) = arguments.id {
        return show(api, id, format).await;
    }
    let mut filter = PaymentFilter {
        status: arguments.status,
        subject: arguments.subject,
        reference: arguments.reference,
        resource: arguments.resource,
        execution_id: arguments.execution_id,
        ..made_within(arguments.period.bounds()?)
    };
    // The list goes back in time, so it ends by itself. Only the server knows when now is.
    if let Some(created) = &mut filter.created {
        created.to = created.to.filter(|_| arguments.period.has_end());
    }
    let mut pages = api.pages::<ListPayments>(list_payments::Variables {
        filter: Some(filter),
        ..Default::default()
    });

    let limit = arguments.limit.unwrap_or(usize::MAX);
    let mut listing = Listing::new(format);
    while listing.count < limit
        && let Some(page) = pages.next_up_to(limit - listing.count).await?
    {
        if let Err(error) = listing.add(&page) {
            return unless_closed(error);
        }
    }
    listing.end().or_else(unless_closed)
}

/// Returns the filter for the payments of a period.
pub fn made_within(bounds: Bounds) -> PaymentFilter {
    PaymentFilter {
        created: Some(TimeRange {
            from: bounds.from,
            to: Some(bounds.to),
        }),
        ..Default::default()
    }
}

/// A reader such as `head` closes its pipe when it has enough, which is no failure.
fn unless_closed(error: io::Error) -> Result<()> {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error_at(Path::new("standard output"))(error)),
    }
}

/// A list that is printed as its pages come.
struct Listing {
    format: Format,
    table: Table,
    count: usize,
}

impl Listing {
    fn new(format: Format) -> Self {
        Self {
            format,
            table: Table::default(),
            count: 0,
        }
    }

    fn add(&mut self, page: &[Payment]) -> io::Result<()> {
        let mut out = String::new();
        match self.format {
            Format::Text => {
                let is_first = self.count == 0 && !page.is_empty();
                let heading = is_first.then(|| HEADING.map(String::from));
                for line in self
                    .table
                    .lines(heading.into_iter().chain(page.iter().map(row)))
                {
                    out += &format!("{line}\n");
                }
            }
            Format::Json => {
                for (number, payment) in (self.count..).zip(page) {
                    let separator = if number == 0 { '[' } else { ',' };
                    out += &format!("{separator}\n  {}", serde_json::to_string(payment)?);
                }
            }
        }
        self.count += page.len();
        io::stdout().write_all(out.as_bytes())
    }

    fn end(self) -> io::Result<()> {
        let ending = match (self.format, self.count) {
            (Format::Text, 0) => "No payments.\n",
            (Format::Text, _) => "",
            (Format::Json, 0) => "[]\n",
            (Format::Json, _) => "\n]\n",
        };
        io::stdout().write_all(ending.as_bytes())
    }
}

fn row(payment: &Payment) -> [String; 7] {
    let description = payment.summary.as_ref().unwrap_or(&payment.action);
    [
        payment.payment_id.clone(),
        timestamp(payment.at.time),
        payment.status.to_string(),
        money(payment.amount.as_deref(), payment.currency.as_deref()),
        payment.system.clone(),
        payment.subject.clone(),
        text::truncate(description, DESCRIPTION_BYTES),
    ]
}

fn money(amount: Option<&str>, currency: Option<&str>) -> String {
    let parts: Vec<&str> = amount
        .or(Some("unknown"))
        .into_iter()
        .chain(currency)
        .collect();
    text::truncate(&parts.join(" "), DESCRIPTION_BYTES)
}

async fn show(api: &Api, id: String, format: Format) -> Result<()> {
    let variables = get_payment::Variables { id: id.clone() };
    let Some(payment) = api.send::<GetPayment>(variables).await?.payment else {
        let error = Error::new(Code::NotFound, format!("there is no payment {id}"));
        return Err(error.hint("For the payments of an execution, use --execution."));
    };
    format.print(&payment, || {
        print_details(&payment);
        print_history(&payment);
        payment.lookups.iter().for_each(print_lookup);
    })
}

fn print_details(payment: &get_payment::Payment) {
    let money = money(payment.amount.as_deref(), payment.currency.as_deref());
    outln!("{money}  {}  {}", payment.status, payment.payment_id);
    let references = Some(&payment.references).filter(|values| !values.is_empty());
    let details = [
        ("summary", payment.summary.clone()),
        ("at", Some(timestamp(payment.at.time))),
        ("resource", Some(payment.resource.clone())),
        ("subject", Some(payment.subject.clone())),
        ("agent", payment.agent.clone()),
        ("action", Some(payment.action.clone())),
        ("execution", Some(payment.execution_id.clone())),
        ("references", references.map(as_json)),
        ("provider's id", payment.provider_id.clone()),
        ("transaction", payment.transaction_id.clone()),
        ("reconciliation", payment.reconciliation_id.clone()),
    ];
    let row = |(name, value): (&str, Option<String>)| Some([name.to_owned(), value?]);
    print::columns("  ", details.into_iter().filter_map(row));
}

fn print_history(payment: &get_payment::Payment) {
    outln!("History");
    let rows = payment.history.iter().map(|change| {
        let source = change.source.as_str().to_lowercase();
        let by = or_empty(change.by.as_ref().map(|by| format!(" {by}")));
        [
            timestamp(change.at.time),
            change.status.to_string(),
            format!("{source}{by}"),
            or_empty(change.reason.as_ref()),
        ]
    });
    print::columns("  ", rows);
}

fn print_lookup(lookup: &get_payment::Lookup) {
    let by = or_empty(lookup.by.as_ref().map(|by| format!(" by {by}")));
    let at = timestamp(lookup.at.time);
    outln!("Lookup at {at}{by}: {}", lookup.conclusion);
    outln!("  {} {}", lookup.resource, brief(&lookup.input));
    let rows = lookup.found.iter().map(|found| {
        let holder = found.held_by.as_ref();
        let holder = holder.map(|id| format!("belongs to payment {id}"));
        [
            or_empty(found.provider_id.as_ref()),
            found.status.to_string(),
            or_empty(holder.or(found.object.as_ref().map(brief))),
        ]
    });
    print::columns("  ", rows);
}
