//! What the list of payments and its download are asked for.

use remit_base::{Code, Error, Result, keyword_enum, limits};
use remit_engine::{Gathered, Viewer};
use remit_payments::{Payment, PaymentFilter};

use crate::view::amounts::{largest_first, smallest_first};
use crate::view::text::counted;
use crate::view::who::Who;
use crate::web::fields::Fields;

keyword_enum! {
    /// The orders in which payments can be listed.
    pub enum Order {
        Newest = "newest",
        Oldest = "oldest",
        Largest = "largest",
        Smallest = "smallest",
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
        let payments = &mut found.payments;
        match self.order {
            Order::Newest => {}
            Order::Oldest => payments.reverse(),
            Order::Largest => payments.sort_by(|a, b| largest_first(amount(a), amount(b))),
            Order::Smallest => payments.sort_by(|a, b| smallest_first(amount(a), amount(b))),
        }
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
