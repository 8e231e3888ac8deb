//! What an enrolled machine keeps: its key, its certificate, and where its coordinator is.
//!
//! Every release must read the files of earlier ones.

use std::collections::BTreeSet;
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
    /// Where it has been told that the fleet's coordinators listen.
    coordinators: Vec<Address>,
    pub is_transient: bool,
    authority: Fingerprint,
    /// The token that it joined with. The fleet's first coordinator had none.
    token: Option<KeyId>,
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
        let roles = applicant.role.map_or(MemberRole::ALL.to_vec(), |it| vec![it]);
        let mut known = roles.into_iter().filter_map(|role| Self::load(home, role).ok()?);
        if let Some(membership) = known.find(|it| it.is_from(token)) {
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
            token: Some(token.id()),
            coordinators: crate::parse_all(&issued.coordinators)?,
            is_transient: issued.transient,
            key: key.serialize_pem(),
            certificate: issued.pem,
            renewed_at: SystemTime::now().into(),
            renew_after_ms: issued.renew_after_ms,
        };
        membership.save(home)?;
        Ok(membership)
    }

    pub fn is_from(&self, token: &JoinToken) -> bool {
        self.token == Some(token.id())
    }

    /// The key of a coordinator's own membership, or a new one.
    pub fn own_key(home: &Path) -> Result<KeyPair> {
        Ok(match Self::load(home, MemberRole::Standby)? {
            Some(known) => KeyPair::from_pem(&known.key)?,
            None => KeyPair::generate_for(&PKCS_ED25519)?,
        })
    }

    /// For a coordinator, which has the authority and so has made its own certificate.
    pub fn keep_own(
        home: &Path,
        key: &KeyPair,
        authority: Fingerprint,
        issued: v1::Certificate,
    ) -> Result<Self> {
        let known = Self::load(home, MemberRole::Standby)?;
        let (addresses, token) = known.map(|it| (it.addresses, it.token)).unwrap_or_default();
        let membership = Self {
            name: issued.name.try_into()?,
            role: MemberRole::Standby,
            addresses,
            coordinators: crate::parse_all(&issued.coordinators)?,
            is_transient: false,
            authority,
            token,
            key: key.serialize_pem(),
            certificate: issued.pem,
            renewed_at: SystemTime::now().into(),
            renew_after_ms: issued.renew_after_ms,
        };
        membership.save(home).map(|()| membership)
    }

    /// A file that is there while the coordinator of `home` follows another.
    pub fn standby_mark(home: &Path) -> PathBuf {
        Self::path(home, MemberRole::Standby).with_file_name("following")
    }

    /// Only the coordinator that leads listens, so whichever answers is the one.
    pub async fn connect(&self, patience: Patience) -> Result<Channel> {
        self.connect_to(&self.all_addresses(), patience).await
    }

    pub async fn connect_to(&self, addresses: &[Address], patience: Patience) -> Result<Channel> {
        let identity = Identity::from_pem(&self.certificate, &self.key);
        dial(addresses, &self.authority, identity, patience).await
    }

    pub fn all_addresses(&self) -> Vec<Address> {
        let all: BTreeSet<_> = self.addresses.iter().chain(&self.coordinators).collect();
        all.into_iter().cloned().collect()
    }

    pub fn learn(self, home: &Path, coordinators: Vec<Address>) -> Result<()> {
        if coordinators == self.coordinators {
            Ok(())
        } else {
            Self { coordinators, ..self }.save(home)
        }
    }

    /// Zero if the clock has gone back, since the certificate's age is then unknown.
    pub fn renewal_due_in(&self) -> Duration {
        let now = Timestamp::from(SystemTime::now());
        let due = self.renewed_at + Duration::from_millis(self.renew_after_ms);
        if now < self.renewed_at { Duration::ZERO } else { due.since(now) }
    }

    pub async fn renew(&self, home: &Path, channel: Channel) -> Result<()> {
        let issued = EnrolmentServiceClient::new(channel).renew(RenewRequest {}).await;
        let v1::Certificate { pem, renew_after_ms, coordinators, .. } =
            issued.map_err(in_words)?.into_inner();
        let (renewed_at, coordinators) =
            (SystemTime::now().into(), crate::parse_all(&coordinators)?);
        Self { certificate: pem, coordinators, renewed_at, renew_after_ms, ..self.clone() }
            .save(home)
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
