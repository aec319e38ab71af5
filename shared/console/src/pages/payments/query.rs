//! What the list of payments and its download are asked for.

use std::cmp::Ordering;

use remit_base::{Code, Error, Result, keyword_enum, limits};
use remit_engine::{Gathered, Viewer};
use remit_payments::{Payment, PaymentFilter, PaymentId};
use remit_repository::{Page, PageRequest, invalid_cursor};

use crate::view::amounts::{largest_first, smallest_first};
use crate::view::text::counted;
use crate::view::who::Who;
use crate::web::fields::Fields;
use crate::web::paging;

keyword_enum! {
    /// The orders in which payments can be listed.
    pub enum Order {
        Newest = "newest",
        Oldest = "oldest",
        Largest = "largest",
        Smallest = "smallest",
    }
}

impl Order {
    /// Returns the requested page of some payments that are in this order.
    pub async fn page(
        self,
        viewer: &Viewer,
        request: &PageRequest,
        sorted: Vec<Payment>,
    ) -> Result<Page<Payment>> {
        let mut last = None;
        if let Some(id) = paging::last_shown(request)? {
            last = Some(
                viewer
                    .payment(PaymentId(id))
                    .await?
                    .ok_or_else(invalid_cursor)?,
            );
        }
        let compare = |left: &Payment, right: &Payment| self.compare(left, right);
        Ok(paging::page_after(request, sorted, last, compare, |it| {
            it.id.0
        }))
    }

    fn compare(self, left: &Payment, right: &Payment) -> Ordering {
        let newest_first = (right.at, right.id).cmp(&(left.at, left.id));
        match self {
            Self::Newest => newest_first,
            Self::Oldest => newest_first.reverse(),
            Self::Largest => largest_first(amount(left), amount(right)).then(newest_first),
            Self::Smallest => smallest_first(amount(left), amount(right)).then(newest_first),
        }
    }
}

/// A search term, a filter and an order.
pub struct PaymentQuery {
    /// What was typed into the search box, with any whitespace at its ends.
    pub term: Option<String>,
    pub filter: PaymentFilter,
    pub order: Order,
}

impl PaymentQuery {
    /// Reads the query from a request's fields.
    pub async fn parse(viewer: &Viewer, fields: &Fields) -> Result<Self> {
        let who = Who::named(viewer, fields.optional("who")).await?;
        let filter = PaymentFilter {
            status: fields.parse_optional("status")?,
            subject: who.subject,
            agent: who.agent.or(fields.optional("agent")),
            without_agent: fields.contains("direct"),
            action: fields.optional("action"),
            system: fields.optional("system"),
            currency: fields.optional("currency").map(|code| code.to_uppercase()),
            from: fields.parse_time("from")?,
            to: fields.parse_time("to")?,
            ..PaymentFilter::default()
        };
        if filter
            .from
            .zip(filter.to)
            .is_some_and(|(from, to)| from >= to)
        {
            return Err(Error::invalid_input("the period must begin before it ends"));
        }
        Ok(Self {
            term: fields
                .contains("q")
                .then(|| fields.untrimmed("q").to_owned()),
            filter,
            order: fields.parse_optional("sort")?.unwrap_or(Order::Newest),
        })
    }

    /// Returns whether the payments can be read a page at a time, in the order of their lists.
    pub fn follows_a_list(&self) -> bool {
        self.term.is_none() && matches!(self.order, Order::Newest | Order::Oldest)
    }

    /// Gathers the matches, in the query's order.
    pub async fn gather(&self, viewer: &Viewer) -> Result<Gathered> {
        let mut found = match &self.term {
            Some(term) => viewer.search_payments(term, &self.filter).await?,
            None => viewer.gather_payments(&self.filter).await?,
        };
        found
            .payments
            .sort_by(|left, right| self.order.compare(left, right));
        Ok(found)
    }
}

fn amount(payment: &Payment) -> Option<&str> {
    payment.details.amount.as_deref()
}

/// Makes the error for an answer that needs every match, when there are too many to go through.
pub fn too_many(purpose: &str) -> Error {
    let most = counted(limits::GATHERED_PAYMENTS, "payment", "payments");
    let message = format!("there are too many payments to {purpose}, which takes up to {most}");
    Error::new(Code::LimitExceeded, message)
        .hint("Choose a shorter period. `remit export --payments` writes any number to a file.")
}
