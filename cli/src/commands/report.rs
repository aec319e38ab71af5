//! `remit report`, which adds up the payments of a period.

use clap::Args;
use remit_base::{Code, Error, Result};
use remit_definitions::parse_timezone;
use serde::{Serialize, Serializer, ser::SerializeMap};

use super::period::Period;
use crate::api::Api;
use crate::api::operations::get_report::{TimeRange, Total};
use crate::api::operations::{GetReport, get_report};
use crate::api::types::ReportDimension;
use crate::print::{Format, Table, or_empty, outln};

/// The arguments of `remit report`.
#[derive(Args)]
pub struct Arguments {
    /// Any of subject, agent, action, day and month. Totals are always by system and currency
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    by: Vec<ReportDimension>,
    #[command(flatten)]
    period: Period,
    /// The zone of days and months, and of a date in --from or --to, such as Europe/Berlin
    #[arg(long, value_name = "NAME", default_value = "UTC")]
    timezone: String,
}

/// A total with only the labels that its report is by.
struct Row<'a> {
    by: &'a [ReportDimension],
    total: &'a Total,
}

/// Runs `remit report`.
pub async fn run(api: &Api, arguments: Arguments, format: Format) -> Result<()> {
    let totals = fetch(api, &arguments).await?;
    let by = arguments.by.as_slice();
    let rows: Vec<Row> = totals.iter().map(|total| Row { by, total }).collect();
    format.print(&rows, || {
        if rows.is_empty() {
            outln!("No payments.");
            return;
        }
        let names = by.iter().map(|dimension| dimension.as_str());
        let heading = names.chain(["SYSTEM", "CURRENCY", "AMOUNT", "COUNT"]);
        let heading: Vec<String> = heading.map(String::from).collect();
        let cells = std::iter::once(heading).chain(rows.iter().map(Row::cells));
        for line in Table::default().lines(cells) {
            outln!("{line}");
        }
    })
}

async fn fetch(api: &Api, arguments: &Arguments) -> Result<Vec<Total>> {
    let zone = parse_timezone(&arguments.timezone).map_err(|error| Error {
        code: Code::InvalidInput,
        ..error
    })?;
    let bounds = arguments.period.bounds_in(zone)?;
    let mut variables = get_report::Variables {
        by: Some(arguments.by.clone()),
        created: Some(TimeRange {
            from: bounds.from,
            // Only the server knows when now is.
            to: arguments.period.has_end().then_some(bounds.to),
        }),
        timezone: Some(arguments.timezone.clone()),
        after: None,
    };
    let mut totals = Vec::new();
    loop {
        let report = api.send::<GetReport>(variables.clone()).await?.report;
        totals.extend(report.totals);
        if report.next.is_none() {
            return Ok(totals);
        }
        variables.after = report.next;
    }
}

impl Row<'_> {
    fn label(&self, dimension: ReportDimension) -> (&'static str, &Option<String>) {
        match dimension {
            ReportDimension::Subject => ("subject", &self.total.subject),
            ReportDimension::Agent => ("agent", &self.total.agent),
            ReportDimension::Action => ("action", &self.total.action),
            ReportDimension::Day => ("day", &self.total.day),
            ReportDimension::Month => ("month", &self.total.month),
        }
    }

    fn cells(&self) -> Vec<String> {
        let total = self.total;
        let labels = self.by.iter().map(|dimension| self.label(*dimension));
        let mut cells: Vec<String> = labels.map(|(_, value)| or_empty(value.as_ref())).collect();
        cells.extend([
            total.system.clone(),
            or_empty(total.currency.as_ref()),
            total.amount.as_deref().unwrap_or("unknown").to_owned(),
            total.count.to_string(),
        ]);
        cells
    }
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (name, value) in self.by.iter().map(|dimension| self.label(*dimension)) {
            map.serialize_entry(name, value)?;
        }
        map.serialize_entry("system", &self.total.system)?;
        map.serialize_entry("currency", &self.total.currency)?;
        map.serialize_entry("amount", &self.total.amount)?;
        map.serialize_entry("count", &self.total.count)?;
        map.end()
    }
}
