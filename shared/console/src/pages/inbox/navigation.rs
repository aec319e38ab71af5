//! A person's place in the inbox. Its filters and its order go with them to an item's page, so that
//! the way back and the next item are as they left them.

use remit_base::Result;

use crate::view::inbox::{InboxItem, InboxOrder, Selection};
use crate::view::urls;
use crate::web::context::RequestContext;
use crate::web::fields::Fields;

/// The field of an item's page that holds the inbox's own query.
const LIST_FIELD: &str = "list";

/// Reads the inbox's filters and its order from its query.
pub fn parse_selection(fields: &Fields) -> Result<Selection> {
    Ok(Selection {
        kind: fields.parse_optional("kind")?,
        currency: fields.optional("currency").map(|code| code.to_uppercase()),
        search: fields.optional("q"),
        is_own_only: fields.contains("mine"),
        order: fields.parse_optional("sort")?.unwrap_or(InboxOrder::Oldest),
    })
}

/// Returns the URL of an item's page, for someone who comes from the inbox with this query.
pub fn item_url(url: &str, list_query: &str) -> String {
    urls::with_query(url, &[(LIST_FIELD, list_query)])
}

/// Returns the URL to show after a form on an item's page.
pub fn url_after_form(url: &str, fields: &Fields, outcome: FormOutcome) -> String {
    let repeated = match outcome {
        FormOutcome::Done => "",
        FormOutcome::DoneBefore => "1",
    };
    let list_query = fields.text(LIST_FIELD);
    urls::with_query(url, &[(LIST_FIELD, list_query), ("repeated", repeated)])
}

/// Whether a form has made its decision, or has found it on record.
pub enum FormOutcome {
    Done,
    DoneBefore,
}

/// Where an item's page leads on to.
pub struct InboxNavigation {
    /// The inbox's query, which the page's forms pass on.
    pub list_query: String,
    /// The next item that the user could decide, with its URL.
    pub next: Option<(InboxItem, String)>,
}

impl InboxNavigation {
    /// Works out the place of an item.
    pub async fn load(context: &RequestContext, item: &InboxItem) -> Result<Self> {
        let list = Fields::from_query(context.fields.text(LIST_FIELD));
        let list_query = list.to_first_page();
        let next = parse_selection(&list)?
            .next_after(&context.viewer, item)
            .await?;
        let with_url = |next: InboxItem| {
            let url = item_url(&next.url, &list_query);
            (next, url)
        };
        Ok(Self {
            next: next.map(with_url),
            list_query,
        })
    }
}
