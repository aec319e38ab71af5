//! A connection's `webhook`: how its provider's requests are verified and read.

use remit_authority::BodyFormula;
use remit_base::Result;
use serde::{Deserialize, Serialize};

use crate::Connection;

/// The settings of a connection's webhook.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Webhook {
    /// The part of the body that is a later answer to a write.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    object: Option<BodyFormula>,
}

impl Webhook {
    /// Returns whether its requests can carry later answers to writes.
    pub fn has_answers(&self) -> bool {
        self.object.is_some()
    }

    pub(crate) fn check(&self, _connection: &Connection) -> Result<()> {
        self.object.as_ref().map_or(Ok(()), BodyFormula::check)
    }
}
