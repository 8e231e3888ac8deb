//! What an enrolled machine keeps: its key, its certificate, and where its coordinator is.
//!
//! Every release must read the files of earlier ones.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use agb_model::{Address, AgentName, KeyId, MemberRole, Timestamp};
use anyhow::{Context, Result, anyhow};
use rcgen::{CertificateParams, KeyPair, PKCS_ED25519};
use serde::{Deserialize, Serialize};
use tonic::Status;
use tonic::transport::{Channel, Identity};

use super::dial::{Patience, dial};
use super::keys::{Fingerprint, write_private};
use super::token::JoinToken;
use crate::v1::enrolment_service_client::EnrolmentServiceClient;
use crate::v1::{self, JoinRequest, RenewRequest};

/// Not `Debug`, because it holds a private key.
#[derive(Clone, Serialize, Deserialize)]
pub struct Membership {
    pub name: AgentName,
    pub role: MemberRole,
    pub addresses: Vec<Address>,
    authority: Fingerprint,
    /// The token that it joined with.
    token: KeyId,
    key: String,
    certificate: String,
    /// By this machine's own clock.
    renewed_at: Timestamp,
    renew_after_ms: u64,
}

pub struct Applicant {
    /// `None` takes whichever role the token is for.
    pub role: Option<MemberRole>,
    pub name: AgentName,
    pub name_is_exact: bool,
}

impl Membership {
    pub fn path(home: &Path, role: MemberRole) -> PathBuf {
        home.join(role.to_string()).join("membership.json")
    }

    pub fn load(home: &Path, role: MemberRole) -> Result<Option<Self>> {
        let path = Self::path(home, role);
        let advice = || format!("could not read {}; delete it, and join again", path.display());
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => serde_json::from_slice(&read.with_context(advice)?).with_context(advice),
        }
    }

    /// Enrols `home`, unless this very token has done so already.
    pub async fn join(home: &Path, token: &JoinToken, applicant: Applicant) -> Result<Self> {
        let roles =
            applicant.role.map_or(vec![MemberRole::Agent, MemberRole::Operator], |it| vec![it]);
        let mut known = roles.into_iter().filter_map(|role| Self::load(home, role).ok()?);
        if let Some(membership) = known.find(|it| it.token == token.id()) {
            return Ok(membership);
        }

        let (pass, key) = (token.key(), KeyPair::generate_for(&PKCS_ED25519)?);
        let certificate = CertificateParams::default().self_signed(&pass)?;
        let identity = Identity::from_pem(certificate.pem(), pass.serialize_pem());
        let channel =
            dial(&token.addresses, &token.authority, identity, Patience::default()).await?;
        let request = JoinRequest {
            public_key: key.public_key_raw().to_vec(),
            name: applicant.name.into(),
            name_is_exact: applicant.name_is_exact,
            role: applicant.role.map_or(v1::Role::Unspecified, Into::into).into(),
        };
        let mut client = EnrolmentServiceClient::new(channel);
        let issued = match client.join(request.clone()).await {
            // The token may be spent although the answer was lost, and only this key can still use it.
            Err(status) if std::error::Error::source(&status).is_some() => {
                client.join(request).await
            }
            answer => answer,
        };
        let issued = issued.map_err(in_words)?.into_inner();
        let membership = Self {
            role: issued.role().try_into()?,
            name: issued.name.try_into()?,
            addresses: token.addresses.clone(),
            authority: token.authority.clone(),
            token: token.id(),
            key: key.serialize_pem(),
            certificate: issued.pem,
            renewed_at: SystemTime::now().into(),
            renew_after_ms: issued.renew_after_ms,
        };
        membership.save(home)?;
        Ok(membership)
    }

    pub async fn connect(&self, patience: Patience) -> Result<Channel> {
        dial(
            &self.addresses,
            &self.authority,
            Identity::from_pem(&self.certificate, &self.key),
            patience,
        )
        .await
    }

    /// Zero if the clock has gone back, since the certificate's age is then unknown.
    pub fn renewal_due_in(&self) -> Duration {
        let now = Timestamp::from(SystemTime::now());
        let due = self.renewed_at + Duration::from_millis(self.renew_after_ms);
        if now < self.renewed_at { Duration::ZERO } else { due.since(now) }
    }

    pub async fn renew(&self, home: &Path, channel: Channel) -> Result<()> {
        let issued = EnrolmentServiceClient::new(channel).renew(RenewRequest {}).await;
        let v1::Certificate { pem, renew_after_ms, .. } = issued.map_err(in_words)?.into_inner();
        let renewed_at = SystemTime::now().into();
        Self { certificate: pem, renewed_at, renew_after_ms, ..self.clone() }.save(home)
    }

    fn save(&self, home: &Path) -> Result<()> {
        let path = Self::path(home, self.role);
        let written = write_private(&path, &serde_json::to_vec_pretty(self)?);
        written.with_context(|| format!("could not write {}", path.display()))
    }
}

fn in_words(status: Status) -> anyhow::Error {
    anyhow!("{}", status.message())
}
