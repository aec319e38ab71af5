//! The navigation bar, which offers each user the sections that their policies let them use.

use remit_authority::{Operation, resource};
use remit_engine::Viewer;

use crate::view::inbox::{Inbox, InboxCursors, InboxFilter};

const EXECUTIONS: &str = "executions";
const INBOX: &str = "inbox";

struct Section {
    /// The path segment that follows `/console/`.
    path: &'static str,
    label: &'static str,
    /// The section is offered to a user who may read or create some of any of these resources. If
    /// there are none, it is offered to everyone.
    resources: &'static [&'static str],
}

const SECTIONS: &[Section] = &[
    Section {
        path: EXECUTIONS,
        label: "Executions",
        resources: &[resource::EXECUTION],
    },
    Section {
        path: "payments",
        label: "Payments",
        resources: &[resource::EXECUTION],
    },
    Section {
        path: INBOX,
        label: "Inbox",
        resources: &[resource::APPROVAL, resource::PROPOSAL],
    },
    Section {
        path: "actions",
        label: "Actions",
        resources: &[],
    },
    Section {
        path: "clients",
        label: "Clients",
        resources: &[resource::CLIENT],
    },
    Section {
        path: "budgets",
        label: "Budgets",
        resources: &[],
    },
    Section {
        path: "tokens",
        label: "Tokens",
        resources: &[resource::TOKEN],
    },
];

impl Section {
    fn is_offered_to(&self, viewer: &Viewer) -> bool {
        let may_use = |resource| {
            viewer.require_any(Operation::Select, resource).is_ok()
                || viewer.require_any(Operation::Insert, resource).is_ok()
        };
        self.resources.is_empty() || self.resources.iter().copied().any(may_use)
    }

    fn contains(&self, request_path: &str) -> bool {
        match request_path.split('/').nth(2) {
            None | Some("") => false,
            Some("session") => self.path == EXECUTIONS,
            // A prefix matches, so that `/console/client` belongs to `clients`.
            Some(segment) => self.path.starts_with(segment),
        }
    }
}

/// One link in the navigation bar.
pub struct NavLink {
    /// The path segment that follows `/console/`.
    pub path: &'static str,
    pub label: &'static str,
    /// Whether the page being shown belongs to this link's section.
    pub is_current: bool,
    /// The number of items that wait there, such as `3` or `50+`. It is empty if there are none.
    pub count: String,
}

/// Returns the links to show this viewer on the page at `request_path`.
pub async fn links(viewer: &Viewer, request_path: &str) -> Vec<NavLink> {
    let mut links = Vec::new();
    for section in SECTIONS {
        if !section.is_offered_to(viewer) {
            continue;
        }
        let count = match section.path {
            INBOX => pending_count(viewer).await,
            _ => String::new(),
        };
        links.push(NavLink {
            path: section.path,
            label: section.label,
            is_current: section.contains(request_path),
            count,
        });
    }
    links
}

/// Returns the path segment of the first section that is offered to this viewer.
pub fn first_section(viewer: &Viewer) -> &'static str {
    SECTIONS
        .iter()
        .find(|section| section.is_offered_to(viewer))
        .map_or(EXECUTIONS, |section| section.path)
}

/// Counts the inbox's pending items. A failure leaves the count out, so that the page still loads.
async fn pending_count(viewer: &Viewer) -> String {
    let Ok(inbox) = Inbox::load(viewer, InboxFilter::Pending, InboxCursors::default()).await else {
        return String::new();
    };
    let count = inbox.approvals.nodes.len() + inbox.proposals.nodes.len();
    if count == 0 {
        String::new()
    } else if inbox.approvals.has_next || inbox.proposals.has_next {
        format!("{count}+")
    } else {
        count.to_string()
    }
}
