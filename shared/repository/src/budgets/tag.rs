//! A short name for a budget's counter. A payment keeps the tags of the counters that it was added
//! to, so that the payments behind a figure can be found without their journals.

use remit_base::json;
use remit_store::Key;
use serde::{Deserialize, Serialize};

/// A tag has 64 bits, so no two counters of a deployment are likely ever to share one.
const HEX_DIGITS: usize = 16;

/// The tag of one counter: a budget's use of one unit, in one window, by one value of `per`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CounterTag(String);

impl CounterTag {
    pub(super) fn of(counter: &Key) -> Self {
        let mut digest = json::digest(&serde_json::json!(counter));
        digest.truncate(HEX_DIGITS);
        Self(digest)
    }
}
