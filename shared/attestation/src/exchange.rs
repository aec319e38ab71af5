//! One exchange with a gateway: its attestation, the prompt, the receipt, and the receipt's key.

use std::sync::Arc;

use hyper::body::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderMap};
use hyper::{Method, Response};
use remit_base::Clock;
use remit_definitions::action::model::Pin;
use remit_identity::KeyRing;
use tokio::sync::OnceCell;
use url::Url;

use crate::attestation::{Expectations, Workload};
use crate::connection::Connection;
use crate::failure::{Evidence, Failure};
use crate::jws;
use crate::receipt::{Receipt, Traffic};
use crate::trust::{StandIn, Trust};
use crate::verification::Verification;

/// The header that carries a nonce to the gateway, and its receipt back.
const RECEIPT_HEADER: &str = "x-inference-receipt";

/// The client for attested gateways.
#[derive(Clone)]
pub struct Gateways {
    clock: Clock,
    keys: KeyRing,
    real: Arc<OnceCell<Trust>>,
    stand_in: Option<Arc<Trust>>,
}

/// A request for a chat completion.
pub struct Request<'a> {
    pub url: &'a Url,
    /// The name of the model that the body asks for.
    pub model: &'a str,
    pub pins: &'a [Pin],
    /// The headers that hold the API key.
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// A reply that has passed every check.
pub struct Answer {
    pub body: Bytes,
    pub verification: Verification,
}

/// A connection whose other end is attested. A prompt can be sent on no other.
struct AttestedConnection {
    connection: Connection,
    workload: Workload,
    attestation: String,
}

impl Gateways {
    /// Creates a client that takes Google's word for attestations.
    pub fn new(clock: Clock) -> Self {
        Self {
            keys: KeyRing::new(clock.clone()),
            clock,
            real: Arc::default(),
            stand_in: None,
        }
    }

    /// Has gateways on loopback checked against a stand-in's keys.
    pub fn with_stand_in(self, stand_in: StandIn) -> remit_base::Result<Self> {
        Ok(Self {
            stand_in: Some(Trust::of_stand_in(stand_in)?.into()),
            ..self
        })
    }

    /// Sends a request once, on a new connection.
    pub async fn exchange(&self, request: Request<'_>) -> Result<Answer, Failure> {
        let is_loopback = remit_outbound::is_loopback(request.url.as_str());
        let stand_in = self.stand_in.as_deref().filter(|_| is_loopback);
        let trust = match stand_in {
            Some(stand_in) => stand_in,
            None => self.real_trust().await?,
        };
        let expected = Expectations {
            keys: &self.keys,
            keys_url: &trust.keys_url,
            pins: request.pins,
        };
        let connection = Connection::open(&trust.tls, request.url).await?;
        let mut attested = self.attest(connection, &expected).await?;

        let nonce = fresh_nonce();
        let response = attested.send_prompt(&request, &nonce).await?;
        let (head, body) = response.into_parts();
        if !head.status.is_success() {
            return Err(Failure::Refused(head.status, head.headers.into()));
        }
        let receipt_text = head
            .headers
            .get(RECEIPT_HEADER)
            .and_then(|it| it.to_str().ok())
            .unwrap_or_default();
        let receipt = Receipt::parse(receipt_text)?;
        let origin = request.url.origin().ascii_serialization();
        let traffic = Traffic {
            origin: &origin,
            nonce: &nonce,
            model: request.model,
            request: &request.body,
            response: &body,
        };
        receipt.check_traffic(&traffic, self.clock.now())?;
        receipt.check_upstream()?;
        let receipt_attestation = self
            .attest_key(&mut attested.connection, &expected, &receipt)
            .await?;

        let verification = Verification {
            gateway: origin,
            image_digest: attested.workload.image_digest,
            image_reference: attested.workload.image_reference,
            hardware: attested.workload.hardware,
            model: receipt.selected_model().to_owned(),
            provider: receipt.provider().to_owned(),
            upstream_policy: receipt.upstream_policy().to_owned(),
            stand_in: stand_in.is_some(),
            attestation: attested.attestation,
            receipt: receipt_text.to_owned(),
            receipt_attestation,
        };
        Ok(Answer { body, verification })
    }

    async fn real_trust(&self) -> Result<&Trust, Failure> {
        let loading = self.real.get_or_try_init(async || Trust::real());
        loading.await.map_err(|_| {
            Evidence::Connection.fails("certificate", "this system has no root certificates")
        })
    }

    /// Has the gateway prove what is at the other end of this very connection.
    async fn attest(
        &self,
        mut connection: Connection,
        expected: &Expectations<'_>,
    ) -> Result<AttestedConnection, Failure> {
        let evidence = Evidence::Attestation;
        // The nonce is random, so it differs from the exporter. A relay could pass off the exporter of
        // a client's connection as its own nonce, but then the attestation would lack the client's.
        let nonce = fresh_nonce();
        let attestation = fetch(
            &mut connection,
            evidence,
            &format!("/attestation?nonce={nonce}"),
        )
        .await?;
        let workload = expected
            .verify(evidence, &attestation, self.clock.now())
            .await?;
        workload.require_commitment("nonce", &nonce, "it was not made for this request")?;
        workload.require_commitment(
            "exporter",
            &connection.exporter,
            "it was made for another connection",
        )?;
        workload.require_commitment(
            "certificate",
            &connection.certificate_hash,
            "it was made for another certificate",
        )?;
        Ok(AttestedConnection {
            connection,
            workload,
            attestation,
        })
    }

    /// Has the gateway prove that a pinned workload holds a receipt's key, and returns that proof.
    async fn attest_key(
        &self,
        connection: &mut Connection,
        expected: &Expectations<'_>,
        receipt: &Receipt,
    ) -> Result<String, Failure> {
        let evidence = Evidence::KeyAttestation;
        let mut document = fetch(connection, evidence, "/receipt-attestation").await?;
        // The gateway renews this attestation, and may have done so since it signed the receipt.
        if let Some(hash) = receipt
            .attestation_hash()
            .filter(|hash| *hash != jws::hash(&document))
        {
            document = fetch(
                connection,
                evidence,
                &format!("/receipt-attestation?sha256={hash}"),
            )
            .await?;
        }
        evidence.require(
            "hash",
            receipt.attestation_hash() == Some(&jws::hash(&document)),
            "it is not the one that the receipt names",
        )?;
        let workload = expected
            .verify(evidence, &document, self.clock.now())
            .await?;
        workload.require_commitment(
            "key",
            &receipt.key_commitment(),
            "it is not for the receipt's key",
        )?;
        Ok(document)
    }
}

impl AttestedConnection {
    async fn send_prompt(
        &mut self,
        request: &Request<'_>,
        nonce: &str,
    ) -> Result<Response<Bytes>, Failure> {
        let mut post = hyper::Request::builder()
            .method(Method::POST)
            .uri(request.url.path())
            .header(CONTENT_TYPE, "application/json")
            .header(RECEIPT_HEADER, nonce)
            .body(request.body.clone())
            .map_err(|_| Failure::Unreachable)?;
        post.headers_mut().extend(request.headers.clone());
        self.connection.send(Evidence::Receipt, post).await
    }
}

/// Gets an attestation, with a request that carries no key.
async fn fetch(
    connection: &mut Connection,
    evidence: Evidence,
    path: &str,
) -> Result<String, Failure> {
    let request = hyper::Request::get(path)
        .body(Bytes::new())
        .map_err(|_| Failure::Unreachable)?;
    let response = connection.send(evidence, request).await?;
    let is_busy = matches!(response.status().as_u16(), 408 | 429 | 500..);
    if is_busy {
        return Err(Failure::Refused(
            response.status(),
            response.headers().clone().into(),
        ));
    }
    if !response.status().is_success() {
        let problem = format!(
            "the gateway answered {} when asked for it",
            response.status().as_u16()
        );
        return Err(evidence.fails("status", problem));
    }
    Ok(String::from_utf8_lossy(response.body()).into_owned())
}

fn fresh_nonce() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}
