//! The Who filter of a list. It takes whatever the Who column shows: a person's name, an agent's, a
//! subject, or an action that ran by itself.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use remit_base::{Error, Result, text};
use remit_definitions::action;
use remit_engine::{Dimension, ReportRequest, SortOrder, Viewer};
use remit_journal::Filter;
use remit_repository::PageRequest;

use crate::view::person::{BY_ITSELF, Person, agent_in_label};
use crate::view::text::start_of_day;

/// How far back the names that the filter offers are looked for.
const OFFERED_DAYS: i64 = 31;

/// Whom the filter asks for. At most one of the two is set.
#[derive(Default)]
pub struct Who {
    pub subject: Option<String>,
    pub agent: Option<String>,
}

impl Who {
    /// Works out whom a typed or chosen name stands for.
    pub async fn named(viewer: &Viewer, name: Option<String>) -> Result<Self> {
        let Some(name) = name else {
            return Ok(Self::default());
        };
        if let Some(action) = name.strip_suffix(BY_ITSELF) {
            return Ok(Self::subject(action::principal(action)));
        }
        if let Some(agent) = agent_in_label(&name) {
            return Ok(Self::agent(agent.to_owned()));
        }
        if name.contains('#') || has_executions(viewer, &name).await? {
            return Ok(Self::subject(name));
        }
        Ok(match person_called(viewer, &name).await? {
            Some(subject) => Self::subject(subject),
            None => Self::agent(name),
        })
    }

    fn subject(subject: String) -> Self {
        Self {
            subject: Some(subject),
            agent: None,
        }
    }

    fn agent(agent: String) -> Self {
        Self {
            subject: None,
            agent: Some(agent),
        }
    }
}

async fn has_executions(viewer: &Viewer, party: &str) -> Result<bool> {
    let filter = Filter {
        party: Some(party.to_owned()),
        ..Filter::default()
    };
    let first = PageRequest::new(1, None)?;
    let page = viewer.executions(&filter, SortOrder::NewestFirst, &first);
    Ok(!page.await?.nodes.is_empty())
}

/// Returns the subject of the one person who has this name or email address.
async fn person_called(viewer: &Viewer, name: &str) -> Result<Option<String>> {
    let wanted = Some(name.to_lowercase());
    let mut people = viewer.people().await?;
    people.retain(|person| {
        let names = [&person.name, &person.email];
        names
            .iter()
            .any(|name| name.as_deref().map(str::to_lowercase) == wanted)
    });
    let mut subjects = Vec::from_iter(people.into_iter().map(|person| person.subject));
    if subjects.len() > 1 {
        let message = format!("{} people are called {}", subjects.len(), text::quote(name));
        let hint = format!("Filter by one of their subjects: {}.", subjects.join(", "));
        return Err(Error::invalid_input(message).hint(hint));
    }
    Ok(subjects.pop())
}

/// Returns the names that the filter offers: those of some rows, and of the clients and agents that
/// have paid lately. They are only a help in typing, so a failed read leaves some out.
pub async fn offered<'a>(
    viewer: &Viewer,
    shown: impl IntoIterator<Item = &'a Person>,
) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for person in shown {
        names.extend(person.name.clone());
        names.insert(person.subject.clone());
    }
    let lately = ReportRequest {
        by: vec![Dimension::Subject, Dimension::Agent],
        from: Some(start_of_day(viewer.now() - TimeDelta::days(OFFERED_DAYS))),
        to: None,
        timezone: Default::default(),
    };
    for total in viewer.report(&lately).await.unwrap_or_default() {
        // A person is offered by their name and an action by its own, and a report has neither.
        if let [Some(subject), agent] = total.key.labels.as_slice()
            && action::id_in_principal(subject).is_none()
            && !subject.contains('#')
        {
            let payer = Person::new(subject, None, agent.as_deref());
            names.extend(payer.name);
            names.insert(payer.subject);
        }
    }
    names
}
