//! The budgets that have little or nothing left.

use std::cmp::Reverse;

use futures::future::try_join_all;
use remit_authority::Budget;
use remit_base::Result;
use remit_engine::Viewer;

use crate::view::budgets::{BudgetOwner, BudgetReader, BudgetUsage};

/// A budget of which at least one allowance is near its limit, or may be.
pub struct NearLimit {
    /// The name of the budget's connection, action or client.
    pub owner: String,
    /// The budget, with only the bars that are near their limits.
    pub usage: BudgetUsage,
}

impl NearLimit {
    /// Loads every such budget, with the fullest first. Returns `None` if the user may read none.
    pub async fn load_all(viewer: &Viewer) -> Result<Option<Vec<Self>>> {
        let mut owners = BudgetOwner::all(viewer).await?;
        if owners.is_empty() {
            return Ok(None);
        }
        for owner in &mut owners {
            owner
                .budgets
                .retain(|budget| !is_meant_to_fill(viewer, budget));
        }
        let reader = BudgetReader::new(viewer, None).await?;
        let all = try_join_all(owners.iter().map(|owner| reader.read_all(owner))).await?;

        let mut near = Vec::new();
        for (owner, budgets) in owners.iter().zip(all) {
            for mut usage in budgets {
                usage.bars.retain(|bar| bar.is_near_limit());
                if !usage.bars.is_empty() || usage.rest.is_some() {
                    let owner = owner.name.clone();
                    near.push(Self { owner, usage });
                }
            }
        }
        near.sort_by_key(|it| Reverse(it.usage.bars.first().map(|bar| bar.percent)));
        Ok(Some(near))
    }
}

/// A budget for all time on each charge or order is full whenever one is refunded in whole. That is
/// no cause for attention.
fn is_meant_to_fill(viewer: &Viewer, budget: &Budget) -> bool {
    budget.is_kept_by_document() && matches!(budget.window_bounds(viewer.now()), Ok(None))
}
