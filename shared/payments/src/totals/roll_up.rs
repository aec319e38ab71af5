//! Adds the uncounted changes to the totals. It can stop at any point, and run beside itself.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use futures::future::try_join_all;
use futures::lock::Mutex;
use remit_base::{Result, Time, limits};
use remit_store::{Commit, Key, Write};
use uuid::Uuid;

use super::rounds::{Head, Round, partly_visible};
use super::sheets::{Day, Resolution, Sheet, day_of};
use super::tally::Tally;
use super::uncounted::{self, Uncounted};
use crate::Payments;

/// The most changes that a round takes from each partition.
const CHANGES_PER_SHARD: usize = 500;
/// A round's commit has its record, the head, and for each day its item and its new sheets.
const DAYS_PER_ROUND: usize = (Commit::WRITES - 2) / (1 + Resolution::ALL.len());
/// A process looks for changes no more often than this, however often it sweeps.
const LOOK_INTERVAL: Duration = Duration::from_secs(3);
/// A round's record and the sheets that it replaced outlive any report that began before it.
const KEPT_TIME: Duration = limits::CALL_TIME.saturating_mul(2);
/// Each round deletes up to this many old ones, so they cannot pile up.
const PURGED_PER_ROUND: usize = 20;

/// What one process remembers of its roll-ups. It only saves work.
#[derive(Default)]
pub(crate) struct RollUpState {
    /// When the process last looked for changes, in microseconds.
    looked_at: AtomicI64,
    running: Mutex<()>,
}

/// The changes that a round is to absorb.
struct Batch {
    by_day: BTreeMap<Time, Vec<Uncounted>>,
    /// Whether there were more than fit.
    is_full: bool,
}

/// One day's part of a round.
#[derive(Default)]
struct DayUpdate {
    writes: Vec<Write>,
    replaced: Vec<Uuid>,
}

impl Payments {
    /// Returns whether a worker should be woken to roll changes up. This only reads.
    pub async fn is_roll_up_due(&self) -> Result<bool> {
        let now = self.clock.now().timestamp_micros();
        let looked_at = &self.roll_up.looked_at;
        let waited = now.abs_diff(looked_at.load(Ordering::Relaxed));
        if Duration::from_micros(waited) < LOOK_INTERVAL {
            return Ok(false);
        }
        looked_at.store(now, Ordering::Relaxed);
        let firsts = self.first_uncounted(1).await?;
        Ok(firsts.iter().any(|changes| !changes.is_empty()))
    }

    /// Rolls changes up until it has caught up, a rival has taken over, or `stop_at` has come.
    /// Returns how many it has absorbed.
    pub async fn roll_up(&self, stop_at: Time) -> Result<usize> {
        let Some(_running) = self.roll_up.running.try_lock() else {
            return Ok(0);
        };
        let mut head = self.head().await?;
        // The last roll-up may have stopped between its commit and its deletions.
        if head.cleared < head.round {
            let round = self.store.get(&Round::key(head.round)).await?;
            if !self
                .clear(&mut head, &round.ok_or_else(partly_visible)?)
                .await?
            {
                return Ok(0);
            }
        }

        let mut absorbed = 0;
        while self.clock.now() < stop_at {
            let batch = self.next_batch().await?;
            if batch.by_day.is_empty() {
                break;
            }
            let Some(round) = self.absorb(&mut head, &batch).await? else {
                break;
            };
            absorbed += round.absorbed.len();
            if !self.clear(&mut head, &round).await? {
                break;
            }
            self.purge(&head).await?;
            if !batch.is_full {
                break;
            }
        }
        Ok(absorbed)
    }

    async fn next_batch(&self) -> Result<Batch> {
        let shards = self.first_uncounted(CHANGES_PER_SHARD).await?;
        let has_more = shards.iter().any(|shard| shard.len() == CHANGES_PER_SHARD);
        let mut by_day: BTreeMap<Time, Vec<Uncounted>> = BTreeMap::new();
        for change in shards.into_iter().flatten() {
            by_day.entry(day_of(change.at)).or_default().push(change);
        }
        Ok(Batch {
            is_full: has_more || by_day.len() > DAYS_PER_ROUND,
            by_day: by_day.into_iter().take(DAYS_PER_ROUND).collect(),
        })
    }

    /// Commits the next round. Returns `None` if a rival has committed it first.
    async fn absorb(&self, head: &mut Head, batch: &Batch) -> Result<Option<Round>> {
        head.round += 1;
        let days: Vec<Time> = batch.by_day.keys().copied().collect();
        let stored = self.store.read(days.iter().copied().map(Day::key)).await?;
        let mut updates = Vec::new();
        for (&start, changes) in &batch.by_day {
            let found = stored.get_with_revision::<Day>(&Day::key(start))?;
            let revision = found.as_ref().map_or(0, |(_, revision)| *revision);
            let day = Day {
                start,
                round: head.round,
                sheets: found.map(|(day, _)| day.sheets).unwrap_or_default(),
            };
            updates.push(self.update_day(day, revision, changes));
        }
        let updates = try_join_all(updates).await?;

        let changes = batch.by_day.values().flatten();
        let replaced = updates.iter().flat_map(|update| &update.replaced);
        let round = Round {
            number: head.round,
            at: self.clock.now(),
            absorbed: changes.map(Uncounted::name).collect(),
            days,
            replaced: replaced.copied().collect(),
        };
        let mut writes = vec![
            Write::create(Round::key(round.number), &round)?,
            head.write()?,
        ];
        writes.extend(updates.into_iter().flat_map(|update| update.writes));
        Ok(self.commit(writes).await?.then_some(round))
    }

    /// Gives a day a new sheet of each resolution, with the changes and its smallest sheets in it.
    async fn update_day(
        &self,
        mut day: Day,
        revision: u64,
        changes: &[Uncounted],
    ) -> Result<DayUpdate> {
        let mut update = DayUpdate::default();
        for resolution in Resolution::ALL {
            let mut tally = Tally::default();
            for change in changes {
                let group = tally.number_of(&change.group);
                tally.add(resolution.bucket_of(change.at), group, change.sum.clone());
            }
            let merged = day.take_sheets_to_merge(resolution, tally.row_count());
            for sheet in self.sheets(&merged).await?.ok_or_else(partly_visible)? {
                sheet.add_to(&mut tally, Some)?;
            }
            update.replaced.extend(merged.iter().map(|entry| entry.id));

            let sheet = Sheet::of(tally);
            if let Some(entry) = sheet.new_entry(resolution) {
                update
                    .writes
                    .push(Write::put(Sheet::key(entry.id), &sheet)?);
                day.sheets.push(entry);
            }
        }
        let item = Write::replace(Day::key(day.start), revision, &day)?;
        update.writes.push(item);
        Ok(update)
    }

    /// Deletes the changes that the last round absorbed. Returns `false` if a rival has gone on.
    async fn clear(&self, head: &mut Head, round: &Round) -> Result<bool> {
        // A transaction's items become visible one by one, and a report must not find a change
        // gone before it can find the change in its day.
        let keys: Vec<Key> = round.days.iter().copied().map(Day::key).collect();
        let days = self.store.read(keys.clone()).await?;
        for key in &keys {
            let day = days.get::<Day>(key)?;
            if day.is_none_or(|day| day.round < round.number) {
                return Err(partly_visible());
            }
        }

        let absorbed = round.absorbed.iter().map(|name| uncounted::key(name));
        self.store.discard(&Vec::from_iter(absorbed)).await?;
        head.cleared = round.number;
        self.commit(vec![head.write()?]).await
    }

    /// Deletes the rounds that no report needs any more, with the sheets that they replaced.
    async fn purge(&self, head: &Head) -> Result<()> {
        let is_spent =
            |round: &Round| round.number < head.cleared && round.at + KEPT_TIME < self.clock.now();
        for _ in 0..PURGED_PER_ROUND {
            let Some(round) = self.oldest_round().await?.filter(is_spent) else {
                break;
            };
            let sheets = round.replaced.into_iter().map(Sheet::key);
            self.store.discard_with_parts(sheets.collect()).await?;
            let record = vec![Round::key(round.number)];
            self.store.discard_with_parts(record).await?;
        }
        Ok(())
    }
}
