//! Opens a TLS connection, and verifies that the right coordinator answers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use agb_model::Address;
use anyhow::{Result, anyhow};
use backon::{ConstantBuilder, Retryable};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint, Identity};

use super::keys::{Fingerprint, crypto};

/// The name in every coordinator's certificate.
pub const SERVER_NAME: &str = "agb-coordinator";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// How long a connection may be silent before it is considered dead.
#[derive(Debug, Clone, Copy)]
pub struct IdleTimeout(pub Duration);

impl Default for IdleTimeout {
    /// The default is long because a ping may have to queue behind a transfer on a slow link.
    fn default() -> Self {
        Self(Duration::from_mins(1))
    }
}

/// Tries all of `addresses` at once, and returns the first that proves to be the coordinator.
pub(super) async fn dial(
    addresses: &[Address],
    authority: &Fingerprint,
    identity: Identity,
    IdleTimeout(idle_timeout): IdleTimeout,
) -> Result<Channel> {
    let verifier = Arc::new(Pinned { authority: authority.clone(), provider: crypto() });
    let tls =
        ClientTlsConfig::new().domain_name(SERVER_NAME).identity(identity).timeout(CONNECT_TIMEOUT);
    let mut endpoints = Vec::new();
    for address in addresses {
        let endpoint = Endpoint::from_shared(format!("https://{address}"))?
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(idle_timeout / 3)
            .keep_alive_timeout(idle_timeout * 2 / 3)
            .tls_config_with_verifier(tls.clone(), verifier.clone())?;
        endpoints.push(endpoint);
    }
    // An address that fails is tried again for as long as another has not answered, because a
    // standby may begin to listen there meanwhile.
    let pauses = ConstantBuilder::new().with_delay(RETRY_PAUSE).without_max_times();
    let (failure_sender, mut failure_receiver) = mpsc::unbounded_channel();
    let mut attempts = JoinSet::new();
    for (index, endpoint) in endpoints.into_iter().enumerate() {
        let failure_sender = failure_sender.clone();
        attempts.spawn(async move {
            let connect = || async { anyhow::Ok(endpoint.connect().await?) };
            let report = |error: &anyhow::Error, _| {
                _ = failure_sender.send((index, error.root_cause().to_string()));
            };
            connect.retry(pauses).notify(report).await
        });
    }
    let mut failures = BTreeMap::new();
    while failures.len() < addresses.len() {
        tokio::select! {
            biased;
            Some(connected) = attempts.join_next() => return connected?,
            Some((index, cause)) = failure_receiver.recv() => {
                failures.insert(index, format!("{}: {cause}", addresses[index]));
            }
        }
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
        let untrusted = || Error::General("it is not the coordinator that made the token".into());
        let root = others.iter().find(|certificate| Fingerprint::of(certificate) == self.authority);
        let mut roots = RootCertStore::empty();
        roots.add(root.ok_or_else(untrusted)?.clone())?;
        let verifier =
            WebPkiServerVerifier::builder_with_provider(roots.into(), self.provider.clone());
        verifier.build().map_err(|_| untrusted())?.verify_server_cert(own, &[], name, ocsp, now)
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
