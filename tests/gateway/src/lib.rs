//! A stand-in for an attested gateway. It passes prompts on to an ordinary model's server, and signs
//! attestations and receipts with keys of its own, so it proves nothing.

mod documents;
mod fault;
mod tls;

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::routing::get;
use axum::{Json, Router};
use documents::Signer;
pub use fault::{Document, Fault};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use remit_base::Clock;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::net::{TcpListener, TcpStream};

/// The image that the mock claims to run.
pub const IMAGE_DIGEST: &str =
    "sha256:1111111111111111aaaaaaaaaaaaaaaa2222222222222222bbbbbbbbbbbbbbbb";
/// The name of that image.
pub const IMAGE_REFERENCE: &str = "registry.example.com/gateway:mock";

const RECEIPT_HEADER: &str = "x-inference-receipt";

/// A mock gateway on loopback.
pub struct Gateway {
    /// Its origin, such as `https://127.0.0.1:40000`.
    pub origin: String,
    keys_url: String,
    upstream: String,
    clock: Clock,
    fault: Mutex<Option<Fault>>,
    requests: Mutex<Vec<Request<Bytes>>>,
}

/// What the gateway knows of one connection.
struct Channel {
    signer: Signer,
    certificate_hash: String,
    exporter: String,
}

impl Gateway {
    /// Starts a gateway in front of the Chat Completions server at a base URL.
    pub async fn start(upstream: &str, clock: Clock) -> Arc<Self> {
        let keys = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let gateway = Arc::new(Self {
            origin: format!("https://{}", listener.local_addr().unwrap()),
            keys_url: format!("http://{}/keys", keys.local_addr().unwrap()),
            upstream: upstream.trim_end_matches('/').to_owned(),
            clock,
            fault: Mutex::default(),
            requests: Mutex::default(),
        });
        let published = Json(documents::published_keys());
        let router = Router::new().route("/keys", get(published));
        tokio::spawn(axum::serve(keys, router).into_future());
        let serving = gateway.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serving.clone().serve(socket));
            }
        });
        gateway
    }

    /// Returns what `remit dev --gateway-stand-in` and `remit pins` read, with the model's `url`.
    pub fn description(&self) -> Value {
        json!({
            "url": format!("{}/v1", self.origin),
            "keysUrl": self.keys_url,
            "certificate": tls::root_certificate(),
            "image_digest": IMAGE_DIGEST,
            "image_reference": IMAGE_REFERENCE,
        })
    }

    /// Has the gateway make one fault, or none, on each connection from now on.
    pub fn set_fault(&self, fault: Option<Fault>) {
        *self.fault.lock().unwrap() = fault;
    }

    /// Returns the requests that have come since this was last called.
    pub fn take_requests(&self) -> Vec<Request<Bytes>> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    async fn serve(self: Arc<Self>, socket: TcpStream) {
        socket.set_nodelay(true).unwrap();
        let fault = self.fault.lock().unwrap().clone();
        let (acceptor, certificate_hash) = tls::acceptor(fault.as_ref());
        let Ok(stream) = acceptor.accept(socket).await else {
            return;
        };
        let (_, session) = stream.get_ref();
        let exporter = session.export_keying_material([0; 32], b"EXPORTER-Channel-Binding", None);
        let keeps_alive = fault != Some(Fault::ClosesAfterAttesting);
        let channel = Channel {
            signer: Signer {
                origin: self.origin.clone(),
                now: self.clock.now().timestamp(),
                fault,
            },
            certificate_hash,
            exporter: hex::encode(exporter.unwrap()),
        };
        let service =
            service_fn(async |request| Ok::<_, Infallible>(self.answer(&channel, request).await));
        let serving = http1::Builder::new()
            .keep_alive(keeps_alive)
            .serve_connection(TokioIo::new(stream), service);
        // A client hangs up as soon as a check fails.
        drop(serving.await);
    }

    async fn answer(&self, channel: &Channel, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, body.collect().await.unwrap().to_bytes());
        self.requests.lock().unwrap().push(request.clone());
        let signer = &channel.signer;
        let is_served = |document| signer.fault != Some(Fault::Missing(document));
        let asks_for_latest = request.uri().query().is_none();
        let document = match request.uri().path() {
            _ if signer.fault == Some(Fault::Busy) => return empty_response(503),
            "/receipt-attestation"
                if asks_for_latest && signer.fault == Some(Fault::RenewsKeyAttestation) =>
            {
                signer.attestation(Document::KeyAttestation, &[])
            }
            "/v1/chat/completions" => return self.complete(signer, &request).await,
            "/attestation" if is_served(Document::Attestation) => {
                let nonce = request
                    .uri()
                    .query()
                    .unwrap_or_default()
                    .trim_start_matches("nonce=");
                let commitments = [
                    channel.certificate_hash.clone(),
                    channel.exporter.clone(),
                    nonce.to_owned(),
                ];
                signer.attestation(Document::Attestation, &commitments)
            }
            "/receipt-attestation" if is_served(Document::KeyAttestation) => {
                signer.key_attestation()
            }
            _ => {
                return empty_response(404);
            }
        };
        Response::new(document.into())
    }

    async fn complete(&self, signer: &Signer, request: &Request<Bytes>) -> Response<Full<Bytes>> {
        let http = remit_outbound::client_for(&self.upstream).build().unwrap();
        let post = http
            .post(format!("{}/chat/completions", self.upstream))
            .header("content-type", "application/json");
        let Ok(answer) = post.body(request.body().clone()).send().await else {
            return empty_response(502);
        };
        let mut response = Response::builder().status(answer.status());
        let mut completion: Value = answer.json().await.unwrap_or_else(|_| json!({}));
        completion["id"] = format!(
            "chatcmpl-{:.16}",
            hex::encode(Sha256::digest(request.body()))
        )
        .into();
        let mut body = completion.to_string();
        if let Some(nonce) = request.headers().get(RECEIPT_HEADER)
            && signer.fault != Some(Fault::Missing(Document::Receipt))
        {
            let receipt = signer.receipt(nonce.to_str().unwrap(), request.body(), body.as_bytes());
            response = response.header(RECEIPT_HEADER, receipt);
        }
        if signer.fault == Some(Fault::AltersReply) {
            body.push(' ');
        }
        response.body(body.into()).unwrap()
    }
}

fn empty_response(status: u16) -> Response<Full<Bytes>> {
    Response::builder()
        .status(status)
        .body(Full::default())
        .unwrap()
}
