//! The money that has moved: in all, by day, by who asked for it, and by connection.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use remit_base::Result;
use remit_engine::{Dimension, ReportRequest, Total, Viewer};

use super::Period;
use super::chart::DayChart;
use crate::view::amounts::{Amounts, SystemTotals};
use crate::view::person::Person;
use crate::web::fields::Fields;

const PAYERS_SHOWN: usize = 12;

/// What the settled and pending payments of a period come to.
pub struct MoneyMoved {
    /// Each system and currency, with the one that has the most payments first.
    pub series: Vec<Series>,
    /// The currencies of all of them.
    pub currencies: BTreeSet<String>,
    /// The chart of the selected one.
    pub chart: Option<DayChart>,
    /// Whoever has the most payments, and what they come to in each system.
    pub payers: Vec<PayerRow>,
    /// The number of payers who are not listed.
    pub other_payers: usize,
    pub systems: Vec<SystemRow>,
}

/// The payments of one currency in one system. Only those can be added up, since a refund at a
/// provider is often posted to the ledger too.
pub struct Series {
    pub system: String,
    pub currency: String,
    pub amounts: Amounts,
    pub is_selected: bool,
}

/// What one agent, person or action has paid.
pub struct PayerRow {
    pub payer: Person,
    pub url: String,
    pub by_system: SystemTotals,
}

/// What has moved in the ledger, or through one connection.
pub struct SystemRow {
    pub name: String,
    pub url: String,
    pub amounts: Amounts,
}

/// A subject, and the agent that acted for them.
type Party = (String, Option<String>);

impl MoneyMoved {
    /// Adds up a period. The query's `series` selects the one to chart.
    pub async fn load(viewer: &Viewer, period: Period, fields: &Fields) -> Result<Self> {
        let request = ReportRequest {
            by: vec![Dimension::Day, Dimension::Subject, Dimension::Agent],
            from: Some(period.start),
            to: None,
            timezone: Default::default(),
        };
        let totals = viewer.report(&request).await?;
        let series = all_series(&totals, fields.text("series"));
        let selected = series.iter().find(|series| series.is_selected);
        let (payers, other_payers) = payers(viewer, &totals, period).await?;
        Ok(Self {
            chart: selected.map(|selected| DayChart::new(&totals, selected, period)),
            currencies: totals
                .iter()
                .map(|total| total.key.currency.clone().unwrap_or_default())
                .collect(),
            series,
            payers,
            other_payers,
            systems: systems(&totals, period),
        })
    }
}

impl Series {
    /// Returns the value of the query's `series` that selects it.
    pub fn id(&self) -> String {
        format!("{}.{}", self.system, self.currency)
    }

    /// Returns whether a report's row belongs to it.
    pub fn holds(&self, total: &Total) -> bool {
        total.key.system == self.system && total.key.currency.as_ref() == Some(&self.currency)
    }
}

fn all_series(totals: &[Total], wanted: &str) -> Vec<Series> {
    let mut sums: BTreeMap<(&String, &String), Amounts> = BTreeMap::new();
    for total in totals.iter().filter(|total| total.amount.is_some()) {
        if let Some(currency) = &total.key.currency {
            sums.entry((&total.key.system, currency))
                .or_default()
                .add_total(total);
        }
    }
    let mut all = Vec::from_iter(
        sums.into_iter()
            .map(|((system, currency), amounts)| Series {
                system: system.clone(),
                currency: currency.clone(),
                amounts,
                is_selected: false,
            }),
    );
    all.sort_by_key(|series| Reverse(series.amounts.count));
    let position = all.iter().position(|series| series.id() == wanted);
    if let Some(selected) = all.get_mut(position.unwrap_or(0)) {
        selected.is_selected = true;
    }
    all
}

/// Returns the rows of the busiest payers, and the number of the others.
async fn payers(
    viewer: &Viewer,
    totals: &[Total],
    period: Period,
) -> Result<(Vec<PayerRow>, usize)> {
    let mut sums: BTreeMap<Party, SystemTotals> = BTreeMap::new();
    for total in totals {
        if let [_, Some(subject), agent] = total.key.labels.as_slice() {
            let by_system = sums.entry((subject.clone(), agent.clone())).or_default();
            by_system.add_total(total);
        }
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|(_, by_system)| {
        Reverse(by_system.0.values().map(|it| it.count).sum::<i64>())
    });
    let others = sums.len().saturating_sub(PAYERS_SHOWN);
    sums.truncate(PAYERS_SHOWN);

    let parties = Vec::from_iter(sums.iter().map(|(party, _)| party.clone()));
    let people = Person::identify_all(viewer, &parties).await?;
    let row = |(((_, agent), by_system), payer): ((Party, _), Person)| {
        let filters = [
            ("who", payer.subject.as_str()),
            ("agent", agent.as_deref().unwrap_or_default()),
            ("direct", if agent.is_none() { "1" } else { "" }),
        ];
        PayerRow {
            url: period.url("/console/payments", &filters),
            payer,
            by_system,
        }
    };
    Ok((sums.into_iter().zip(people).map(row).collect(), others))
}

fn systems(totals: &[Total], period: Period) -> Vec<SystemRow> {
    let sums = SystemTotals::of_totals(totals);
    let row = |(name, amounts): (String, Amounts)| SystemRow {
        url: period.url("/console/payments", &[("system", &name)]),
        name,
        amounts,
    };
    sums.0.into_iter().map(row).collect()
}
