//! Opening a connection, and making sure of who answers.

use std::sync::Arc;
use std::time::Duration;

use agb_model::Address;
use anyhow::{Result, anyhow};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio::task::JoinSet;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint, Identity};

use super::keys::{Fingerprint, crypto};

/// The name in every coordinator's certificate.
pub const SERVER_NAME: &str = "agb-coordinator";
const CONNECT_PATIENCE: Duration = Duration::from_secs(5);

/// How long a connection may be silent before it is taken for dead.
#[derive(Debug, Clone, Copy)]
pub struct Patience(pub Duration);

impl Default for Patience {
    /// A ping may have to queue behind a transfer on a slow link.
    fn default() -> Self {
        Self(Duration::from_mins(1))
    }
}

/// Tries all of `addresses` at once, and takes the first that proves to be the coordinator.
pub(super) async fn dial(
    addresses: &[Address],
    authority: &Fingerprint,
    identity: Identity,
    Patience(patience): Patience,
) -> Result<Channel> {
    let verifier = Arc::new(Pinned { authority: authority.clone(), provider: crypto() });
    let tls = ClientTlsConfig::new()
        .domain_name(SERVER_NAME)
        .identity(identity)
        .timeout(CONNECT_PATIENCE);
    let mut attempts = JoinSet::new();
    for address in addresses {
        let endpoint = Endpoint::from_shared(format!("https://{address}"))?
            .connect_timeout(CONNECT_PATIENCE)
            .http2_keep_alive_interval(patience / 3)
            .keep_alive_timeout(patience * 2 / 3)
            .tls_config_with_verifier(tls.clone(), verifier.clone())?;
        let address = address.clone();
        attempts.spawn(async move {
            let channel = endpoint.connect().await.map_err(anyhow::Error::from);
            channel.map_err(|error| format!("{address}: {}", error.root_cause()))
        });
    }
    let mut failures = Vec::new();
    while let Some(attempt) = attempts.join_next().await {
        match attempt? {
            Ok(channel) => return Ok(channel),
            Err(failure) => failures.push(failure),
        }
    }
    failures.sort();
    Err(anyhow!("could not reach the coordinator at {}", failures.join("; ")))
}

/// Trusts the one authority whose certificate, which the server sends along, has this fingerprint.
#[derive(Debug)]
struct Pinned {
    authority: Fingerprint,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        others: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let stranger = || Error::General("it is not the coordinator that made the token".into());
        let root = others.iter().find(|it| Fingerprint::of(it) == self.authority);
        let mut roots = RootCertStore::empty();
        roots.add(root.ok_or_else(stranger)?.clone())?;
        let verifier =
            WebPkiServerVerifier::builder_with_provider(roots.into(), self.provider.clone());
        verifier.build().map_err(|_| stranger())?.verify_server_cert(own, &[], name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(
            message,
            certificate,
            signed,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(
            message,
            certificate,
            signed,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
