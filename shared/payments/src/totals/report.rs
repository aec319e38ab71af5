//! Reads the totals of a span of time: the coarsest sheets that fit it, and the changes that are not
//! in those sheets. Every read is consistent, and none uses an index.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use remit_base::{Result, Time};

use super::rounds::partly_visible;
use super::sheets::{Day, Resolution, Sheet, SheetEntry, day_of};
use super::tally::Tally;
use super::uncounted::Uncounted;
use crate::Payments;

const QUARTERS_PER_DAY: i64 = 96;
const DAYS_AT_ONCE: usize = 16;
/// The waits before each try. A try fails only if it meets a commit that is half visible.
const WAITS: [Duration; 4] = [
    Duration::ZERO,
    Duration::from_millis(10),
    Duration::from_millis(50),
    Duration::from_millis(250),
];

/// The times from one, which is included, up to another, which is not.
#[derive(Clone, Copy)]
pub struct Span {
    pub from: Time,
    pub to: Time,
}

impl Span {
    pub(super) fn contains(self, at: Time) -> bool {
        self.from <= at && at < self.to
    }
}

/// How one day's totals are put together.
struct Plan<Period> {
    day: Time,
    span: Span,
    /// For each quarter of an hour, its period and the resolution that it is read at. There is none
    /// for one that is outside the span.
    quarters: Vec<Option<(Period, Resolution)>>,
}

impl<Period: Copy + Eq> Plan<Period> {
    fn new(day: Time, span: Span, period_of: &impl Fn(Time) -> Period) -> Self {
        let plan_quarter = |quarter| {
            let start = Resolution::QuarterHour.start_of(day, quarter);
            let end = Resolution::QuarterHour.start_of(day, quarter + 1);
            let resolution = if span.from <= start && end <= span.to {
                Resolution::QuarterHour
            } else {
                Resolution::Microsecond
            };
            (span.from < end && start < span.to).then(|| (period_of(start), resolution))
        };
        let mut quarters: Vec<_> = (0..QUARTERS_PER_DAY).map(plan_quarter).collect();
        if let Some(first @ (period, Resolution::QuarterHour)) = quarters[0]
            && quarters.iter().all(|quarter| *quarter == Some(first))
        {
            quarters.fill(Some((period, Resolution::Day)));
        }
        Self {
            day,
            span,
            quarters,
        }
    }

    fn quarter_of(&self, resolution: Resolution, bucket: i64) -> usize {
        Resolution::QuarterHour.bucket_of(resolution.start_of(self.day, bucket)) as usize
    }

    /// Returns whether a sheet can have a row that is counted.
    fn needs(&self, entry: &SheetEntry) -> bool {
        let first = self.quarter_of(entry.resolution, entry.buckets.0);
        let last = self.quarter_of(entry.resolution, entry.buckets.1);
        let mut quarters = self.quarters[first..=last].iter().flatten();
        quarters.any(|(_, resolution)| *resolution == entry.resolution)
    }

    /// Returns the period in which a bucket is counted, if it is counted.
    fn period_of(&self, resolution: Resolution, bucket: i64) -> Option<Period> {
        let (period, planned) = self.quarters[self.quarter_of(resolution, bucket)]?;
        let start = resolution.start_of(self.day, bucket);
        (planned == resolution && self.span.contains(start)).then_some(period)
    }
}

impl Payments {
    /// Adds up the payments of a span that are pending or settled. `period_of` may change only at a
    /// full quarter of an hour. The result must not be handed to a caller without a check.
    pub async fn totals<Period: Copy + Eq + Hash>(
        &self,
        span: Span,
        period_of: impl Fn(Time) -> Period,
    ) -> Result<Tally<Period>> {
        for wait in WAITS {
            if !wait.is_zero() {
                tokio::time::sleep(wait).await;
            }
            if let Some(tally) = self.try_totals(span, &period_of).await? {
                return Ok(tally);
            }
        }
        Err(partly_visible())
    }

    async fn try_totals<Period: Copy + Eq + Hash>(
        &self,
        span: Span,
        period_of: &impl Fn(Time) -> Period,
    ) -> Result<Option<Tally<Period>>> {
        // The order matters. A change that is gone before it is read is in the days, which are read
        // later, and one that is read and is in the days too was absorbed after `cleared`.
        let cleared = self.head().await?.cleared;
        let changes = self.uncounted_in(span).await?;
        let days = self.days_in(span).await?;
        let Some(changes) = self.not_absorbed(changes, &days, cleared).await? else {
            return Ok(None);
        };

        let mut tally = Tally::default();
        for change in changes {
            let group = tally.number_of(&change.group);
            tally.add(period_of(change.at), group, change.sum);
        }
        let mut reads = Vec::new();
        for day in days {
            reads.push(self.planned_sheets(Plan::new(day.start, span, period_of), day));
        }
        let mut reads = stream::iter(reads).buffer_unordered(DAYS_AT_ONCE);
        while let Some(read) = reads.try_next().await? {
            let Some((plan, sheets)) = read else {
                return Ok(None);
            };
            for (resolution, sheet) in sheets {
                sheet.add_to(&mut tally, |bucket| plan.period_of(resolution, bucket))?;
            }
        }
        Ok(Some(tally))
    }

    async fn days_in(&self, span: Span) -> Result<Vec<Day>> {
        let first = day_of(span.from);
        let most = usize::try_from((span.to - first).num_days()).unwrap_or(0) + 1;
        let mut days: Vec<Day> = self.store.values_from(&Day::key(first), most).await?;
        days.retain(|day| day.start < span.to);
        Ok(days)
    }

    /// Returns the changes that are not in the days as those were read.
    async fn not_absorbed(
        &self,
        mut changes: Vec<Uncounted>,
        days: &[Day],
        cleared: u64,
    ) -> Result<Option<Vec<Uncounted>>> {
        let last_rounds: HashMap<Time, u64> =
            days.iter().map(|day| (day.start, day.round)).collect();
        let round_of = |change: &Uncounted| last_rounds.get(&day_of(change.at)).copied();
        let last = changes.iter().filter_map(round_of).max().unwrap_or(0);
        let Some(rounds) = self.rounds(cleared, last).await? else {
            return Ok(None);
        };
        let mut absorbed_in = HashMap::new();
        for round in rounds {
            let names = round.absorbed.into_iter();
            absorbed_in.extend(names.map(|name| (name, round.number)));
        }
        changes.retain(|change| {
            let round = absorbed_in.get(&change.name());
            round.is_none_or(|round| round_of(change) < Some(*round))
        });
        Ok(Some(changes))
    }

    async fn planned_sheets<Period: Copy + Eq>(
        &self,
        plan: Plan<Period>,
        mut day: Day,
    ) -> Result<Option<(Plan<Period>, Vec<(Resolution, Sheet)>)>> {
        day.sheets.retain(|entry| plan.needs(entry));
        let sheets = self.sheets(&day.sheets).await?;
        let resolutions = day.sheets.iter().map(|entry| entry.resolution);
        Ok(sheets.map(|sheets| (plan, resolutions.zip(sheets).collect())))
    }
}
