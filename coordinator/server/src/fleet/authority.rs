//! The coordinator's own certificate authority.
//!
//! Only a member's certificate expires, and only this machine's clock judges that. So no worker's
//! clock can lock it out.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use agb_core::{Core, Member};
use agb_model::Address;
use agb_proto::remote::{Fingerprint, PublicKey, SERVER_NAME, crypto, write_private};
use agb_proto::v1;
use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    PKCS_ED25519,
};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    DigitallySignedStruct, DistinguishedName, RootCertStore, ServerConfig, SignatureScheme,
};

/// Members renew this often, so a machine may be off for nearly the whole life of a certificate.
const MAX_RENEWAL_PAUSE: Duration = Duration::from_hours(24);

/// What the fleet's current state puts into each certificate that is issued.
pub(crate) struct CertificateTerms {
    ttl: Duration,
    coordinators: Vec<Address>,
}

impl CertificateTerms {
    pub(crate) fn of(core: &Core) -> Self {
        let ttl = core.settings().coordinator.certificate_ttl();
        Self { ttl, coordinators: core.coordinator_addresses() }
    }
}

pub(crate) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: CertificateDer<'static>,
    verifier: Arc<dyn ClientCertVerifier>,
}

impl Authority {
    /// Reads the key and the certificate at `path`, making them if there is no such file.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let open = || -> Result<Self> {
            if !path.exists() {
                let key = KeyPair::generate_for(&PKCS_ED25519)?;
                let pem = key.serialize_pem() + &own_description().self_signed(&key)?.pem();
                write_private(path, pem.as_bytes())?;
            }
            let pem = fs::read(path)?;
            let key = KeyPair::try_from(&PrivateKeyDer::from_pem_slice(&pem)?)?;
            let certificate = CertificateDer::from_pem_slice(&pem)?;
            let mut roots = RootCertStore::empty();
            roots.add(certificate.clone())?;
            let verifier =
                WebPkiClientVerifier::builder_with_provider(roots.into(), crypto()).build()?;
            Ok(Self { issuer: Issuer::new(own_description(), key), certificate, verifier })
        };
        open().with_context(|| format!("could not use the authority in {}", path.display()))
    }

    pub(crate) fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(&self.certificate)
    }

    /// Issues a member's certificate, with what the member needs to connect and to renew it.
    pub(crate) fn certify(
        &self,
        member: &Member,
        key: &PublicKey,
        terms: CertificateTerms,
    ) -> Result<v1::Certificate> {
        let mut description = describe(member.name.as_str());
        description.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        description.not_after = (SystemTime::now() + terms.ttl).into();
        Ok(v1::Certificate {
            pem: description.signed_by(key, &self.issuer)?.pem(),
            coordinators: terms.coordinators.into_iter().map(Into::into).collect(),
            transient: member.is_transient,
            name: member.name.to_string(),
            role: v1::Role::from(member.role).into(),
            renew_after_ms: MAX_RENEWAL_PAUSE.min(terms.ttl / 4).as_millis().try_into()?,
        })
    }

    /// Returns whether this authority issued a certificate, and it has not expired.
    pub(crate) fn verifies(&self, certificate: &CertificateDer) -> bool {
        self.verifier.verify_client_cert(certificate, &[], UnixTime::now()).is_ok()
    }

    /// Completes a handshake with any client that proves the key of its certificate. What that
    /// client may do is decided afterwards, so that a refusal can give its reason.
    pub(crate) fn server_config(&self) -> Result<ServerConfig> {
        let key = KeyPair::generate_for(&PKCS_ED25519)?;
        let mut description = CertificateParams::new([SERVER_NAME.to_owned()])?;
        description.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let chain =
            vec![description.signed_by(&key, &self.issuer)?.into(), self.certificate.clone()];
        let mut config = ServerConfig::builder_with_provider(crypto())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(Arc::new(AnyKeyHolder(self.verifier.clone())))
            .with_single_cert(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(config)
    }
}

/// Every certificate that was ever issued names this as its issuer, so it can never change.
fn own_description() -> CertificateParams {
    let mut description = describe("agb authority");
    description.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    description
}

fn describe(name: &str) -> CertificateParams {
    let mut description = CertificateParams::default();
    description.distinguished_name.push(DnType::CommonName, name);
    description
}

/// Checks the handshake's signature as the inner verifier does, and nothing else.
#[derive(Debug)]
struct AnyKeyHolder(Arc<dyn ClientCertVerifier>);

impl ClientCertVerifier for AnyKeyHolder {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
