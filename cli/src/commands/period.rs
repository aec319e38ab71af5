//! The time range that `export` and `backtest` read, and the display of their progress through it.

use chrono::{NaiveDate, NaiveTime, TimeDelta, Utc};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use remit_base::{Error, Result, Time};

use crate::api::types::DateTime;

/// The arguments that select executions by the time at which they began.
#[derive(Args)]
pub struct Period {
    /// Executions that began then or later: a UTC date, an RFC 3339 time, or an age such as 7d
    /// [default: the first]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<Time>,
    /// Executions that began before then [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to: Option<Time>,
}

/// A period with a fixed end, so that a busy server cannot keep a reader going for ever.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub from: Option<DateTime>,
    pub to: DateTime,
}

impl Period {
    /// Returns the period's bounds, unless it is empty.
    pub fn bounds(&self) -> Result<Bounds> {
        let to = self.to.unwrap_or_else(Utc::now);
        if self.from.is_some_and(|from| from >= to) {
            return Err(Error::invalid_input(
                "--from must be before --to, which is now by default",
            ));
        }
        Ok(Bounds {
            from: self.from.map(DateTime::from),
            to: to.into(),
        })
    }
}

/// Reads a UTC date, an RFC 3339 time, or an age such as `7d`.
pub fn parse_time(text: &str) -> Result<Time, &'static str> {
    if let Ok(time) = text.parse::<Time>() {
        return Ok(time);
    }
    if let Ok(date) = text.parse::<NaiveDate>() {
        return Ok(date.and_time(NaiveTime::MIN).and_utc());
    }
    parse_age(text).ok_or("write it like 2030-01-31, 2030-01-31T09:00:00+01:00 or 7d")
}

/// Reads an age such as `7d` as the time that long ago.
fn parse_age(text: &str) -> Option<Time> {
    let age = humantime::parse_duration(text).ok()?;
    Utc::now().checked_sub_signed(TimeDelta::from_std(age).ok()?)
}

/// Creates a counter of executions, which is drawn only if standard error is a terminal.
pub fn execution_counter() -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{spinner} {human_pos} executions in {elapsed} {msg}")
        .map_err(Error::internal)?;
    Ok(ProgressBar::new_spinner()
        .with_style(style)
        .with_finish(ProgressFinish::AndClear))
}
