//! One TLS connection to a gateway. An ordinary HTTP client would open another without saying so,
//! and nothing would have been attested about that one.

use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Bytes;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{HOST, HeaderValue};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use remit_base::limits;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::{TlsConnector, rustls};
use url::{Host, Position, Url};

use crate::failure::{Evidence, Failure};
use crate::jws;

/// RFC 9266 gives this label, and the length of 32 bytes.
const EXPORTER_LABEL: &[u8] = b"EXPORTER-Channel-Binding";

/// An open connection, which closes when this is dropped.
pub(crate) struct Connection {
    sender: SendRequest<Full<Bytes>>,
    host: HeaderValue,
    /// The keying material that only the two ends of this connection have, in hex.
    pub exporter: String,
    /// The hash of the gateway's certificate, in hex.
    pub certificate_hash: String,
    _driver: JoinSet<hyper::Result<()>>,
}

impl Connection {
    pub async fn open(tls: &TlsConnector, url: &Url) -> Result<Self, Failure> {
        let name = match url.host() {
            Some(Host::Ipv6(address)) => address.to_string(),
            _ => url.host_str().unwrap_or_default().to_owned(),
        };
        let port = url.port_or_known_default().unwrap_or_default();
        let socket = TcpStream::connect((name.as_str(), port))
            .await
            .map_err(|_| Failure::Unreachable)?;
        socket.set_nodelay(true).map_err(|_| Failure::BrokeOff)?;
        let name = ServerName::try_from(name).map_err(|_| Failure::Unreachable)?;
        let stream = tls
            .connect(name, socket)
            .await
            .map_err(|cause| handshake_failure(&cause))?;

        let (_, session) = stream.get_ref();
        let exporter = session
            .export_keying_material([0; 32], EXPORTER_LABEL, None)
            .map_err(|_| Failure::BrokeOff)?;
        let certificate = session.peer_certificates().and_then(<[_]>::first);
        let certificate_hash = jws::hex_hash(certificate.ok_or(Failure::BrokeOff)?);
        let (sender, driving) = http1::handshake(TokioIo::new(stream))
            .await
            .map_err(|_| Failure::BrokeOff)?;
        let mut driver = JoinSet::new();
        driver.spawn(driving);
        let host = &url[Position::BeforeHost..Position::AfterPort];
        Ok(Self {
            sender,
            host: host.parse().map_err(|_| Failure::Unreachable)?,
            exporter: hex::encode(exporter),
            certificate_hash,
            _driver: driver,
        })
    }

    /// Sends a request, and reads the whole response, which is to hold some evidence.
    pub async fn send(
        &mut self,
        evidence: Evidence,
        mut request: Request<Bytes>,
    ) -> Result<Response<Bytes>, Failure> {
        request.headers_mut().insert(HOST, self.host.clone());
        self.sender.ready().await.map_err(|_| Failure::BrokeOff)?;
        let sending = self.sender.send_request(request.map(Full::new));
        let (head, body) = sending.await.map_err(|_| Failure::BrokeOff)?.into_parts();
        match Limited::new(body, limits::PAYLOAD_BYTES).collect().await {
            Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
            Err(cause) if cause.is::<LengthLimitError>() => Err(evidence.fails(
                "size",
                limits::too_large("the response", limits::PAYLOAD_BYTES).message,
            )),
            Err(_) => Err(Failure::BrokeOff),
        }
    }
}

fn handshake_failure(cause: &std::io::Error) -> Failure {
    match cause
        .get_ref()
        .and_then(|inner| inner.downcast_ref::<rustls::Error>())
    {
        Some(rustls::Error::InvalidCertificate(_)) => Evidence::Connection.fails(
            "certificate",
            "its certificate is not trusted for this host",
        ),
        // A server that has trouble of its own may be well again at the next try.
        Some(rustls::Error::AlertReceived(rustls::AlertDescription::InternalError)) | None => {
            Failure::BrokeOff
        }
        Some(_) => Evidence::Connection.fails("tls", "no TLS 1.3 connection could be agreed on"),
    }
}
