//! Remit's promises, each tested through a public door of a real server on the embedded store.
#![cfg(test)]

mod harness;

mod approvals;
mod authoring;
mod budgets;
mod cancel_and_rerun;
mod chain;
mod command_line;
mod connections;
mod console_access;
mod console_pages;
mod crashes;
mod definition_files;
mod examples;
mod faults;
mod graphql;
mod idempotency;
mod imports;
mod jwts;
mod ledger;
mod lineage;
mod mcp_protocol;
mod mcp_record;
mod mcp_tasks;
mod not_allowed;
mod outside_writes;
mod queued;
mod resuming;
mod schedules;
mod scripts;
mod search;
mod template;
mod tokens;
mod triggers;
