//! Keys, their ids and the fingerprints of certificates. Every key is Ed25519.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use agb_model::KeyId;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rcgen::{PKCS_ED25519, PublicKeyData, SignatureAlgorithm};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::server::ParsedCertificate;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[allow(deprecated, reason = "rustls's other provider needs cmake to build")]
pub fn crypto() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PublicKey(pub [u8; 32]);

impl PublicKey {
    /// Returns `None` if the certificate is malformed, or has another kind of key.
    pub fn of(certificate: &CertificateDer) -> Option<Self> {
        let info = ParsedCertificate::try_from(certificate).ok()?.subject_public_key_info();
        Some(Self(*info.last_chunk()?)).filter(|key| key.subject_public_key_info() == *info)
    }

    pub fn id(&self) -> KeyId {
        id_of(self)
    }
}

impl PublicKeyData for PublicKey {
    fn der_bytes(&self) -> &[u8] {
        &self.0
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &PKCS_ED25519
    }
}

pub(super) fn id_of(key: &impl PublicKeyData) -> KeyId {
    format!("{:x}", Sha256::digest(key.der_bytes())).parse().expect("a digest is a key id")
}

/// The SHA-256 of a certificate, in URL-safe base64.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(pub(super) String);

impl Fingerprint {
    pub fn of(certificate: &CertificateDer) -> Self {
        Self(BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(certificate)))
    }
}

/// Replaces `path`, durably and in one step, with a file that only its owner can read.
pub fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    let dir = path.parent().unwrap_or(path);
    fs::create_dir_all(dir)?;
    let mut draft = tempfile::NamedTempFile::new_in(dir)?;
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    File::open(dir)?.sync_all()
}
