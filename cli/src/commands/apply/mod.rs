//! `remit apply`, which makes the server's definitions match a set of files.

mod differences;
mod mismatches;
mod plan;
mod requests;
mod uncovered;
mod undefined;

use clap::Args;
use mismatches::mismatches;
pub use plan::Plan;
use remit_base::Result;
use remit_base::text::quote;
use remit_engine::Definition;
use requests::Applied;
pub use requests::Warning;
use serde::Serialize;
pub use uncovered::{Uncovered, rules_of};
use undefined::Undefined;

use crate::api::Api;
use crate::api::types::{Change, State};
use crate::definitions::{Located, Source};
use crate::print::{self, Format, Table, outln};

/// The arguments of `remit apply`.
#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    pub source: Source,
    /// Check everything and show each value that would change, without changing it
    #[arg(long)]
    pub dry_run: bool,
    /// Delete, for good, the live actions that no file defines
    #[arg(long)]
    pub prune: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    dry_run: bool,
    definitions: Vec<Applied>,
    #[serde(flatten)]
    undefined: Undefined,
    /// What was left out of skills, keys that are written out, the definitions that do not fit each
    /// other, the stored rules that match nothing, and the budgets that start from zero.
    warnings: Vec<Warning>,
    #[serde(flatten)]
    uncovered: Uncovered,
}

/// Runs `remit apply`.
pub async fn run(api: &Api, arguments: Arguments, format: Format) -> Result<()> {
    let definitions = arguments.source.load()?;
    let undefined = Undefined::beside(api, &definitions).await?;
    let actions_to_delete: &[String] = if arguments.prune {
        &undefined.actions
    } else {
        &[]
    };
    let plan = Plan::new(&definitions, actions_to_delete);
    let outcome = if arguments.dry_run {
        plan.dry_run(api).await?
    } else {
        plan.apply(api).await?
    };

    let mut warnings =
        warnings_about_files(&definitions, |name| undefined.may_have_connection(name));
    warnings.extend(outcome.warnings);
    let report = Report {
        dry_run: arguments.dry_run,
        definitions: outcome.applied,
        undefined,
        uncovered: Uncovered::among(&definitions),
        warnings,
    };
    format.print(&report, || {
        if report.dry_run {
            outln!("A dry run, which changes nothing. Applying would give:");
        }
        let rows = Table::default().lines(report.definitions.iter().map(row));
        for (row, applied) in rows.iter().zip(&report.definitions) {
            print::line(row);
            if report.dry_run {
                differences::print(applied);
            }
        }
        if !arguments.prune {
            report.undefined.print_actions();
        }
        report.undefined.print_others();
        report.uncovered.print();
        report.warnings.iter().for_each(print_warning);
    })
}

/// Returns the warnings that need no word from the server. `is_stored` says whether a connection
/// that no file defines may exist all the same.
pub fn warnings_about_files(
    definitions: &[Located],
    is_stored: impl Fn(&str) -> bool,
) -> Vec<Warning> {
    let mut warnings = Vec::from_iter(definitions.iter().flat_map(notices));
    warnings.extend(definitions.iter().flat_map(plain_credentials));
    warnings.extend(mismatches(definitions, is_stored));
    warnings
}

/// Returns a warning for each header of a connection in which a key seems to be written out.
fn plain_credentials(located: &Located) -> Vec<Warning> {
    let Definition::Connection(connection) = &located.definition else {
        return Vec::new();
    };
    let hint = "Definitions are kept for good, and others can read them. Write ${secret:NAME} there, \
                and give `remit secret set` a new key.";
    let to_warning = |header| {
        let message = format!("its header {} seems to hold a key", quote(header));
        warning_about(&located.definition, message, Some(hint.to_owned()))
    };
    let headers = connection.headers_with_plain_credentials();
    headers.into_iter().map(to_warning).collect()
}

/// Returns a warning for each thing that was left out of a skill.
fn notices(located: &Located) -> impl Iterator<Item = Warning> {
    let notices = located.notices.iter().cloned();
    notices.map(|notice| warning_about(&located.definition, notice, None))
}

fn warning_about(definition: &Definition, message: String, hint: Option<String>) -> Warning {
    Warning {
        kind: definition.kind().to_owned(),
        name: definition.name().to_owned(),
        message,
        hint,
    }
}

fn row(applied: &Applied) -> [String; 5] {
    let remark = match (&applied.change, &applied.state) {
        (Change::Skipped, _) | (Change::Updated, State::Deleted) => {
            "revoked, until `remit client reinstate`"
        }
        (_, State::Disabled) => "disabled, until `remit enable`",
        _ => "",
    };
    [
        applied.change.to_string().to_lowercase(),
        applied.kind.clone(),
        applied.name.clone(),
        format!("v{}", applied.version),
        remark.to_owned(),
    ]
}

/// Prints a warning about a definition to standard error.
pub fn print_warning(warning: &Warning) {
    let Warning {
        kind,
        name,
        message,
        hint,
    } = warning;
    let message = format!("{kind} {}: {message}", quote(name));
    print::warning(&message, hint.as_deref());
}
