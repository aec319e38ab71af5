//! Reads a decision from a review's form, and tells whether it is on record already.

use remit_base::{Error, Result};
use remit_engine::ReviewDecision;
use remit_journal::Approval;
use remit_masking::mask_card_numbers;

use super::result_form::parse_result;
use crate::web::context::RequestContext;
use crate::web::fields::Fields;

/// Reads the decision that a form holds.
pub fn parse_decision(fields: &Fields) -> Result<ReviewDecision> {
    match fields.text("do") {
        "approve" => Ok(ReviewDecision::Approve),
        "reject" => Ok(ReviewDecision::Reject),
        "applied" => ReviewDecision::applied(parse_result(fields)?),
        "not-applied" => ReviewDecision::not_applied(parse_result(fields)?).map_err(|error| {
            error.hint("Clear the provider’s fields if it did not happen. Nothing was decided.")
        }),
        _ => Err(Error::invalid_input("the form has no decision")),
    }
}

/// Reports whether just what the form says is on record as the user's decision, although the form
/// failed. That happens when a form is sent twice, and when its time runs out after its commit.
pub async fn is_on_record(context: &RequestContext, approval: &Approval) -> Result<bool> {
    let decision = parse_decision(&context.fields)?;
    let review = &approval.review;
    let user = &context.caller.credential.subject;
    let note = context.fields.optional("note");
    let note = note.as_deref().map(mask_card_numbers);

    let is_decider = review.by.as_ref() == Some(user);
    let has_decided = is_decider && review.status == decision.status() && review.note == note;
    match decision {
        ReviewDecision::Approve => {
            let mut signoffs = review.signoffs.iter();
            Ok(has_decided || signoffs.any(|signoff| signoff.by == *user && signoff.note == note))
        }
        ReviewDecision::Applied(result) if has_decided => {
            context.viewer.has_result(approval, &result).await
        }
        _ => Ok(has_decided),
    }
}
