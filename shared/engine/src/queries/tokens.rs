//! Telling whether tokens still work.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use remit_base::{Result, keyword_enum};
use remit_definitions::Client;
use remit_identity::Token;
use remit_repository::Version;

use super::viewer::Viewer;

const CLIENTS_AT_ONCE: usize = 32;

keyword_enum! {
    /// Whether a token works, or why it does not.
    pub enum TokenStatus {
        Active = "ACTIVE",
        Expired = "EXPIRED",
        Revoked = "REVOKED",
        /// Its client has been revoked since it was made. Reinstating the client does not undo that.
        Void = "VOID",
    }
}

impl Viewer {
    /// Returns the status of each of some tokens that the caller has read, in the same order.
    pub async fn token_statuses(&self, tokens: &[Arc<Version<Token>>]) -> Result<Vec<TokenStatus>> {
        let clients: BTreeSet<String> = tokens
            .iter()
            .map(|token| token.definition.client.clone())
            .collect();
        let live_since: BTreeMap<String, Option<u64>> = stream::iter(clients)
            .map(|client| self.client_since(client))
            .buffer_unordered(CLIENTS_AT_ONCE)
            .try_collect()
            .await?;

        let status = |version: &Arc<Version<Token>>| {
            let token = &version.definition;
            if version.is_deleted() {
                TokenStatus::Revoked
            } else if token.expires <= self.now() {
                TokenStatus::Expired
            } else if live_since[&token.client] != Some(token.client_since) {
                TokenStatus::Void
            } else {
                TokenStatus::Active
            }
        };
        Ok(tokens.iter().map(status).collect())
    }

    async fn client_since(&self, client: String) -> Result<(String, Option<u64>)> {
        let registry = &self.reader.storage.registry;
        let since = registry.live_since::<Client>(&client).await?;
        Ok((client, since))
    }
}
