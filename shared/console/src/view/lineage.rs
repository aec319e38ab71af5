//! Lays out an execution's ancestors and descendants as a tree beside a time axis.

use chrono::TimeDelta;
use remit_base::{Result, Time};
use remit_definitions::action::Mode;
use remit_engine::Viewer;
use remit_journal::{Direction, Execution, ExecutionId, Relative};
use remit_repository::{Page, PageRequest};

use crate::view::text;

const MAX_RELATIVES: usize = 200;
const MAX_INVOCATIONS_PER_ROW: usize = 20;
/// The width of the time axis in SVG units. It matches the `viewBox` in `execution.html`.
const AXIS_WIDTH: u32 = 1000;
/// The least width of a bar, which keeps a very short execution visible.
const MIN_BAR_WIDTH: u32 = 6;

/// The chart of an execution's lineage.
pub struct LineageChart {
    /// The root of the tree, followed by its descendants.
    pub rows: Vec<LineageRow>,
    /// The formatted length of the time axis.
    pub duration: String,
    /// Whether there are more descendants than the chart shows.
    pub is_truncated: bool,
}

/// One execution in the chart.
pub struct LineageRow {
    pub id: ExecutionId,
    /// The number of levels below the chart's root.
    pub depth: usize,
    /// Whether its parent started it in the background, as opposed to calling it and waiting.
    pub was_started: bool,
    /// The timeline, which is absent if the user may not read this execution.
    pub timeline: Option<Timeline>,
}

/// When an execution ran.
pub struct Timeline {
    pub execution: Execution,
    /// The formatted time from its start to its end, or to now.
    pub duration: String,
    /// The bar for that whole time.
    pub overall: TimeBar,
    /// A bar for each invocation. The execution was waiting in the gaps between them.
    pub invocations: Vec<TimeBar>,
    /// Whether any of its steps was denied.
    pub has_denial: bool,
}

/// An interval on the time axis, in SVG units.
pub struct TimeBar {
    pub x: u32,
    pub width: u32,
}

impl LineageChart {
    /// Loads the chart that contains `execution`.
    pub async fn load(viewer: &Viewer, execution: &Execution) -> Result<Self> {
        let (root, descendants) = load_tree(viewer, execution).await?;
        let start = root.frame_start().at;
        let mut nodes = vec![TreeNode {
            id: root.id(),
            depth: 0,
            via: Mode::Call,
            execution: Some(root),
        }];
        for (_, relative) in descendants.nodes {
            nodes.push(TreeNode {
                id: relative.id,
                depth: relative.depth,
                via: relative.via,
                execution: viewer.open(relative.execution).ok(),
            });
        }

        let axis = TimeAxis::covering(&nodes, start, viewer.now());
        let rows = nodes.into_iter().map(|node| LineageRow {
            id: node.id,
            depth: node.depth,
            was_started: node.via == Mode::Start,
            timeline: node.execution.map(|execution| axis.timeline(execution)),
        });
        Ok(Self {
            rows: rows.collect(),
            duration: text::duration(axis.length),
            is_truncated: descendants.has_next,
        })
    }
}

struct TreeNode {
    id: ExecutionId,
    depth: usize,
    via: Mode,
    /// The execution, if the user may read it.
    execution: Option<Execution>,
}

/// Returns the chart's root and its descendants.
///
/// The root is the highest ancestor that the user may read. If that has so many descendants that
/// `execution` would be left out, the root is `execution` itself.
async fn load_tree(viewer: &Viewer, execution: &Execution) -> Result<(Execution, Page<Relative>)> {
    let request = PageRequest::new(MAX_RELATIVES, None)?;
    let ancestors = viewer
        .lineage(execution, Direction::Upstream, &request)
        .await?;
    let highest_readable = ancestors
        .nodes
        .into_iter()
        .rev()
        .find_map(|(_, relative)| viewer.open(relative.execution).ok());
    if let Some(ancestor) = highest_readable {
        let descendants = viewer
            .lineage(&ancestor, Direction::Downstream, &request)
            .await?;
        let includes_execution = descendants
            .nodes
            .iter()
            .any(|(_, relative)| relative.id == execution.id());
        if includes_execution {
            return Ok((ancestor, descendants));
        }
    }
    let descendants = viewer
        .lineage(execution, Direction::Downstream, &request)
        .await?;
    Ok((execution.clone(), descendants))
}

struct TimeAxis {
    start: Time,
    length: TimeDelta,
    /// The time at which the bar of anything unfinished ends.
    now: Time,
}

impl TimeAxis {
    fn covering(nodes: &[TreeNode], start: Time, now: Time) -> Self {
        let end = nodes
            .iter()
            .filter_map(|node| node.execution.as_ref())
            .map(|execution| end_or(execution, now))
            .max()
            .unwrap_or(start);
        Self {
            start,
            length: end - start,
            now,
        }
    }

    fn position(&self, time: Time) -> u32 {
        // The lower bound avoids dividing by zero when everything happened in one instant.
        let length = self.length.as_seconds_f64().max(1e-6);
        let fraction = (time - self.start).as_seconds_f64() / length;
        let width = f64::from(AXIS_WIDTH);
        (fraction * width).clamp(0.0, width) as u32
    }

    fn bar(&self, start: Time, end: Time) -> TimeBar {
        let left = self.position(start);
        let width = self.position(end).saturating_sub(left).max(MIN_BAR_WIDTH);
        TimeBar {
            x: left.min(AXIS_WIDTH - width),
            width,
        }
    }

    fn timeline(&self, execution: Execution) -> Timeline {
        let start = execution.frame_start().at;
        let end = end_or(&execution, self.now);
        let mut invocations = Vec::new();
        for invocation in execution.invocations().iter().take(MAX_INVOCATIONS_PER_ROW) {
            let ended = invocation.end.map_or(self.now, |(at, _)| at);
            invocations.push(self.bar(invocation.started, ended));
        }

        Timeline {
            duration: text::duration(end - start),
            overall: self.bar(start, end),
            invocations,
            has_denial: execution.has_denial(),
            execution,
        }
    }
}

fn end_or(execution: &Execution, now: Time) -> Time {
    execution.end().map_or(now, |(at, _)| at)
}
