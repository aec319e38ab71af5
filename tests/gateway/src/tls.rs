//! The mock's certificates.

use std::sync::{Arc, LazyLock};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use sha2::{Digest, Sha256};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::version::{TLS12, TLS13};

use crate::Fault;

type Authority = CertifiedIssuer<'static, KeyPair>;

static AUTHORITY: LazyLock<Authority> = LazyLock::new(authority);

/// Returns the certificate that a client has to trust, in PEM.
pub fn root_certificate() -> String {
    AUTHORITY.pem()
}

/// Returns an acceptor for one connection, with the hash of its certificate in hex.
pub fn acceptor(fault: Option<&Fault>) -> (TlsAcceptor, String) {
    let key = KeyPair::generate().unwrap();
    let names = CertificateParams::new(["localhost".to_owned(), "127.0.0.1".to_owned()]).unwrap();
    let certificate = match fault {
        Some(Fault::UntrustedCertificate) => names.signed_by(&key, &authority()),
        _ => names.signed_by(&key, &AUTHORITY),
    };
    let certificate = certificate.unwrap().der().clone();
    let hash = hex::encode(Sha256::digest(&certificate));
    let version = if fault == Some(&Fault::OldTls) {
        &TLS12
    } else {
        &TLS13
    };
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_protocol_versions(&[version])
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key.into())
        .unwrap();
    (Arc::new(config).into(), hash)
}

fn authority() -> Authority {
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters
        .distinguished_name
        .push(DnType::CommonName, "Mock gateway authority");
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}
