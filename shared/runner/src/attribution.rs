//! Says whose a payment is and what it is about, which its effect cannot know by itself.

use remit_definitions::action::Kind;
use remit_payments::PaymentDetails;

use crate::Runner;
use crate::pipeline::Slot;

impl Runner {
    /// Gives a payment its agent, its operation's references, and those of the actions above it.
    pub(crate) fn attribute(
        &self,
        slot: &Slot,
        mut details: PaymentDetails,
        references: Vec<String>,
    ) -> PaymentDetails {
        details.add_references(references);
        let caller = |&frame: &usize| self.journal.frame_start(frame).parent;
        for frame in std::iter::successors(Some(slot.frame()), caller) {
            let references = self.input_references.get(&frame);
            details.add_references(references.into_iter().flatten().cloned());
        }

        let is_agent = |name: &&String| {
            let action = self.authority.action(name);
            action.is_some_and(|action| action.definition.kind() == Kind::Agent)
        };
        let own_agent = slot.stack.iter().rev().find(is_agent);
        let named = self.journal.header().agent();
        details.agent = named.map(str::to_owned).or(own_agent.cloned());
        details
    }
}
