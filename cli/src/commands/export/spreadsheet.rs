//! The CSV form of an export. It has one row for each step or payment, and is safe to open in a
//! spreadsheet.

use std::io::{self, Write};

use remit_base::spreadsheet::write_row;

use super::reader::ExportedExecution;
use crate::api::operations::export_executions::{Execution, Step};
use crate::api::operations::list_payments::Payment;
use crate::print::{as_json, or_empty, plain};

/// A column's name, and the function that returns its cell. `None` is an empty cell.
type Column<T> = (&'static str, fn(&T) -> Option<String>);

const EXECUTION_COLUMNS: [Column<Execution>; 15] = [
    ("execution_id", |execution| {
        Some(execution.execution_id.clone())
    }),
    ("parent_id", |execution| {
        execution.started_by.execution_id.clone()
    }),
    ("created", |execution| Some(execution.created.to_string())),
    ("action", |execution| Some(execution.action.clone())),
    ("action_version", |execution| {
        Some(execution.action_version?.to_string())
    }),
    ("status", |execution| Some(execution.status.to_string())),
    ("error", |execution| {
        Some(execution.invocation.as_ref()?.error.as_ref()?.code.clone())
    }),
    ("preview", |execution| Some(execution.preview.to_string())),
    ("principal", |execution| Some(execution.principal.clone())),
    ("subject", |execution| Some(execution.subject.clone())),
    ("origin", |execution| Some(execution.origin.to_string())),
    ("session_id", |execution| execution.session_id.clone()),
    ("trace_id", |execution| execution.trace_id.clone()),
    ("references", |execution| {
        Some(as_json(&execution.references))
    }),
    ("intent", |execution| {
        execution.mcp_request.as_ref()?.intent.clone()
    }),
];

const STEP_COLUMNS: [Column<Step>; 16] = [
    ("step_at", |step| Some(step.at.to_string())),
    ("operation", |step| Some(step.operation.to_string())),
    ("resource", |step| Some(step.resource.clone())),
    ("amount", |step| document_field(step, "amount")),
    ("currency", |step| document_field(step, "currency")),
    ("outcome", |step| Some(step.outcome.to_string())),
    ("step_error", |step| {
        Some(step.error.as_ref()?.message.clone())
    }),
    ("approval", |step| {
        Some(step.approval.as_ref()?.status.to_string())
    }),
    ("approval_by", |step| {
        let approval = step.approval.as_ref()?;
        let signers = approval.signoffs.iter().map(|signoff| signoff.by.as_str());
        let mut people: Vec<&str> = signers.chain(approval.by.as_deref()).collect();
        people.dedup();
        Some(people.join(", "))
    }),
    ("reconciliation", |step| {
        Some(step.reconciliation.as_ref()?.status.to_string())
    }),
    ("reconciliation_by", |step| {
        step.reconciliation.as_ref()?.by.clone()
    }),
    ("decision", |step| Some(as_json(&step.decision))),
    ("document", |step| step.document.as_ref().map(plain)),
    ("payment_id", |step| {
        Some(step.payment.as_ref()?.payment_id.clone())
    }),
    ("payment_status", |step| {
        Some(step.payment.as_ref()?.status.to_string())
    }),
    ("provider_id", |step| {
        step.payment.as_ref()?.provider_id.clone()
    }),
];

const PAYMENT_COLUMNS: [Column<Payment>; 16] = [
    ("payment_id", |payment| Some(payment.payment_id.clone())),
    ("at", |payment| Some(payment.at.to_string())),
    ("status", |payment| Some(payment.status.to_string())),
    ("amount", |payment| payment.amount.clone()),
    ("currency", |payment| payment.currency.clone()),
    ("system", |payment| Some(payment.system.clone())),
    ("resource", |payment| Some(payment.resource.clone())),
    ("subject", |payment| Some(payment.subject.clone())),
    ("agent", |payment| payment.agent.clone()),
    ("action", |payment| Some(payment.action.clone())),
    ("summary", |payment| payment.summary.clone()),
    ("references", |payment| Some(as_json(&payment.references))),
    ("provider_id", |payment| payment.provider_id.clone()),
    ("transaction_id", |payment| payment.transaction_id.clone()),
    ("execution_id", |payment| Some(payment.execution_id.clone())),
    ("history", |payment| Some(as_json(&payment.history))),
];

fn document_field(step: &Step, name: &str) -> Option<String> {
    step.document.as_ref()?.get(name).map(plain)
}

/// Writes the row of column names.
pub fn write_heading(out: &mut impl Write) -> io::Result<()> {
    let execution_names = EXECUTION_COLUMNS.iter().map(|(name, _)| name);
    let step_names = STEP_COLUMNS.iter().map(|(name, _)| name);
    write_row(out, execution_names.chain(step_names))
}

/// Writes a row for each step of an execution. An execution with no steps still gets one row.
pub fn write_rows(out: &mut impl Write, exported: &ExportedExecution) -> io::Result<()> {
    let execution_cells = cells(&EXECUTION_COLUMNS, &exported.execution);
    if exported.steps.is_empty() {
        let empty_cells = STEP_COLUMNS.map(|_| String::new());
        return write_row(out, execution_cells.iter().chain(&empty_cells));
    }
    for step in &exported.steps {
        let step_cells = cells(&STEP_COLUMNS, step);
        write_row(out, execution_cells.iter().chain(&step_cells))?;
    }
    Ok(())
}

/// Writes the row of column names for an export of payments.
pub fn write_payment_heading(out: &mut impl Write) -> io::Result<()> {
    write_row(out, PAYMENT_COLUMNS.iter().map(|(name, _)| name))
}

/// Writes a payment's row.
pub fn write_payment(out: &mut impl Write, payment: &Payment) -> io::Result<()> {
    write_row(out, cells(&PAYMENT_COLUMNS, payment).iter())
}

fn cells<T>(columns: &[Column<T>], source: &T) -> Vec<String> {
    columns
        .iter()
        .map(|(_, read_cell)| or_empty(read_cell(source)))
        .collect()
}
