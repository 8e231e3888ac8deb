//! Opening a connection, and making sure of who answers.

use std::collections::BTreeMap;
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
const RETRY_PAUSE: Duration = Duration::from_millis(500);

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
    let mut endpoints = Vec::new();
    for address in addresses {
        let endpoint = Endpoint::from_shared(format!("https://{address}"))?
            .connect_timeout(CONNECT_PATIENCE)
            .http2_keep_alive_interval(patience / 3)
            .keep_alive_timeout(patience * 2 / 3)
            .tls_config_with_verifier(tls.clone(), verifier.clone())?;
        endpoints.push(endpoint);
    }
    let attempt = |index: usize, pause| {
        let endpoint = endpoints[index].clone();
        async move {
            tokio::time::sleep(pause).await;
            (index, endpoint.connect().await)
        }
    };
    let mut attempts: JoinSet<_> =
        (0..addresses.len()).map(|it| attempt(it, Duration::ZERO)).collect();
    let mut failures = BTreeMap::new();
    // While one says nothing, a standby may begin to listen at another.
    while failures.len() < addresses.len()
        && let Some(tried) = attempts.join_next().await
    {
        let (index, error) = match tried? {
            (_, Ok(channel)) => return Ok(channel),
            (index, Err(error)) => (index, anyhow::Error::from(error)),
        };
        failures.insert(index, format!("{}: {}", addresses[index], error.root_cause()));
        attempts.spawn(attempt(index, RETRY_PAUSE));
    }
    let failures: Vec<_> = failures.into_values().collect();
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
