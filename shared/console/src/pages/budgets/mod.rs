//! The page of every budget, each budget's own page, and the payments behind one figure.

mod detail;
mod figure;
mod list;

pub use detail::show;
pub use figure::show_payments;
pub use list::list;
use remit_base::Result;

use crate::view::budgets::BudgetOwner;
use crate::web::context::RequestContext;

/// Finds the definition that the query's `of` and `owner` name.
async fn find_owner(context: &RequestContext) -> Result<BudgetOwner> {
    let fields = &context.fields;
    BudgetOwner::find(
        &context.viewer,
        fields.parse_required("of")?,
        fields.text("owner"),
    )
    .await
}
