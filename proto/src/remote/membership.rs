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
use backon::{ConstantBuilder, Retryable};
use rcgen::{CertificateParams, KeyPair, PKCS_ED25519};
use serde::{Deserialize, Serialize};
use tonic::Status;
use tonic::transport::{Channel, Identity};

use super::dial::{IdleTimeout, dial};
use super::keys::{Fingerprint, write_private};
use super::token::JoinToken;
use crate::v1::enrolment_service_client::EnrolmentServiceClient;
use crate::v1::{self, JoinRequest, RenewRequest};

/// A machine's credentials in a fleet. It is not `Debug`, because it holds a private key.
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
    /// When the certificate was issued, by this machine's own clock.
    renewed_at: Timestamp,
    renew_after_ms: u64,
}

pub struct Applicant {
    /// `None` accepts whichever role the token is for.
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
        let context = || format!("could not read {}; delete it, and join again", path.display());
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => serde_json::from_slice(&read.with_context(context)?).with_context(context),
        }
    }

    /// Enrols `home`, unless this very token has done so already.
    pub async fn join(home: &Path, token: &JoinToken, applicant: Applicant) -> Result<Self> {
        let roles = applicant.role.map_or(MemberRole::ALL.to_vec(), |role| vec![role]);
        let mut known = roles.into_iter().filter_map(|role| Self::load(home, role).ok()?);
        if let Some(membership) = known.find(|membership| membership.is_from(token)) {
            return Ok(membership);
        }

        let token_key = token.key();
        let key = KeyPair::generate_for(&PKCS_ED25519)?;
        let certificate = CertificateParams::default().self_signed(&token_key)?;
        let identity = Identity::from_pem(certificate.pem(), token_key.serialize_pem());
        let channel =
            dial(&token.addresses, &token.authority, identity, IdleTimeout::default()).await?;
        let request = JoinRequest {
            public_key: key.public_key_raw().to_vec(),
            name: applicant.name.into(),
            name_is_exact: applicant.name_is_exact,
            role: applicant.role.map_or(v1::Role::Unspecified, Into::into).into(),
        };
        let client = EnrolmentServiceClient::new(channel);
        let send = || async { client.clone().join(request.clone()).await };
        // If the answer was lost, the token may be spent, and only this key can still use it.
        let was_cut_off = |status: &Status| std::error::Error::source(status).is_some();
        let once_more = ConstantBuilder::new().with_delay(Duration::ZERO).with_max_times(1);
        let issued = send.retry(once_more).when(was_cut_off).await;
        let issued = issued.map_err(without_grpc_details)?.into_inner();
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

    /// Returns the key of a coordinator's own membership, or a new one.
    pub fn own_key(home: &Path) -> Result<KeyPair> {
        Ok(match Self::load(home, MemberRole::Standby)? {
            Some(known) => KeyPair::from_pem(&known.key)?,
            None => KeyPair::generate_for(&PKCS_ED25519)?,
        })
    }

    /// Saves the membership of a coordinator, which issues its own certificate.
    pub fn keep_own(
        home: &Path,
        key: &KeyPair,
        authority: Fingerprint,
        issued: v1::Certificate,
    ) -> Result<Self> {
        let known = Self::load(home, MemberRole::Standby)?;
        let (addresses, token) =
            known.map(|known| (known.addresses, known.token)).unwrap_or_default();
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

    /// Returns the path of a file that exists while the coordinator of `home` follows another.
    pub fn standby_mark(home: &Path) -> PathBuf {
        Self::path(home, MemberRole::Standby).with_file_name("following")
    }

    /// Connects to whichever coordinator answers. Only the one that leads is listening.
    pub async fn connect(&self, idle_timeout: IdleTimeout) -> Result<Channel> {
        self.connect_to(&self.all_addresses(), idle_timeout).await
    }

    pub async fn connect_to(
        &self,
        addresses: &[Address],
        idle_timeout: IdleTimeout,
    ) -> Result<Channel> {
        let identity = Identity::from_pem(&self.certificate, &self.key);
        dial(addresses, &self.authority, identity, idle_timeout).await
    }

    pub fn all_addresses(&self) -> Vec<Address> {
        let all: BTreeSet<_> = self.addresses.iter().chain(&self.coordinators).collect();
        all.into_iter().cloned().collect()
    }

    /// Saves the addresses of the fleet's coordinators, if they have changed.
    pub fn learn(self, home: &Path, coordinators: Vec<Address>) -> Result<()> {
        if coordinators == self.coordinators {
            Ok(())
        } else {
            Self { coordinators, ..self }.save(home)
        }
    }

    /// Returns the time until the certificate should be renewed.
    ///
    /// It is zero if the clock has gone back, since the certificate's age is then unknown.
    pub fn renewal_due_in(&self) -> Duration {
        let now = Timestamp::from(SystemTime::now());
        let due = self.renewed_at + Duration::from_millis(self.renew_after_ms);
        if now < self.renewed_at { Duration::ZERO } else { due.since(now) }
    }

    pub async fn renew(&self, home: &Path, channel: Channel) -> Result<()> {
        let issued = EnrolmentServiceClient::new(channel).renew(RenewRequest {}).await;
        let v1::Certificate { pem, renew_after_ms, coordinators, .. } =
            issued.map_err(without_grpc_details)?.into_inner();
        let renewed_at = SystemTime::now().into();
        let coordinators = crate::parse_all(&coordinators)?;
        Self { certificate: pem, coordinators, renewed_at, renew_after_ms, ..self.clone() }
            .save(home)
    }

    fn save(&self, home: &Path) -> Result<()> {
        let path = Self::path(home, self.role);
        let written = write_private(&path, &serde_json::to_vec_pretty(self)?);
        written.with_context(|| format!("could not write {}", path.display()))
    }
}

fn without_grpc_details(status: Status) -> anyhow::Error {
    anyhow!("{}", status.message())
}
