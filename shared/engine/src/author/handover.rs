//! Finds where a connection's new budgets come from, so that moving a budget resets nothing. It
//! may come from an action or a client, or from the connection that an operation was moved from.

use std::sync::Arc;

use chrono::TimeDelta;
use futures::{StreamExt, TryStreamExt, stream};
use remit_authority::{Budget, Operation, budgets_following};
use remit_base::Result;
use remit_connections::{Connection, Move};
use remit_definitions::Client;
use remit_definitions::action::{self, Action};
use remit_repository::{Version, Versioned};

use super::Author;
use super::definable::Batch;

/// A budget that was removed longer ago than this has nothing left in any calendar window.
const LONGEST_WINDOW: TimeDelta = TimeDelta::days(31);
const CONCURRENT_READS: usize = 16;

/// A budget that an action, a client or a connection has, or had until its last change.
pub(super) struct FormerBudget {
    /// The principal under which it is counted.
    principal: String,
    /// The connection that has it, if a connection does.
    connection: Option<Connection>,
    budget: Budget,
    /// What it is after the apply, unless it is gone.
    successor: Option<Budget>,
}

/// Who had a former budget. Budgets move towards connections, so the later kinds are the staler.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// The connection that is being written.
    Itself,
    /// Another connection.
    Connection,
    /// An action or a client.
    Layer,
}

/// A kind of definition that can have budgets.
trait HasBudgets: Versioned {
    fn own_budgets(&self) -> &[Budget];

    /// Returns the principal under which its budgets are counted.
    fn budget_principal(&self) -> String;

    /// Returns the budgets that a batch leaves a definition with, if it writes or deletes it.
    fn budgets_in<'a>(_name: &str, _: &Batch<'a>) -> Option<&'a [Budget]> {
        None
    }

    fn as_connection(&self) -> Option<&Connection> {
        None
    }
}

impl Author {
    /// Returns a connection's budgets, each with what it carries over from an earlier one.
    pub(super) async fn connection_budgets(
        &self,
        connection: &Connection,
        current: Option<&Connection>,
        batch: &Batch<'_>,
    ) -> Result<Vec<Budget>> {
        let now = self.viewer.now();
        let earlier = current.map_or(&[][..], |current| &current.budgets);
        let mut budgets = budgets_following(&connection.budgets, earlier, now);
        let mut unmatched: Vec<&mut Budget> = budgets
            .iter_mut()
            .filter(|budget| budget.counterpart_in(earlier).is_none())
            .collect();
        if unmatched.is_empty() {
            return Ok(budgets);
        }

        let reading = || self.former_budgets(batch);
        let mut candidates = Vec::from_iter(batch.former_budgets.get_or_try_init(reading).await?);
        // The connection's present budgets have had their successors chosen above.
        candidates.retain(|former| {
            former.source(connection) != Source::Itself
                || former.budget.counterpart_in(earlier).is_none()
        });
        // The surest signs come first. As with a rename, a wrong guess only counts too much.
        let signs: [fn(&Budget, &Budget) -> bool; 4] = [
            |old, new| old.name == new.name && old.is_copy_of(new),
            |old, new| old.name == new.name,
            Budget::is_copy_of,
            |_, _| true,
        ];
        let sources = [Source::Itself, Source::Connection, Source::Layer];
        let searches: Vec<_> = sources
            .into_iter()
            .flat_map(|source| signs.map(|sign| (source, sign)))
            .collect();
        for (source, sign) in searches {
            for budget in std::mem::take(&mut unmatched) {
                let found = candidates.iter().copied().find(|former| {
                    former.source(connection) == source
                        && sign(&former.budget, budget)
                        && former.moves_to(connection, budget)
                });
                let Some(former) = found else {
                    unmatched.push(budget);
                    continue;
                };
                self.require_source(former)?;
                budget.take_over(&former.budget, &former.principal, now)?;
                candidates.retain(|other| !other.has_same_counters(former));
            }
        }
        Ok(budgets)
    }

    /// Spending from another connection's counters uses up its budget, so it takes the right to
    /// change that budget.
    fn require_source(&self, former: &FormerBudget) -> Result<()> {
        let Some(source) = &former.connection else {
            return Ok(());
        };
        self.require_access::<Connection>(Operation::Update, &source.name)
            .map_err(|error| {
                error.hint("An operation comes from another connection, and so does its budget.")
            })
    }

    async fn former_budgets(&self, batch: &Batch<'_>) -> Result<Vec<FormerBudget>> {
        let (connections, actions, clients) = futures::try_join!(
            self.former_budgets_of::<Connection>(batch),
            self.former_budgets_of::<Action>(batch),
            self.former_budgets_of::<Client>(batch),
        )?;
        Ok([connections, actions, clients]
            .into_iter()
            .flatten()
            .collect())
    }

    async fn former_budgets_of<T: HasBudgets>(
        &self,
        batch: &Batch<'_>,
    ) -> Result<Vec<FormerBudget>> {
        let mut versions = self.storage().registry.all_to_check::<T>().await?;
        // What has changed last is the likeliest to have been in use.
        versions.sort_by_key(|version| std::cmp::Reverse(version.at));
        let reads: Vec<_> = versions
            .iter()
            .map(|latest| self.recently_replaced(latest))
            .collect();
        let replaced: Vec<_> = stream::iter(reads)
            .buffered(CONCURRENT_READS)
            .try_collect()
            .await?;

        let mut formers = Vec::new();
        for (latest, replaced) in versions.iter().zip(&replaced) {
            let remaining = self.budgets_after(latest, batch);
            for version in std::iter::once(latest).chain(replaced) {
                let owner = &version.definition;
                formers.extend(owner.own_budgets().iter().map(|budget| FormerBudget {
                    principal: owner.budget_principal(),
                    connection: owner.as_connection().cloned(),
                    budget: budget.clone(),
                    successor: budget.counterpart_in(&remaining).cloned(),
                }));
            }
        }
        Ok(formers)
    }

    /// Returns the version before the latest, if a window that it counted in may still be running.
    async fn recently_replaced<T: Versioned>(
        &self,
        latest: &Version<T>,
    ) -> Result<Option<Arc<Version<T>>>> {
        if latest.number == 1 || latest.at + LONGEST_WINDOW < self.viewer.now() {
            return Ok(None);
        }
        let registry = &self.storage().registry;
        registry
            .pinned_version(latest.name(), latest.number - 1)
            .await
    }

    /// Returns the budgets that a stored definition is known to have after the apply.
    fn budgets_after<T: HasBudgets>(&self, latest: &Version<T>, batch: &Batch<'_>) -> Vec<Budget> {
        let name = latest.name();
        let stored = latest.definition.own_budgets();
        if latest.is_deleted() || stored.is_empty() {
            return Vec::new();
        }
        if let Some(written) = T::budgets_in(name, batch) {
            return budgets_following(written, stored, self.viewer.now());
        }
        // Only someone who could remove a budget anyway is believed about another request.
        let is_rewritten = batch.other_parts.contains(&T::head(name))
            && self.require_access::<T>(Operation::Update, name).is_ok();
        if is_rewritten {
            return Vec::new();
        }
        stored.to_vec()
    }
}

impl FormerBudget {
    fn source(&self, written: &Connection) -> Source {
        match &self.connection {
            Some(owner) if owner.name == written.name => Source::Itself,
            Some(_) => Source::Connection,
            None => Source::Layer,
        }
    }

    /// Returns whether a connection's new budget takes this one's place for some operation.
    fn moves_to(&self, connection: &Connection, new: &Budget) -> bool {
        if !self.budget.counts_like(new) {
            return false;
        }
        if let Some(source) = &self.connection
            && source.name != connection.name
        {
            let is_followed =
                |moved: &Move| self.budget.covers(&moved.from) && new.covers(&moved.to);
            return connection.moves_from(source).iter().any(is_followed);
        }
        // A layer that keeps its budget keeps its own count too, unless sharing changes nothing.
        let is_given_up = |resource: &str| match &self.successor {
            Some(kept) if kept.covers(resource) && kept.counts_like(new) => {
                kept.is_copy_of(new) && kept.is_only_about(&connection.name)
            }
            _ => true,
        };
        connection.resources().iter().any(|resource| {
            self.budget.covers(resource) && new.covers(resource) && is_given_up(resource)
        })
    }

    fn has_same_counters(&self, other: &Self) -> bool {
        let others = std::slice::from_ref(&other.budget);
        self.principal == other.principal && self.budget.counterpart_in(others).is_some()
    }
}

impl HasBudgets for Action {
    fn own_budgets(&self) -> &[Budget] {
        self.budgets()
    }

    fn budget_principal(&self) -> String {
        action::principal(self.name())
    }

    fn budgets_in<'a>(name: &str, batch: &Batch<'a>) -> Option<&'a [Budget]> {
        if batch.deleted.iter().any(|deleted| deleted == name) {
            return Some(&[]);
        }
        batch.actions.get(name).map(|action| action.budgets())
    }
}

impl HasBudgets for Client {
    fn own_budgets(&self) -> &[Budget] {
        &self.budgets
    }

    fn budget_principal(&self) -> String {
        self.principal.clone()
    }

    fn budgets_in<'a>(name: &str, batch: &Batch<'a>) -> Option<&'a [Budget]> {
        batch.clients.get(name).map(|client| &*client.budgets)
    }
}

impl HasBudgets for Connection {
    fn own_budgets(&self) -> &[Budget] {
        &self.budgets
    }

    fn budget_principal(&self) -> String {
        self.principal()
    }

    fn as_connection(&self) -> Option<&Connection> {
        Some(self)
    }
}
