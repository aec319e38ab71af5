//! Conversions between the copies of one fragment.
//!
//! `graphql_client` generates a separate struct for a fragment in each operation that has it. So
//! that one function can handle them all, the other copies convert into one operation's copy. The
//! build fails if a copy lacks one of that struct's fields.

use super::operations::*;

/// Implements `From<source::Fragment> for target::Fragment` for each source module, by moving the
/// listed fields. A field that holds other fragments names the function that converts it.
macro_rules! convert_fragment {
    ($target:ident::$fragment:ident from [$($source:ident),+] $fields:tt) => {
        $(convert_fragment!($target::$fragment from $source $fields);)+
    };
    ($target:ident::$fragment:ident from $source:ident {
        $($field:ident $(with $convert:ident)?),+
    }) => {
        impl From<$source::$fragment> for $target::$fragment {
            fn from(source: $source::$fragment) -> Self {
                Self { $($field: $($convert)?(source.$field)),+ }
            }
        }
    };
}

/// Converts each item of a list.
pub fn convert_all<T>(items: Vec<impl Into<T>>) -> Vec<T> {
    items.into_iter().map(Into::into).collect()
}

fn convert_option<T>(item: Option<impl Into<T>>) -> Option<T> {
    item.map(Into::into)
}

convert_fragment! {
    invoke_action::Invoked
    from [start_action, rerun_execution, replay_execution, cancel_execution, preview_proposal]
    { execution_id, status, output, error with convert_option }
}

convert_fragment! {
    invoke_action::Failure
    from [
        start_action, rerun_execution, replay_execution, cancel_execution, preview_proposal,
        get_progress, get_execution, list_steps, list_turns
    ]
    { code, message, hint }
}

// A comparison does not select the hint.
impl From<list_comparisons::Failure> for invoke_action::Failure {
    fn from(source: list_comparisons::Failure) -> Self {
        Self {
            code: source.code,
            message: source.message,
            hint: None,
        }
    }
}

convert_fragment! {
    list_executions::StartedBy from get_execution { kind, event, scheduled_for, sender }
}

convert_fragment! {
    list_steps::LayerVerdict from check { layer, version, verdict, policy, note }
}

convert_fragment! {
    export_executions::Step from export_steps {
        at, operation, resource, document, outcome, result, execution_id, reread, made_by,
        error with convert_option,
        decision with convert_all,
        approval with convert_option,
        reconciliation with convert_option,
        payment with convert_option
    }
}

convert_fragment! {
    export_executions::PaymentOfStep from export_steps { payment_id, status, provider_id }
}

convert_fragment! {
    export_executions::Failure from export_steps { code, message }
}

convert_fragment! {
    export_executions::LayerVerdict from export_steps { layer, version, verdict, policy, note }
}

convert_fragment! {
    export_executions::Review from export_steps { status, by, at, note, signoffs with convert_all }
}

convert_fragment! {
    export_executions::Signoff from export_steps { by, at, note, rules with convert_all }
}

convert_fragment! {
    export_executions::ApprovalRule from export_steps { layer, policy }
}

convert_fragment! {
    approve::Decided from [reject, reconcile] { approval_id, execution_id, status, by, at, note }
}

convert_fragment! {
    get_pauses::Pause from [pause_writes, resume_writes] { connection, reason, by, at }
}

convert_fragment! {
    start_proposal::ProposalDecision from decline_proposal { decision_id, status, execution_id }
}

convert_fragment! {
    list_memories::Memory from search_memories {
        memory_id, version, agent, subject, text, deleted, modified, author, origin, execution_id
    }
}

convert_fragment! {
    get_preferences::Preferences from set_preferences { subject, domain, values }
}

convert_fragment! {
    disable_action::ActionVersion from enable_action { name, version, state }
}

convert_fragment! {
    revoke_client::ClientVersion from reinstate_client { principal, version, state }
}

convert_fragment! {
    get_action_budgets::Budget from [get_client_budgets, get_connection_budgets] {
        name, definition, usage with convert_usage
    }
}

convert_fragment! {
    get_action_budgets::Allowance
    from [
        get_client_budgets, get_connection_budgets,
        list_action_budget_users, list_client_budget_users, list_connection_budget_users
    ]
    { per, window, unit, limit, used, left }
}

fn convert_usage<T>(usage: Option<Vec<impl Into<T>>>) -> Option<Vec<T>> {
    usage.map(convert_all)
}
