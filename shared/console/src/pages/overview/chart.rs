//! Lays out one series of payments as a bar for each day.

use chrono::TimeDelta;
use remit_engine::Total;

use super::Period;
use super::money::Series;
use crate::view::amounts::Amounts;
use crate::view::{text, urls};

/// A chart of this many days or fewer has room to name each day, and its amount.
const FEW_DAYS: i64 = 10;

/// A bar chart of money by day.
pub struct DayChart {
    pub title: String,
    pub days: Vec<DayBar>,
    /// The amount of the tallest bar, formatted.
    pub largest: String,
    /// Whether the bars are too narrow for a label each.
    pub is_dense: bool,
}

/// One day of a chart.
pub struct DayBar {
    /// The day in short, such as `Mon 28`.
    pub label: String,
    /// The day with its amount and its count, for those who point at the bar or cannot see it.
    pub description: String,
    /// The amount without its currency, rounded to whole units.
    pub figure: String,
    /// The bar's height, as a share of the tallest.
    pub percent: u32,
    /// The list of the day's payments.
    pub url: String,
}

impl DayChart {
    /// Charts a series of a report whose first dimension is the day.
    pub fn new(totals: &[Total], series: &Series, period: Period) -> Self {
        let starts = (0..period.days).map(|day| period.start + TimeDelta::days(day));
        let sums = Vec::from_iter(starts.map(|start| {
            let day = Some(start.date_naive().to_string());
            let mut amounts = Amounts::default();
            let of_day = totals
                .iter()
                .filter(|total| total.key.labels.first() == Some(&day));
            of_day
                .filter(|total| series.holds(total))
                .for_each(|total| amounts.add_total(total));
            (start, amounts.magnitude(), amounts)
        }));
        let tallest = sums.iter().max_by(|left, right| left.1.total_cmp(&right.1));
        let largest = tallest.map_or(0.0, |(_, magnitude, _)| *magnitude);

        let mut days = Vec::new();
        for (start, magnitude, amounts) in &sums {
            let (from, to) = (urls::time(*start), urls::time(*start + TimeDelta::days(1)));
            let filters = [
                ("system", &*series.system),
                ("currency", &series.currency),
                ("from", &from),
                ("to", &to),
            ];
            let count = text::counted(amounts.count, "payment", "payments");
            let sum = amounts.sums().pop().unwrap_or_else(|| "nothing".to_owned());
            days.push(DayBar {
                label: start.format("%a %-d").to_string(),
                description: format!("{}: {sum} in {count}", start.format("%A %-d %B")),
                figure: text::whole_number(*magnitude),
                // The cast gives 0 for a chart of nothing, whose share is not a number.
                percent: (100.0 * magnitude / largest).ceil() as u32,
                url: urls::with_query("/console/payments", &filters),
            });
        }
        Self {
            title: format!("{} at {}, by day", series.currency, series.system),
            largest: tallest
                .and_then(|(.., amounts)| amounts.sums().pop())
                .unwrap_or_default(),
            days,
            is_dense: period.days > FEW_DAYS,
        }
    }
}
