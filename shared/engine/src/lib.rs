//! Everything that a caller can have Remit do. The interfaces (MCP, HTTP, GraphQL, the console)
//! translate requests into calls of this crate, and never touch the store.
//!
//! | Folder | Job |
//! |---|---|
//! | `commands` | What a caller asks for: invoke, serve, review, cancel, rerun, replay, write |
//! | `drivers` | What runs in a frame and asks for steps: a script, an agent, a server |
//! | `effects` | What a step does, described as a plan that `remit_runner` carries out |
//! | `work` | What nobody waits for: queued trees, triggers, schedules and sessions' turns |
//! | `payments` | What happens to a payment after its step: later answers, lookups and voids |
//! | `author` | Writing definitions |
//! | `erasure`, `evidence` | Removing users' values from the record, and proving what it says |
//! | `queries` | Governed reads |
//!
//! The ways into a call tree return boxed futures, so that they are compiled once and not in each
//! interface.

mod adoption;
mod author;
mod checks;
mod commands;
mod definition;
mod drivers;
mod effects;
mod erasure;
mod evidence;
mod forecast;
mod payments;
mod queries;
mod read_only;
mod references;
mod restore;
mod storage;
mod work;

use std::sync::Arc;
use std::time::Duration;

pub use author::{
    Application, Applied, ApplyOutcome, Author, Definable, Diff, Extent, Guarded, Outline,
    TokenRequest, ValueDifference,
};
pub use commands::{
    Call, Choices, Diagnosis, EarlierWrites, PlannedStep, RerunFate, RerunOptions, RerunPlan,
    ReviewDecision, SecretSet, ServerResponse, WebhookReceipt,
};
pub use definition::Definition;
pub use drivers::{ServerRequest, no_resource};
pub use effects::SessionCommand;
pub use erasure::{ErasureOutcome, ErasureRequest, ErasureTarget, Planned, Relation};
pub use evidence::{EvidenceTopic, Exported};
pub use queries::{
    Backtest, BacktestResult, BacktestVerdict, ComparedStep, Consequences, DecisionOutcome,
    Difference, Dimension, Explanation, Gathered, InFlight, KnownPerson, PausesInForce, Question,
    ReconciliationTerms, ReportRequest, RerunOverlap, ReviewCause, SessionTurn, SortOrder,
    TokenStatus, Total, TotalKey, Viewer, share_of, spellings, unless_denied,
};
use remit_agents::Models;
pub use remit_attestation::StandIn;
use remit_base::{Clock, Result, Time, limits};
use remit_connections::{Connections, ScriptedUpstreams, Secrets};
use remit_definitions::action::Action;
use remit_identity::{Credential, Issuer};
pub use remit_journal::{Progress, Snapshot};
use remit_log::Log;
pub use remit_runner::Answer;
use remit_runner::Services;
use remit_sandbox::Sandboxes;
use remit_seal::SealedRecord;
use remit_spans::Spans;
use remit_store::{Queue, Store};
pub use restore::recognize_restore;
use storage::Storage;
use work::Announcer;
pub use work::{Intake, Publication, Worker};

/// The part of Remit that only reads. It is all that the `lineage` function has.
#[derive(Clone)]
pub struct Reader {
    storage: Arc<Storage>,
    /// The record with its log, in the functions that may read the log.
    sealed: Option<SealedRecord>,
}

/// The whole of Remit. It is cheap to clone.
#[derive(Clone)]
pub struct Engine {
    reader: Reader,
    intake: Intake,
    services: Arc<Services>,
    sandboxes: Sandboxes,
    connections: Connections,
    models: Models,
    exports_spans: bool,
    /// The address at which people reach the deployment, with no final slash.
    public_url: Option<Arc<str>>,
    scrubber: Option<Arc<Scrubber>>,
}

/// Removes from a store's files whatever has been deleted from the store.
pub type Scrubber = dyn Fn() -> Result<()> + Send + Sync;

/// An authenticated request.
#[derive(Clone)]
pub struct Caller {
    pub credential: Credential,
    /// The time by which the request is answered. All of its work shares this one deadline.
    answer_by: Time,
}

/// What is kept back from a host's deadline, for a last commit that comes late and for the reply.
const HOST_MARGIN: Duration = Duration::from_secs(1);

impl Caller {
    fn new(credential: Credential, received: Time) -> Self {
        Self {
            credential,
            answer_by: received + limits::CALL_TIME,
        }
    }

    /// Has the request answered before its host gives up on it, if the host has said when that is.
    #[must_use]
    pub fn before(mut self, host_deadline: Option<Time>) -> Self {
        if let Some(deadline) = host_deadline {
            self.answer_by = self.answer_by.min(deadline - HOST_MARGIN);
        }
        self
    }
}

impl Reader {
    /// Makes a reader of a store.
    pub fn new(store: Store, clock: Clock) -> Self {
        Self {
            storage: Arc::new(Storage::new(store, clock)),
            sealed: None,
        }
    }

    /// Gives the reader the log that seals its store.
    #[must_use]
    pub fn with_log(self, log: Log) -> Self {
        Self {
            sealed: Some(self.storage.sealed_by(log)),
            ..self
        }
    }

    /// Says who holds a bearer token. `resource` is the URL of the MCP server being asked, if any.
    pub async fn authenticate(&self, bearer: &str, resource: Option<&str>) -> Result<Caller> {
        let received = self.storage.clock.now();
        let credential = self
            .storage
            .authenticator
            .authenticate(bearer, resource)
            .await?;
        Ok(Caller::new(credential, received))
    }

    /// Returns the issuers at which people and agents can log in. Anyone may know these.
    pub async fn advertised_issuers(&self) -> Result<Vec<Issuer>> {
        self.storage.authenticator.advertised_issuers().await
    }

    /// Returns the one issuer that an MCP server sends its clients to, which anyone may know. It is
    /// the server's `issuer`, or else the one whose URL sorts first.
    pub async fn issuer_of(&self, server: Option<&str>) -> Result<Option<Issuer>> {
        let mut chosen = None;
        if let Some(name) = server {
            let action = self
                .storage
                .registry
                .definition_to_use::<Action>(name)
                .await?;
            chosen = action.and_then(|it| it.definition.as_server()?.issuer.clone());
        }
        let mut issuers = self.advertised_issuers().await?.into_iter();
        Ok(issuers.find(|issuer| chosen.iter().all(|url| *url == issuer.url)))
    }
}

impl Engine {
    /// Makes an engine that exports no spans.
    pub fn new(
        reader: Reader,
        sandboxes: Sandboxes,
        queue: Arc<dyn Queue>,
        secrets: Arc<dyn Secrets>,
    ) -> Self {
        let connections = Connections::new(secrets);
        let intake = Intake::new(&reader, queue);
        Self {
            services: runner_services(&reader, &intake, None),
            models: Models::new(connections.clone(), reader.storage.clock.clone()),
            reader,
            intake,
            sandboxes,
            connections,
            exports_spans: false,
            public_url: None,
            scrubber: None,
        }
    }

    /// Exports spans from now on, if the environment names an OTLP endpoint. `headers` go with
    /// each export, and are written as in `OTEL_EXPORTER_OTLP_HEADERS`.
    pub fn traced(self, headers: Option<&str>) -> Result<Self> {
        let spans = Spans::from_environment(headers)?;
        Ok(Self {
            exports_spans: spans.is_some(),
            services: runner_services(&self.reader, &self.intake, spans),
            ..self
        })
    }

    /// Sets the address at which people reach the deployment, for the links in events.
    #[must_use]
    pub fn reachable_at(self, public_url: &str) -> Self {
        Self {
            public_url: Some(public_url.trim_end_matches('/').into()),
            ..self
        }
    }

    /// Has a store that keeps its own files scrubbed after values have been erased from it.
    #[must_use]
    pub fn scrubbed_by(self, scrubber: Arc<Scrubber>) -> Self {
        Self {
            scrubber: Some(scrubber),
            ..self
        }
    }

    /// Has verified models on loopback checked against a stand-in's keys. This is for the local
    /// server. No function of a deployment calls it, and no setting makes one do so.
    pub fn with_gateway_stand_in(self, stand_in: StandIn) -> Result<Self> {
        Ok(Self {
            models: self.models.with_stand_in(stand_in)?,
            ..self
        })
    }

    /// Has `script` answer every request to an upstream or a model, so that none is sent. This is
    /// for `remit test`. No function of a deployment calls it, and no setting makes one do so.
    #[must_use]
    pub fn with_scripted_upstreams(self, script: Arc<dyn ScriptedUpstreams>) -> Self {
        let clock = self.storage().clock.clone();
        let connections = self.connections.scripted(script);
        Self {
            models: Models::new(connections.clone(), clock),
            connections,
            ..self
        }
    }

    /// Returns the part that takes events in and wakes workers.
    pub fn intake(&self) -> &Intake {
        &self.intake
    }

    /// Returns the part that only reads.
    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    fn storage(&self) -> &Arc<Storage> {
        &self.reader.storage
    }

    fn now(&self) -> Time {
        self.storage().clock.now()
    }

    fn scrub(&self) -> Result<()> {
        self.scrubber.as_ref().map_or(Ok(()), |scrub| scrub())
    }
}

fn runner_services(reader: &Reader, intake: &Intake, spans: Option<Spans>) -> Arc<Services> {
    let announcer = Announcer::new(reader.storage.clone(), spans);
    Arc::new(
        reader
            .storage
            .runner_services(intake.jobs.clone(), Box::new(announcer)),
    )
}
