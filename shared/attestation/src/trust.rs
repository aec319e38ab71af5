//! Whose word is taken: that of Google for attestations, and of the system's roots for certificates.

use std::sync::Arc;

use remit_base::{Error, Result};
use rustls_platform_verifier::BuilderVerifierExt;
use serde::Deserialize;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::Resumption;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::version::TLS13;
use tokio_rustls::rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};

const GOOGLE_KEYS_URL: &str = "https://www.googleapis.com/service_accounts/v1/metadata/jwk/\
    signer@confidentialspace-sign.iam.gserviceaccount.com";

/// What a gateway's certificate and its attestations are checked against.
pub(crate) struct Trust {
    pub tls: TlsConnector,
    pub keys_url: String,
}

/// What takes the place of Google and of the system's roots, for a mock gateway on loopback. Only the
/// local server can be given one, and it never applies to another address.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StandIn {
    /// Where the keys that sign its attestations are published.
    pub keys_url: String,
    /// The certificate of the authority that has signed its own, in PEM.
    pub certificate: String,
}

impl Trust {
    /// Loads the system's root certificates, which is slow.
    pub fn real() -> Result<Self> {
        let config = tls_1_3()?
            .with_platform_verifier()
            .map_err(Error::internal)?;
        Ok(Self {
            tls: connector(config.with_no_client_auth()),
            keys_url: GOOGLE_KEYS_URL.to_owned(),
        })
    }

    pub fn of_stand_in(stand_in: StandIn) -> Result<Self> {
        if !remit_outbound::is_loopback(&stand_in.keys_url) {
            return Err(Error::invalid_input(
                "a stand-in's `keysUrl` must be on loopback",
            ));
        }
        let mut roots = RootCertStore::empty();
        let certificate = CertificateDer::from_pem_slice(stand_in.certificate.as_bytes());
        if !certificate.is_ok_and(|certificate| roots.add(certificate).is_ok()) {
            return Err(Error::invalid_input(
                "a stand-in's `certificate` must be one in PEM",
            ));
        }
        let config = tls_1_3()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self {
            tls: connector(config),
            keys_url: stand_in.keys_url,
        })
    }
}

/// Only from TLS 1.3 on is exported keying material unique to one connection in every case.
fn tls_1_3() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>> {
    ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_protocol_versions(&[&TLS13])
        .map_err(Error::internal)
}

/// A resumed session shows no certificate, and an attestation has to name the one that was shown.
fn connector(mut config: ClientConfig) -> TlsConnector {
    config.resumption = Resumption::disabled();
    Arc::new(config).into()
}
