//! Displays tokens as the rows of a table.

use std::cmp::Reverse;
use std::sync::Arc;

use remit_authority::Operation;
use remit_base::Result;
use remit_engine::{TokenStatus, Viewer};
use remit_identity::Token;
use remit_repository::{Version, Versioned};

use crate::view::person::Person;

/// The latest version of a token, and whether it works.
pub type TokenState = (Arc<Version<Token>>, TokenStatus);

/// One token, ready for display.
pub struct TokenRow {
    pub version: Arc<Version<Token>>,
    pub status: TokenStatus,
    /// The token's first version, which says who made it and when.
    pub original: Arc<Version<Token>>,
    pub may_revoke: bool,
}

/// Returns the tokens that the user may read and that meet a condition: first those that work, and
/// the last changed first.
pub async fn matching(
    viewer: &Viewer,
    is_wanted: impl Fn(&Token) -> bool,
) -> Result<Vec<TokenState>> {
    let mut tokens = viewer.all::<Token>().await?;
    tokens.retain(|version| is_wanted(&version.definition));
    let statuses = viewer.token_statuses(&tokens).await?;
    let mut matches = Vec::from_iter(tokens.into_iter().zip(statuses));
    matches.sort_by_key(|(version, status)| (*status != TokenStatus::Active, Reverse(version.at)));
    Ok(matches)
}

impl TokenRow {
    /// Loads what a row shows of a token.
    pub async fn load(viewer: &Viewer, (version, status): TokenState) -> Result<Self> {
        let id = version.name();
        let original = if version.number == 1 {
            Arc::clone(&version)
        } else {
            let first = viewer.find::<Token>(id, Some(1)).await?;
            first.ok_or_else(|| Token::not_found(id))?
        };
        let revocation = Token::access(Operation::Delete, id, Some(&version.definition));
        Ok(Self {
            may_revoke: status == TokenStatus::Active && viewer.is_allowed(&revocation),
            version,
            status,
            original,
        })
    }

    /// Returns whoever made the token.
    pub fn creator(&self) -> Person {
        Person::author_of(&self.original)
    }

    /// Returns whether the token has died with its client.
    pub fn is_void(&self) -> bool {
        self.status == TokenStatus::Void
    }
}
