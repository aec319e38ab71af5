//! `remit secret set`, which stores a secret for connections to use.

use std::io::{IsTerminal, Read};

use clap::Subcommand;
use remit_base::{Error, Result, limits};

use crate::api::operations::set_secret::SecretSet;
use crate::api::operations::{SetSecret, set_secret};
use crate::api::{Api, required};
use crate::print::{self, Format, outln};

/// The most that is read from standard input. It is well over the server's limit, so a value that
/// is too long is refused, and never stored cut short.
const MAX_INPUT_BYTES: u64 = 4 * limits::BEARER_BYTES as u64;

/// The subcommands of `remit secret`.
#[derive(Subcommand)]
pub enum Command {
    /// Store the value on standard input. Nothing reads it back
    Set {
        name: String,
        /// The one origin that it may be sent to, such as https://api.stripe.com. Leave it out for
        /// a webhook's secret, which is sent nowhere
        #[arg(long = "for", value_name = "ORIGIN")]
        origin: Option<String>,
    },
}

/// Runs `remit secret`.
pub async fn run(api: &Api, command: Command, format: Format) -> Result<()> {
    let Command::Set { name, origin } = command;
    let value = read_value()?;
    let stored = set(api, &name, origin.as_deref(), &value).await?;
    format.print(&stored, || match &stored.origin {
        Some(origin) => outln!("The secret {name} is set, for {origin} alone."),
        None => outln!(
            "The secret {name} is set. It can verify webhooks, and without --for it is sent nowhere."
        ),
    })?;
    if stored.is_used == Some(false) {
        let message = format!("no active definition refers to ${{secret:{name}}} yet");
        let hint =
            "If one should, check the name. `remit doctor` lists the secrets that are missing.";
        print::warning(&message, Some(hint));
    }
    if stored.is_needed_elsewhere == Some(true) {
        let message =
            format!("a definition sends ${{secret:{name}}} to an origin that it is not set for");
        let hint = "Its requests will fail. Check --for. `remit doctor` prints the command to run.";
        print::warning(&message, Some(hint));
    }
    Ok(())
}

/// Stores a secret that may be sent only to `origin`, or with none nowhere.
pub async fn set(api: &Api, name: &str, origin: Option<&str>, value: &str) -> Result<SecretSet> {
    let variables = set_secret::Variables {
        name: name.to_owned(),
        origin: origin.map(str::to_owned),
        value: value.to_owned(),
    };
    required(api.send::<SetSecret>(variables).await?.set_secret)
}

fn read_value() -> Result<String> {
    let stdin = std::io::stdin();
    if stdin.is_terminal() {
        let message = "the value comes on standard input, where a terminal would show it";
        return Err(Error::invalid_input(message).hint("Pipe it in, or redirect it from a file."));
    }
    let mut bytes = Vec::new();
    stdin
        .take(MAX_INPUT_BYTES)
        .read_to_end(&mut bytes)
        .map_err(Error::invalid_input)?;
    let (value, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(Error::invalid_input("the value is not UTF-8"));
    }
    Ok(value.trim().to_owned())
}
