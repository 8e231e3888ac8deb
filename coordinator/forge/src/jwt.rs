//! Signs JSON Web Tokens with an RSA key.
//!
//! jsonwebtoken makes the token, and leaves the cryptography to a provider. Each of its own
//! providers would add a second cryptography library, so this one uses ring, as TLS does.

use jsonwebtoken::crypto::{CryptoProvider, JwtSigner, KeyUtils};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde::Serialize;

use crate::Error;

static RING: CryptoProvider = CryptoProvider {
    signer_factory: |_, key| {
        let key_pair = parse_key(key.as_bytes()).ok_or(ErrorKind::InvalidKeyFormat)?;
        Ok(Box::new(RingSigner(key_pair)))
    },
    // agb verifies no tokens.
    verifier_factory: |_, _| Err(ErrorKind::InvalidAlgorithm.into()),
    key_utils: KeyUtils::new_unimplemented(),
};

pub(crate) struct SigningKey(EncodingKey);

impl SigningKey {
    pub(crate) fn from_pem(pem: &str) -> Result<Self, Error> {
        let der = PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| Error::BadKey)?;
        parse_key(der.secret_der()).ok_or(Error::BadKey)?;
        // This fails only if the provider is installed already.
        _ = RING.install_default();
        Ok(Self(EncodingKey::from_rsa_der(der.secret_der())))
    }

    pub(crate) fn sign(&self, claims: &impl Serialize) -> Result<String, Error> {
        jsonwebtoken::encode(&Header::new(Algorithm::RS256), claims, &self.0)
            .map_err(|_| Error::BadKey)
    }
}

/// Reads a key in PKCS #1, as GitHub gives it, or in PKCS #8.
fn parse_key(der: &[u8]) -> Option<RsaKeyPair> {
    RsaKeyPair::from_der(der).or_else(|_| RsaKeyPair::from_pkcs8(der)).ok()
}

struct RingSigner(RsaKeyPair);

impl signature::Signer<Vec<u8>> for RingSigner {
    fn try_sign(&self, message: &[u8]) -> Result<Vec<u8>, signature::Error> {
        let mut signature = vec![0; self.0.public().modulus_len()];
        self.0
            .sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signature)
            .map_err(|_| signature::Error::new())?;
        Ok(signature)
    }
}

impl JwtSigner for RingSigner {
    fn algorithm(&self) -> Algorithm {
        Algorithm::RS256
    }
}
