//! `remit pins`, which turns a gateway's release file into pins for a person to review.

use std::path::PathBuf;

use clap::Args;
use remit_base::json::{self, or_default};
use remit_base::{Error, Result, limits};
use remit_definitions::action::model::Pin;
use serde::Deserialize;

use crate::files::read_text;
use crate::print::{self, Format, as_json, outln};

/// The arguments of `remit pins`.
#[derive(Args)]
pub struct Arguments {
    /// The release file, which you have downloaded
    file: PathBuf,
    /// Only the newest build, without those that are still being replaced
    #[arg(long)]
    newest: bool,
}

/// What a release file says of the gateway's builds.
#[derive(Deserialize)]
struct Release {
    image_digest: Option<String>,
    image_reference: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    accepted_image_digests: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    accepted_image_references: Vec<String>,
}

impl Release {
    fn newest(&self) -> Option<Pin> {
        Some(Pin {
            image_digest: self.image_digest.clone()?,
            image_reference: self.image_reference.clone(),
        })
    }

    /// Returns a pin for each build. The file lists digests and references apart, so a digest gets a
    /// reference only if the two lists are seen to be in step.
    fn all(&self) -> Vec<Pin> {
        let digests = &self.accepted_image_digests;
        let references = &self.accepted_image_references;
        let pin = |digest: &String, reference: Option<&String>| Pin {
            image_digest: digest.clone(),
            image_reference: reference.cloned(),
        };
        let pairs = Vec::from_iter(
            digests
                .iter()
                .zip(references)
                .map(|(digest, reference)| pin(digest, Some(reference))),
        );
        let newest = self.newest();
        if digests.len() == references.len() && newest.as_ref().is_some_and(|it| pairs.contains(it))
        {
            return pairs;
        }
        let others = digests
            .iter()
            .filter(|it| Some(*it) != self.image_digest.as_ref());
        others
            .map(|digest| pin(digest, None))
            .chain(newest)
            .collect()
    }
}

/// Prints the pins. It fetches nothing and applies nothing, since a person has to review them.
pub fn run(arguments: &Arguments, format: Format) -> Result<()> {
    let text = read_text(&arguments.file, limits::PAYLOAD_BYTES).map_err(|error| {
        error.hint("Download the release file first. Remit never fetches pins.")
    })?;
    let pins =
        read_pins(&text, arguments).map_err(|error| error.within(arguments.file.display()))?;
    format.print(&pins, || {
        outln!("pins:");
        for pin in &pins {
            outln!("  - imageDigest: {}", as_json(&pin.image_digest));
            if let Some(reference) = &pin.image_reference {
                outln!("    imageReference: {}", as_json(reference));
            }
        }
        print::note("Nothing has checked this file. Review each build, and then put these under the agent's `model`.");
    })
}

fn read_pins(text: &str, arguments: &Arguments) -> Result<Vec<Pin>> {
    let release =
        Release::deserialize(json::parse(text.as_bytes())?).map_err(Error::invalid_input)?;
    let pins = if arguments.newest {
        Vec::from_iter(release.newest())
    } else {
        release.all()
    };
    if pins.is_empty() {
        return Err(Error::invalid_input(
            "it names no image in `image_digest` or `accepted_image_digests`",
        ));
    }
    pins.iter().try_for_each(Pin::check)?;
    Ok(pins)
}
