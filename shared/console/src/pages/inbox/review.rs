//! The page on which a person approves or rejects a step, or settles a write whose outcome is
//! unknown.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use remit_base::{Code, Error, Result, Time};
use remit_engine::{DecisionOutcome, Viewer, unless_denied};
use remit_journal::{Approval, ApprovalKind, Execution, ReviewStatus};
use remit_payments::{Lookup, PaymentId};

use super::decision::{is_on_record, parse_decision};
use super::evidence::{self, EarlierRun, RecentRead};
use super::navigation::{FormOutcome, InboxNavigation, url_after_form};
use super::outcome::{OutcomeNotice, StatusBadge, describe_decision};
use super::result_form::{FieldType, ResultForm};
use crate::view::inbox::InboxItem;
use crate::view::payment::{self, RelatedPayments};
use crate::view::person::Person;
use crate::view::values::{self, Leaf};
use crate::view::{text, urls};
use crate::web::context::RequestContext;
use crate::web::fields::Fields;
use crate::web::response;

#[derive(Template)]
#[template(path = "review.html")]
struct ReviewPage<'a> {
    approval: &'a Approval,
    item: InboxItem,
    badge: StatusBadge,
    now: Time,
    /// The step's document, unless it is too large for the page.
    leaves: Option<Vec<Leaf>>,
    /// What Remit found when it last looked for the write.
    lookup: Option<Lookup>,
    /// The step's execution, if the user may read it.
    execution: Option<&'a Execution>,
    /// What the page shows until the review is decided.
    pending: Option<PendingReview>,
    /// What came of the decision.
    notice: Option<OutcomeNotice>,
    navigation: InboxNavigation,
    fields: &'a Fields,
    /// Why the form was refused.
    error: Option<&'a Error>,
}

/// What a person is shown and offered while a review is pending.
struct PendingReview {
    /// Why approving would not get the step done.
    warning: Option<String>,
    /// The run that this step may repeat. One approval holds for all such steps of a rerun.
    earlier_run: Option<EarlierRun>,
    reads: Vec<RecentRead>,
    /// The payments with the same references, or why they cannot be shown.
    related: Result<RelatedPayments>,
    /// Whether the user is offered any decision.
    may_decide: bool,
    /// Why the user cannot approve, if they have the right to decide and still cannot.
    ineligibility: Option<String>,
    result_form: ResultForm,
    has_lookup: bool,
}

impl ReviewPage<'_> {
    /// Returns whether the review needs the user no longer.
    fn is_done(&self) -> bool {
        let pending = self.pending.as_ref();
        pending.is_none_or(|pending| !pending.may_decide || pending.ineligibility.is_some())
    }
}

/// Shows an approval or an unknown outcome.
pub async fn show(context: Arc<RequestContext>) -> Result<Response> {
    render(&context, None).await
}

/// Serves the document of the step under review in full, as JSON.
pub async fn show_values(context: Arc<RequestContext>) -> Result<Response> {
    let approval = find_approval(&context).await?;
    let document = context.viewer.document_of(&approval).await?;
    Ok(response::json(&document))
}

/// Records the user's decision, or looks the write up. If that is refused, this shows the form again
/// as they filled it in.
pub async fn decide(context: Arc<RequestContext>) -> Result<Response> {
    let fields = &context.fields;
    let outcome = match submit(&context).await {
        Ok(()) => FormOutcome::Done,
        Err(error) => {
            let approval = find_approval(&context).await?;
            if !matches!(is_on_record(&context, &approval).await, Ok(true)) {
                return render(&context, Some(&error)).await;
            }
            FormOutcome::DoneBefore
        }
    };
    let url = urls::review(fields.parse_required("id")?);
    let anchor = if fields.text("do") == "look-up" {
        "#lookup"
    } else {
        ""
    };
    Ok(response::redirect(
        url_after_form(&url, fields, outcome) + anchor,
    ))
}

async fn submit(context: &RequestContext) -> Result<()> {
    let (engine, caller, fields) = (&context.engine, &context.caller, &context.fields);
    if fields.text("do") == "look-up" {
        let approval = find_approval(context).await?;
        // The first half of a double click may have found it.
        if approval.review.status == ReviewStatus::Pending {
            let payment = PaymentId::of(approval.execution, approval.step);
            engine.look_up_payment(caller, payment).await?;
        }
        return Ok(());
    }
    let id = fields.parse_required("id")?;
    let decision = parse_decision(fields)?;
    engine
        .review(caller, id, decision, fields.optional("note"))
        .await?;
    Ok(())
}

async fn find_approval(context: &RequestContext) -> Result<Approval> {
    let id = context.fields.parse_required("id")?;
    context.viewer.approval(id).await?.ok_or_else(|| {
        Error::new(
            Code::NotFound,
            format!("nothing with the id {id} has waited for a person"),
        )
    })
}

async fn render(context: &RequestContext, error: Option<&Error>) -> Result<Response> {
    let viewer = &context.viewer;
    let approval = &find_approval(context).await?;
    let item = InboxItem::of_approval(approval.clone());
    let (execution, document, lookup, outcome, navigation) = futures::try_join!(
        async { unless_denied(viewer.execution(approval.execution).await) },
        viewer.document_of(approval),
        viewer.last_lookup(approval),
        viewer.decision_outcome(approval),
        InboxNavigation::load(context, &item),
    )?;
    let execution = execution.as_ref();

    let mut pending = None;
    if approval.review.status == ReviewStatus::Pending {
        pending = Some(PendingReview::load(context, approval, execution).await?);
    }
    let badge = StatusBadge::of_review(approval, outcome.as_ref());
    let is_under_way = matches!(outcome, Some(DecisionOutcome::UnderWay));
    let mut notice = None;
    if let Some(outcome) = outcome {
        let recorded_error =
            execution.and_then(|it| it.step_result(it.step(approval.step)?)?.err());
        notice = Some(OutcomeNotice::load(viewer, outcome, recorded_error).await?);
    }
    let body = ReviewPage {
        approval,
        item,
        badge,
        now: viewer.now(),
        leaves: values::flatten(&document),
        lookup,
        execution,
        pending,
        notice,
        navigation,
        fields: &context.fields,
        error,
    };

    let page = context.render(&body.item.description, &body).await;
    let mut page = response::with_error_status(error, page);
    // Reloading a form would lose what the user typed, and a refused one would lose its error too.
    if error.is_none() && body.pending.is_none() {
        match (execution, approval.review.at) {
            (_, Some(decided_at)) if is_under_way => context.refresh_since(decided_at, &mut page),
            (Some(execution), _) => context.refresh_while_active(execution, &mut page),
            (None, _) => {}
        }
    }
    Ok(page)
}

impl PendingReview {
    fn is_for_a_rerun(&self) -> bool {
        self.earlier_run.is_some()
    }

    async fn load(
        context: &RequestContext,
        approval: &Approval,
        execution: Option<&Execution>,
    ) -> Result<Self> {
        let viewer = &context.viewer;
        let mut reads = Vec::new();
        if let Some(execution) = execution {
            reads = evidence::recent_reads(viewer, execution, approval.step).await?;
        }
        let (related, terms) = futures::join!(
            payment::related_to(viewer, approval),
            viewer.reconciliation_terms(approval),
        );
        let terms = terms?;
        let mut pending = Self {
            warning: None,
            earlier_run: None,
            reads,
            related,
            may_decide: viewer.may_decide(approval),
            ineligibility: None,
            result_form: ResultForm::new(&terms),
            has_lookup: terms.has_lookup,
        };
        if approval.kind == ApprovalKind::Approval {
            pending.warning = viewer.obstacle(approval).await?;
            pending.earlier_run = EarlierRun::load(viewer, approval).await?;
            let user = &context.caller.credential.subject;
            pending.check_eligibility(viewer, approval, user).await?;
        }
        Ok(pending)
    }

    async fn check_eligibility(
        &mut self,
        viewer: &Viewer,
        approval: &Approval,
        user: &str,
    ) -> Result<()> {
        if !self.may_decide {
            return Ok(());
        }
        let choices = viewer.choices(approval).await?;
        self.may_decide = choices.approve.is_ok() || choices.reject.is_ok();
        self.ineligibility = choices.approve.err().map(|refusal| {
            if approval.requester == user && !approval.self_approval {
                "You asked for this, so someone else has to approve it.".to_owned()
            } else {
                format!("{}.", text::capitalize(&refusal.message))
            }
        });
        Ok(())
    }
}
