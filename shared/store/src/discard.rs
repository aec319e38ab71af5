//! Deleting items that nothing depends on any more. That needs no transaction, which would cost
//! twice as much.

use aws_sdk_dynamodb::types::{DeleteRequest, WriteRequest};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use remit_base::{Error, Result};

use crate::item::{self, PARTS, STAMP};
use crate::{Key, Store, backoff, outage, unavailable};

/// DynamoDB's limit on the writes of one batch.
const KEYS_PER_BATCH: usize = 25;
const BATCHES_AT_ONCE: usize = 8;
const BATCH_ATTEMPTS: u32 = 12;

impl Store {
    /// Deletes distinct items with small values, in no order. After an error, any may be left.
    pub fn discard<'a>(&'a self, keys: &'a [Key]) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let batches = keys.chunks(KEYS_PER_BATCH);
            let deletions: Vec<_> = batches.map(|batch| self.discard_batch(batch)).collect();
            let deletions = stream::iter(deletions).buffer_unordered(BATCHES_AT_ONCE);
            deletions.try_collect().await
        })
    }

    /// Does what [`Self::discard`] does for items whose values may have been split. The parts go
    /// last, so that no item is left without them.
    pub async fn discard_with_parts(&self, keys: Vec<Key>) -> Result<()> {
        let items = self.read_raw(keys.into_iter().collect()).await?.0;
        let mut parts = Vec::new();
        for (key, item) in items.iter().filter(|(_, item)| item.contains_key(PARTS)) {
            let count = item::text(item, PARTS)?.parse();
            let count: usize = count.map_err(|_| item::damaged(item))?;
            let stamp = item::text(item, STAMP)?;
            parts.extend((0..count).map(|part| key.part(stamp, part)));
        }
        self.discard(&Vec::from_iter(items.into_keys())).await?;
        self.discard(&parts).await
    }

    async fn discard_batch(&self, keys: &[Key]) -> Result<()> {
        let mut requests = Vec::new();
        for key in keys {
            let delete = DeleteRequest::builder().set_key(Some(key.attributes()));
            let delete = delete.build().map_err(Error::internal)?;
            requests.push(WriteRequest::builder().delete_request(delete).build());
        }
        for attempt in 0..BATCH_ATTEMPTS {
            // This is the client that retries, since a deletion does no harm if it lands twice.
            let batch = self.reader.batch_write_item();
            let sending = batch.request_items(&self.table, requests).send();
            let reply = Box::pin(sending).await.map_err(unavailable)?;
            let unprocessed = reply.unprocessed_items.unwrap_or_default();
            requests = unprocessed.into_values().flatten().collect();
            if requests.is_empty() {
                return Ok(());
            }
            tokio::time::sleep(backoff(attempt)).await;
        }
        Err(outage())
    }
}
