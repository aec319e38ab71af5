//! Describes a commit, and turns it into DynamoDB's requests.

use aws_sdk_dynamodb::error::BuildError;
use aws_sdk_dynamodb::types::AttributeValue::{N, S};
use aws_sdk_dynamodb::types::{Delete, Put, TransactWriteItem};
use remit_base::{Error, Result};
use rust_decimal::Decimal;
use serde::Serialize;
use uuid::Uuid;

use crate::item::{
    Attributes, CURRENT_FORMAT, DATA, FORMAT, ORDER, PARTITION, PARTS, REVISION, STAMP,
};
use crate::{Addition, Key, List};

/// The longest value that is held in its own item. A longer one is split over parts, so that a
/// hundred writes always fit DynamoDB's 4 MB transaction.
const INLINE_BYTES: usize = 36_000;
/// The size of a part, which leaves room for the key within DynamoDB's 400 KB item.
const PART_BYTES: usize = 380_000;

/// A change to one item, to be made as part of a [`Commit`].
#[derive(Clone)]
pub struct Write {
    pub(crate) key: Key,
    change: WriteKind,
    /// The order and list attributes of an item that is on indexed lists.
    listed: Attributes,
}

#[derive(Clone)]
enum WriteKind {
    /// `replaces` is the revision that must be there: 0 for no item, `None` for anything.
    Put {
        data: String,
        replaces: Option<u64>,
    },
    Add(Addition),
    Delete,
}

impl Write {
    fn new(key: Key, change: WriteKind) -> Self {
        Self {
            key,
            change,
            listed: Attributes::new(),
        }
    }

    fn of(key: Key, value: &impl Serialize, replaces: Option<u64>) -> Result<Self> {
        Ok(Self::new(
            key,
            WriteKind::Put {
                data: serde_json::to_string(value).map_err(Error::internal)?,
                replaces,
            },
        ))
    }

    /// Writes revision 1 of an item that must not exist yet.
    pub fn create(key: Key, value: &impl Serialize) -> Result<Self> {
        Self::of(key, value, Some(0))
    }

    /// Writes the revision after `revision`, which must be the one stored.
    pub fn replace(key: Key, revision: u64, value: &impl Serialize) -> Result<Self> {
        Self::of(key, value, Some(revision))
    }

    /// Writes an item whatever is there. It gets a revision that the item has never had, so a
    /// [`Self::replace`] that was prepared before it fails.
    pub fn put(key: Key, value: &impl Serialize) -> Result<Self> {
        Self::of(key, value, None)
    }

    /// Adds to a counter. With a `floor`, a subtraction must not leave it below that.
    pub fn add(key: Key, amount: Decimal, floor: Option<Decimal>) -> Self {
        let addition = Addition {
            amount,
            floor: floor.filter(|_| amount.is_sign_negative()),
            ..Addition::default()
        };
        Self::count(key, addition)
    }

    /// Adds to a counter, provided that this does not take it above `ceiling`.
    pub fn add_up_to(key: Key, amount: Decimal, ceiling: Decimal) -> Self {
        let addition = Addition {
            amount,
            ceiling: Some(ceiling),
            ..Addition::default()
        };
        Self::count(key, addition)
    }

    /// Changes a counter's total, fields and label.
    pub fn count(key: Key, addition: Addition) -> Self {
        Self::new(key, WriteKind::Add(addition))
    }

    /// Returns whether the write fails if it is made a second time. Only such a write can show
    /// whether its commit landed.
    pub fn is_conditional_put(&self) -> bool {
        matches!(
            self.change,
            WriteKind::Put {
                replaces: Some(_),
                ..
            }
        )
    }

    /// Returns the key of the counter that the write adds to, if it adds to one.
    pub fn counter(&self) -> Option<&Key> {
        matches!(self.change, WriteKind::Add(_)).then_some(&self.key)
    }

    /// Returns what a counter with this value would become, unless the write's condition would fail
    /// or it is not an addition.
    pub fn applied_to(&self, value: Decimal) -> Option<Decimal> {
        match &self.change {
            WriteKind::Add(addition) => addition.applied_to(value),
            WriteKind::Put { .. } | WriteKind::Delete => None,
        }
    }

    /// Deletes an item, whether or not it exists.
    pub fn delete(key: Key) -> Self {
        Self::new(key, WriteKind::Delete)
    }

    /// Puts a position on a list permanently, with an item of its own.
    pub fn enlist(list: &List, position: &str) -> Self {
        Self::new(
            list.key_of(position),
            WriteKind::Put {
                data: "null".to_owned(),
                replaces: None,
            },
        )
        .listed(list, position)
    }

    /// Keeps a position on an indexed list for as long as this item exists.
    #[must_use]
    pub fn listed(mut self, list: &List, position: &str) -> Self {
        self.join(list, position);
        self
    }

    fn join(&mut self, list: &List, position: &str) {
        if let Some(index) = list.index {
            self.listed
                .insert(index.order_attribute().to_owned(), S(position.to_owned()));
            self.listed
                .insert(index.attribute(), S(list.partition_of(position)));
        }
    }

    fn can_join(&self, list: &List, position: &str) -> bool {
        list.index
            .is_some_and(|index| !self.listed.contains_key(&index.attribute()))
            && self
                .listed
                .get(ORDER)
                .is_none_or(|order| order.as_s().is_ok_and(|order| order == position))
    }
}

/// Writes that land together or not at all.
pub struct Commit {
    /// The first write is the witness. Its item is created and never changed, so its stamp always
    /// shows whether this commit landed.
    pub(crate) writes: Vec<Write>,
    pub(crate) stamp: String,
    /// Whether its sender decides when to try again after a conflict or throttling.
    pub(crate) gives_way: bool,
}

/// A commit as DynamoDB requests. The parts of split values are sent first, and nothing refers to
/// them until the items land.
pub(crate) struct Requests {
    pub parts: Vec<TransactWriteItem>,
    pub items: Vec<TransactWriteItem>,
}

impl Commit {
    /// DynamoDB's limit on the writes of one transaction.
    pub const WRITES: usize = 100;

    /// Begins a commit with an item that must not exist yet, and that nothing will ever change.
    pub fn creating(key: Key, value: &impl Serialize) -> Result<Self> {
        Ok(Self::of(Write::create(key, value)?))
    }

    /// Begins a commit with any write. A commit with no conditions needs no witness, because it
    /// does no harm if it lands twice.
    pub fn of(write: Write) -> Self {
        Self {
            writes: vec![write],
            stamp: Uuid::now_v7().simple().to_string(),
            gives_way: false,
        }
    }

    /// Returns the writes, so that they can land as part of another commit.
    pub fn into_writes(self) -> Vec<Write> {
        self.writes
    }

    /// Adds writes to the commit.
    #[must_use]
    pub fn with(mut self, writes: impl IntoIterator<Item = Write>) -> Self {
        for write in writes {
            // A transaction may touch an item only once, so of two plain puts the later is kept.
            if matches!(write.change, WriteKind::Put { replaces: None, .. }) {
                self.writes.retain(|earlier| {
                    earlier.key != write.key
                        || !matches!(earlier.change, WriteKind::Put { replaces: None, .. })
                });
            }
            self.writes.push(write);
        }
        self
    }

    /// Makes the commit fail as contended at the first conflict or throttling, and not try again.
    #[must_use]
    pub fn giving_way(self) -> Self {
        Self {
            gives_way: true,
            ..self
        }
    }

    /// Puts a position on a list permanently. The first item carries it where possible. That saves
    /// a write, and keeps a commit of one item from becoming a transaction, which costs twice as
    /// much.
    #[must_use]
    pub fn enlisting(mut self, list: &List, position: &str) -> Self {
        match self.writes.first_mut() {
            Some(first) if first.can_join(list, position) => first.join(list, position),
            _ => self.writes.push(Write::enlist(list, position)),
        }
        self
    }

    pub(crate) fn requests(&self, table: &str) -> Result<Requests, BuildError> {
        let mut requests = Requests {
            parts: Vec::new(),
            items: Vec::new(),
        };
        for write in &self.writes {
            let request = TransactWriteItem::builder();
            let key = Some(write.key.attributes());
            let request = match &write.change {
                WriteKind::Put { data, replaces } => {
                    request.put(self.put(table, write, data, *replaces, &mut requests.parts)?)
                }
                WriteKind::Delete => {
                    request.delete(Delete::builder().table_name(table).set_key(key).build()?)
                }
                WriteKind::Add(addition) => {
                    let update = addition.update().table_name(table).set_key(key);
                    request.update(update.build()?)
                }
            };
            requests.items.push(request.build());
        }
        Ok(requests)
    }

    /// Returns a number of 56 bits that follows from the commit's stamp.
    fn unused_revision(&self) -> u64 {
        let digest = remit_base::text::digest(&self.stamp);
        u64::from_str_radix(&digest[..14], 16).unwrap_or_default()
    }

    fn put(
        &self,
        table: &str,
        write: &Write,
        data: &str,
        replaces: Option<u64>,
        parts: &mut Vec<TransactWriteItem>,
    ) -> Result<Put, BuildError> {
        let item = |key: &Key| {
            Put::builder()
                .table_name(table)
                .set_item(Some(key.attributes()))
                .item(FORMAT, N(CURRENT_FORMAT.to_owned()))
        };
        let revision = replaces.unwrap_or_else(|| self.unused_revision()) + 1;
        let mut put = item(&write.key)
            .item(STAMP, S(self.stamp.clone()))
            .item(REVISION, N(revision.to_string()));
        for (name, value) in &write.listed {
            put = put.item(name, value.clone());
        }
        if data.len() <= INLINE_BYTES {
            put = put.item(DATA, S(data.to_owned()));
        } else {
            let mut rest = data;
            let mut count = 0;
            while !rest.is_empty() {
                let (part, after) = rest.split_at(rest.floor_char_boundary(PART_BYTES));
                let part = item(&write.key.part(&self.stamp, count)).item(DATA, S(part.to_owned()));
                parts.push(TransactWriteItem::builder().put(part.build()?).build());
                rest = after;
                count += 1;
            }
            put = put.item(PARTS, N(count.to_string()));
        }
        match replaces {
            None => put,
            Some(0) => put.condition_expression(format!("attribute_not_exists({PARTITION})")),
            Some(revision) => put
                .condition_expression(format!("{REVISION} = :revision"))
                .expression_attribute_values(":revision", N(revision.to_string())),
        }
        .build()
    }
}
