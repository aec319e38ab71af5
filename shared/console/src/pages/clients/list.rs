//! The list of clients and of people, with a search by name or email address.

use std::collections::HashMap;
use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use remit_base::Result;
use remit_definitions::Client;
use remit_engine::{KnownPerson, Viewer};
use remit_repository::Version;

use super::profile::state_name;
use crate::view::{links, text};
use crate::web::context::RequestContext;
use crate::web::fields::Fields;

const ROWS_PER_PAGE: usize = 100;

#[derive(Template)]
#[template(path = "clients.html")]
struct ClientsPage<'a> {
    fields: &'a Fields,
    rows: Vec<ProfileRow>,
    next_page: Option<String>,
}

/// A client or a person.
struct ProfileRow {
    identity: KnownPerson,
    /// Their own client. A person who has none uses their issuer's.
    client: Option<Arc<Version<Client>>>,
    url: Option<String>,
}

impl ProfileRow {
    fn mentions(&self, term: &str) -> bool {
        let KnownPerson {
            subject,
            name,
            email,
            ..
        } = &self.identity;
        let description = self.client.iter().flat_map(|it| &it.definition.description);
        let texts = name.iter().chain(email).chain([subject]).chain(description);
        text::any_mentions(texts, term)
    }
}

/// Lists the clients, or the people if the query's `show` asks for them. A search covers both.
pub async fn list(context: Arc<RequestContext>) -> Result<Response> {
    let viewer = &context.viewer;
    let fields = &context.fields;
    let term = fields.optional("q");
    let shows_people = fields.text("show") == "people";
    let clients = viewer.all::<Client>().await?;
    let mut people = Vec::new();
    if shows_people || term.is_some() {
        people = viewer.people().await?;
    }
    // Someone who has done nothing yet can still be found, and revoked, by their whole subject.
    if let Some(subject) = term
        .as_ref()
        .filter(|term| term.contains("://") && term.contains('#'))
        && !people.iter().any(|person| person.subject == *subject)
    {
        people.extend(viewer.identify(vec![subject.clone()]).await?);
    }

    let mut rows = rows_of(viewer, clients, people);
    match term {
        Some(term) => rows.retain(|row| row.mentions(&term)),
        None => rows.retain(|row| row.identity.subject.contains('#') == shows_people),
    }
    let page = context.page_request(ROWS_PER_PAGE)?.of(rows)?;
    let body = ClientsPage {
        fields,
        next_page: context.next_page_url(&page),
        rows: page.nodes.into_iter().map(|(_, row)| row).collect(),
    };
    Ok(context.render("Clients and people", &body).await)
}

/// Makes one row for each principal, in the order of their names.
fn rows_of(
    viewer: &Viewer,
    clients: Vec<Arc<Version<Client>>>,
    people: Vec<KnownPerson>,
) -> Vec<ProfileRow> {
    let mut unclaimed: HashMap<String, _> = clients
        .into_iter()
        .map(|it| (it.name().to_owned(), it))
        .collect();
    let mut profiles = Vec::new();
    for person in people {
        let client = unclaimed.remove(&person.subject);
        profiles.push((person, client));
    }
    for (subject, client) in unclaimed {
        let identity = KnownPerson {
            subject,
            ..KnownPerson::default()
        };
        profiles.push((identity, Some(client)));
    }
    profiles.sort_by_cached_key(|(it, _)| {
        (
            it.name.as_ref().unwrap_or(&it.subject).to_lowercase(),
            it.subject.clone(),
        )
    });
    let row = |(identity, client): (KnownPerson, _)| ProfileRow {
        url: links::client(viewer, &identity.subject),
        identity,
        client,
    };
    profiles.into_iter().map(row).collect()
}
