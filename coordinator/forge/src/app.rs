//! Signing in as a GitHub App: its key signs a request for an installation's token, which lasts an hour.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use agb_model::RepoName;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::Method;
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;

use crate::{Connection, Error};

/// This leaves a push that has just begun time to end.
const TOKEN_USE: Duration = Duration::from_mins(45);

pub struct App {
    id: u64,
    key: RsaKeyPair,
    /// A repository that it is installed on.
    repo: RepoName,
    /// With the time of day when it was got, since a laptop's other clock stops while it sleeps.
    token: Mutex<Option<(String, SystemTime)>>,
}

impl App {
    pub fn new(id: u64, pem: &str, repo: &RepoName) -> Result<Self, Error> {
        let key = match PrivateKeyDer::from_pem_slice(pem.as_bytes()) {
            Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
            Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
            _ => None,
        };
        Ok(Self { id, key: key.ok_or(Error::BadKey)?, repo: repo.clone(), token: Mutex::default() })
    }

    pub(crate) async fn token(&self, connection: &Connection) -> Result<String, Error> {
        #[derive(Deserialize)]
        struct Installation {
            id: u64,
        }
        #[derive(Deserialize)]
        struct Access {
            token: String,
        }

        let mut held = self.token.lock().await;
        if let Some((token, since)) = &*held
            && since.elapsed().is_ok_and(|age| age < TOKEN_USE)
        {
            return Ok(token.clone());
        }
        let (now, proof) = (SystemTime::now(), self.proof()?);
        let mut url = connection.url(&format!("/repos/{}/installation", self.repo));
        let mut found = connection.send_as(&proof, Method::GET, &url, None).await;
        if let Some(moved) = found.as_ref().err().and_then(|it| connection.new_address(it)) {
            url = moved;
            found = connection.send_as(&proof, Method::GET, &url, None).await;
        }
        let Installation { id } = found?.body;
        let url = connection.url(&format!("/app/installations/{id}/access_tokens"));
        let Access { token } = connection.send_as(&proof, Method::POST, &url, None).await?.body;
        *held = Some((token.clone(), now));
        Ok(token)
    }

    pub(crate) async fn forget_token(&self) {
        *self.token.lock().await = None;
    }

    /// A JSON Web Token. GitHub allows ten minutes, and its clock may be a little behind.
    fn proof(&self) -> Result<String, Error> {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let head = json!({ "alg": "RS256", "typ": "JWT" });
        let claims = json!({ "iat": now.saturating_sub(60), "exp": now + 480, "iss": self.id });
        let text = [head, claims].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string())).join(".");
        let mut signature = vec![0; self.key.public().modulus_len()];
        let signed =
            self.key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), text.as_bytes(), &mut signature);
        signed.map_err(|_| Error::BadKey)?;
        Ok(format!("{text}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }
}
