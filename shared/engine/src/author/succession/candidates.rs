//! The earlier budgets that a written one could go on from, and the order of preference among them.

use std::sync::Arc;

use remit_authority::{Budget, Likeness};
use remit_base::Error;
use remit_base::text::quote;
use remit_connections::Connection;
use remit_store::Key;

/// A definition that has budgets.
pub(super) struct Owner {
    pub head: Key,
    /// The principal under which its budgets are counted.
    pub principal: String,
    /// How a message names it, if the author may read it.
    pub label: Option<String>,
    pub connection: Option<Connection>,
    /// The reason why the author may not change it, if they may not.
    pub update_refusal: Option<Error>,
}

/// A budget that is being written.
pub(super) struct Heir {
    pub owner: Arc<Owner>,
    pub budget: Budget,
}

/// A budget that is stored, or was until its layer's latest change.
pub(super) struct Former {
    pub owner: Arc<Owner>,
    pub budget: Budget,
    /// The id of its counters in the present window.
    pub counters: String,
    pub presence: Presence,
}

/// Whether a former budget is still on its layer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Presence {
    /// The apply leaves its layer alone.
    Staying,
    /// The apply writes or deletes its layer.
    Rewritten,
    /// It was gone before the apply.
    Removed,
}

/// What suggests that an heir goes on from a former budget. The surest sign comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sign {
    /// Its `renamedFrom` names a budget that its layer has.
    OwnRenamedFrom,
    /// Its layer has a budget of its name. This comes before a `renamedFrom` that has been acted on
    /// and is still in the file.
    OwnName,
    RenamedFrom,
    Name,
    /// They only count alike.
    Guess,
    /// It takes the other's place, but cannot use its counters.
    Replacement,
}

/// Where a former budget is, seen from an heir. Budgets move towards connections, so the later
/// kinds are the staler.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    OwnLayer,
    OtherConnection,
    ActionOrClient,
}

/// A former budget that an heir could go on from.
#[derive(Clone, Copy)]
pub(super) struct Candidate<'a> {
    /// The heir's position among the heirs.
    pub position: usize,
    pub heir: &'a Heir,
    pub former: &'a Former,
    pub sign: Sign,
    pub likeness: Likeness,
    pub source: Source,
    /// Whether the former budget has counted a write. It is not read where the sign is certain.
    pub is_used: bool,
}

impl Former {
    /// Returns how a message names the budget.
    pub fn label(&self) -> String {
        match &self.owner.label {
            Some(owner) => format!("the budget {} of {owner}", quote(&self.budget.name)),
            None => "a budget of another layer".to_owned(),
        }
    }
}

impl<'a> Candidate<'a> {
    /// Returns every candidate of every heir.
    pub fn all(heirs: &'a [Heir], formers: &'a [Former]) -> Vec<Self> {
        let mut all = Vec::new();
        for (position, heir) in heirs.iter().enumerate() {
            let candidates = formers
                .iter()
                .filter_map(|former| Self::new(position, heir, former));
            let mut candidates: Vec<Self> = candidates.collect();
            // A budget that its layer has already does not come from anywhere else.
            if candidates.iter().any(Self::is_certain) {
                candidates.retain(|candidate| candidate.source == Source::OwnLayer);
            }
            all.extend(candidates);
        }
        all
    }

    fn new(position: usize, heir: &'a Heir, former: &'a Former) -> Option<Self> {
        let source = if heir.owner.head == former.owner.head {
            Source::OwnLayer
        } else if operations_in_common(heir, former).is_empty() {
            return None;
        } else if former.owner.connection.is_some() {
            Source::OtherConnection
        } else {
            Source::ActionOrClient
        };
        let likeness = heir.budget.likeness_to(&former.budget);
        let is_renamed = heir.budget.is_renamed_from(&former.budget);
        let has_same_name = heir.budget.name == former.budget.name;
        let is_present = former.presence != Presence::Removed;
        let is_on_layer = source == Source::OwnLayer && is_present;
        let sign = if !likeness.can_continue() {
            let is_named = is_on_layer && (is_renamed || has_same_name);
            let is_like = is_present && likeness == Likeness::OtherCounters;
            (is_named || is_like).then_some(Sign::Replacement)?
        } else if is_on_layer && is_renamed {
            Sign::OwnRenamedFrom
        } else if is_on_layer && has_same_name {
            Sign::OwnName
        } else if is_renamed {
            Sign::RenamedFrom
        } else if likeness == Likeness::Regrouped {
            is_present.then_some(Sign::Replacement)?
        } else if has_same_name {
            Sign::Name
        } else {
            (is_present || heir.owner.connection.is_some()).then_some(Sign::Guess)?
        };
        Some(Self {
            position,
            heir,
            former,
            sign,
            likeness,
            source,
            is_used: false,
        })
    }

    /// Returns the candidate's place in the order of preference, where lower is better.
    pub fn rank(&self) -> (Sign, Likeness, bool, Source) {
        (self.sign, self.likeness, !self.is_used, self.source)
    }

    /// Returns whether the heir is simply the next version of the former budget.
    pub fn is_certain(&self) -> bool {
        self.sign <= Sign::OwnName
    }

    /// Returns whether the heir has the former budget's name, or names it.
    pub fn is_named(&self) -> bool {
        let (new, old) = (&self.heir.budget, &self.former.budget);
        new.name == old.name || new.is_renamed_from(old)
    }

    /// Returns whether nothing that the author wrote tells two candidates apart.
    pub fn ties_with(&self, other: &Self) -> bool {
        self.sign == other.sign && (self.sign != Sign::Guess || self.likeness == other.likeness)
    }

    /// Returns whether a budget covers all the operations that the heir takes on.
    pub fn is_covered_by(&self, budget: &Budget) -> bool {
        let operations = operations_in_common(self.heir, self.former);
        operations.iter().all(|resource| budget.covers(resource))
    }

    /// Returns whether the former budget is a connection's, and all that it covers has moved.
    pub fn follows_whole_connection(&self) -> bool {
        let Some(source) = &self.former.owner.connection else {
            return false;
        };
        let moved = operations_in_common(self.heir, self.former);
        let stays =
            |resource: &String| self.former.budget.covers(resource) && !moved.contains(resource);
        !source.resources().iter().any(stays)
    }
}

/// Returns the operations that a connection's budget and another layer's former one both cover, as
/// the resources by which the former one knows them.
fn operations_in_common(heir: &Heir, former: &Former) -> Vec<String> {
    let Some(connection) = &heir.owner.connection else {
        return Vec::new();
    };
    let mut resources: Vec<String> = match &former.owner.connection {
        Some(source) => (connection.moves_from(source).into_iter())
            .filter(|moved| heir.budget.covers(&moved.to))
            .map(|moved| moved.from)
            .collect(),
        None => (connection.resources().into_iter())
            .filter(|resource| heir.budget.covers(resource))
            .collect(),
    };
    resources.retain(|resource| former.budget.covers(resource));
    resources
}
