//! Finding payments in the order of their time. What is found must not be handed to a caller without
//! a check.

use std::collections::HashSet;

use chrono::TimeDelta;
use futures::future::try_join_all;
use remit_base::{Error, Result, Time, limits, text};
use remit_repository::indexes::time_prefix;
use remit_repository::{CounterTag, ExecutionId, invalid_cursor};
use remit_store::{List, Range};

use crate::{Payment, PaymentStatus, Payments, lists};

/// The conditions of a search for payments. A payment must meet all that are set.
#[derive(Clone, Debug, Default)]
pub struct PaymentFilter {
    pub status: Option<PaymentStatus>,
    pub subject: Option<String>,
    pub reference: Option<String>,
    /// A reference in any spelling, as its [`text::search_key`].
    pub reference_key: Option<String>,
    pub resource: Option<String>,
    /// The name of the tool or the agent whose step made the payment.
    pub action: Option<String>,
    /// The ledger, or the connection that the money moves in.
    pub system: Option<String>,
    pub currency: Option<String>,
    /// The name of the agent, in any letter case.
    pub agent: Option<String>,
    /// Whether to keep only what was paid with no agent.
    pub without_agent: bool,
    /// A budget counter that the payment was added to.
    pub counted_in: Option<CounterTag>,
    /// An execution that made the payment, itself or through a nested call.
    pub execution: Option<ExecutionId>,
    /// The earliest time, inclusive.
    pub from: Option<Time>,
    /// The latest time, exclusive.
    pub to: Option<Time>,
}

impl PaymentFilter {
    /// Returns whether a payment meets the conditions. Of `execution`, only the call tree is
    /// checked, since a payment does not know its execution's callers.
    fn matches(&self, payment: &Payment) -> bool {
        let is_within = |wanted: &String| {
            let rest = payment.resource.strip_prefix(wanted);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let details = &payment.details;
        let references = &details.references;
        let has_key = |key: &String| references.iter().any(|it| text::search_key(it) == *key);
        let root = payment.execution.root();
        !details.is_unlisted
            && self.status.is_none_or(|status| status == payment.status)
            && self.accepts_payer(&payment.subject, details.agent.as_deref())
            && self.resource.as_ref().is_none_or(is_within)
            && (self.reference.iter()).all(|value| references.contains(value))
            && self.action.iter().all(|name| *name == payment.action)
            && self.reference_key.iter().all(has_key)
            && self.accepts_money(payment.system(), details.currency.as_deref())
            && self
                .counted_in
                .iter()
                .all(|tag| details.counted_in.contains(tag))
            && self.execution.is_none_or(|id| id.root() == root)
            && self.from.is_none_or(|from| payment.at >= from)
            && self.to.is_none_or(|to| payment.at < to)
    }

    /// Returns whether the payments of a subject, through this agent or none, meet the conditions on
    /// who paid.
    pub fn accepts_payer(&self, subject: &str, agent: Option<&str>) -> bool {
        let is_same = |wanted: &String| agent.map(str::to_lowercase) == Some(wanted.to_lowercase());
        self.subject.iter().all(|wanted| wanted == subject)
            && self.agent.iter().all(is_same)
            && !(self.without_agent && agent.is_some())
    }

    /// Returns whether the payments in a system and a currency meet the conditions on those.
    pub fn accepts_money(&self, system: &str, currency: Option<&str>) -> bool {
        self.system.iter().all(|wanted| wanted == system)
            && self
                .currency
                .as_deref()
                .is_none_or(|wanted| Some(wanted) == currency)
    }

    /// Returns lists of which each holds every match.
    fn lists(&self) -> Vec<List> {
        let by_subject = self.subject.as_deref().map(lists::subject);
        let by_status = self.status.and_then(lists::with_status);
        let mut narrow: Vec<List> = by_subject.into_iter().chain(by_status).collect();
        if narrow.is_empty() {
            narrow.push(lists::all());
        }
        narrow
    }
}

/// A search that has got some way. A cursor is a payment's position, however it was found.
pub struct Search<'a> {
    payments: &'a Payments,
    filter: &'a PaymentFilter,
    range: Range,
}

/// The matches among the next payments of a search, in order.
pub struct Stretch {
    pub payments: Vec<Payment>,
    /// The cursor past the stretch, unless the search is over.
    pub end: Option<String>,
}

impl Payments {
    /// Begins a search, after a cursor if there is one.
    pub fn search<'a>(
        &'a self,
        filter: &'a PaymentFilter,
        after: Option<&str>,
        descending: bool,
    ) -> Result<Search<'a>> {
        for label in filter.subject.iter().chain(&filter.resource) {
            limits::check_size("a value to search by", label.len(), limits::LABEL_BYTES)?;
        }
        let mut range = Range {
            above: filter.from.map(time_prefix),
            // A bound can be finer than the microsecond of a position.
            below: (filter.to)
                .and_then(|to| to.checked_add_signed(TimeDelta::nanoseconds(999)))
                .map(time_prefix),
            descending,
        };
        if let Some(after) = after {
            if !lists::is_position(after) {
                return Err(invalid_cursor());
            }
            range.continue_after(Some(after.to_owned()));
        }
        Ok(Search {
            payments: self,
            filter,
            range,
        })
    }
}

impl Search<'_> {
    /// Examines the next `count` payments on the narrowest list that the filter names.
    pub async fn next(&mut self, count: usize) -> Result<Stretch> {
        let positions = self.next_positions(count).await?;
        let ids: Option<Vec<_>> = positions.iter().map(|at| lists::id_at(at)).collect();
        let ids = ids.ok_or_else(|| Error::internal("a list holds a damaged position"))?;
        let mut payments = self.payments.several(&ids).await?;
        // A payment's time moves until it is made, and a lagging list may have it at either place.
        let listed: HashSet<&String> = positions.iter().collect();
        payments.retain(|payment| listed.contains(&lists::position(payment)));

        let payments = self.arrange(payments);
        let end = positions.get(count - 1).cloned();
        if end.is_some() {
            self.range.continue_after(end.clone());
        }
        Ok(Stretch { payments, end })
    }

    /// Returns those of some payments that match and that lie ahead, in order and each once.
    pub fn arrange(&self, payments: Vec<Payment>) -> Vec<Payment> {
        let Range { above, below, .. } = &self.range;
        let lies_ahead = |payment: &Payment| {
            let position = lists::position(payment);
            above.as_ref().is_none_or(|above| position > *above)
                && below.as_ref().is_none_or(|below| position < *below)
        };
        let mut matches = payments;
        matches.retain(|payment| self.filter.matches(payment) && lies_ahead(payment));
        matches.sort_by_key(|payment| (payment.at, payment.id));
        matches.dedup_by_key(|payment| payment.id);
        if self.range.descending {
            matches.reverse();
        }
        matches
    }

    /// Reads a window of each list, and returns the one that ends or else reaches furthest.
    async fn next_positions(&self, count: usize) -> Result<Vec<String>> {
        let store = &self.payments.store;
        let lists = self.filter.lists();
        let reads = lists
            .chunks(1)
            .map(|list| store.list(list, &self.range, count));
        let windows = try_join_all(reads).await?.into_iter();
        let narrowest = windows.min_by(|a, b| {
            let by_reach = if self.range.descending {
                a.last().cmp(&b.last())
            } else {
                b.last().cmp(&a.last())
            };
            a.len().cmp(&b.len()).then(by_reach)
        });
        Ok(narrowest.unwrap_or_default())
    }
}
