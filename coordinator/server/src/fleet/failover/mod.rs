//! Failover, for a fleet that has more than one coordinator.
//!
//! A coordinator is opened as the primary or as a standby, and to change that it is stopped and
//! opened again. A [`primary`] keeps asking the [`witness`] whether it still is one. A [`standby`]
//! keeps a [`replica`], and bids for the next term when the primary falls silent or is paused.

pub(crate) mod primary;
mod replica;
pub(crate) mod standby;
mod witness;

use agb_model::{Address, AgentName, MemberRole};
use agb_proto::remote::{Membership, PublicKey};
use anyhow::{Context, Result};
use tokio::sync::{Mutex, OnceCell, RwLock};
use tokio_util::sync::CancellationToken;

use crate::fleet::CertificateTerms;
use crate::listener::Listening;
use crate::{ServerContext, listener};

/// A coordinator's role in its fleet. The role is fixed for as long as the coordinator is open.
#[derive(Default)]
pub(crate) struct FailoverState {
    pub(crate) is_standby: bool,
    /// This is cancelled when the coordinator must be opened again, to take up its new role.
    pub(crate) role_ended: CancellationToken,
    /// The local repository in which claims are written and read.
    witness_mirror: OnceCell<agb_git::Mirror>,
    /// Only one exchange with the witness happens at a time.
    witness_lock: Mutex<()>,
    /// Each write to a forge holds this for reading. A handover takes it for writing, to wait for
    /// them.
    forge_writes: RwLock<()>,
}

impl FailoverState {
    pub(crate) fn new(is_standby: bool) -> Self {
        Self { is_standby, ..Self::default() }
    }
}

/// Returns the addresses at which other machines reach this coordinator while it leads.
pub(crate) fn own_addresses(server: &ServerContext) -> Vec<Address> {
    let settings = server.own_settings.borrow();
    let bound = match *server.listening.borrow() {
        Listening::At(bound) => Some(bound),
        _ => settings.listen.filter(|address| address.port() != 0),
    };
    let advertised = settings.advertise.clone().map(|address| vec![address]);
    advertised.or(bound.map(listener::advertised)).unwrap_or_default()
}

fn public_key(key: &rcgen::KeyPair) -> Result<PublicKey> {
    Ok(PublicKey(key.public_key_raw().try_into()?))
}

/// Issues this coordinator a certificate. Every coordinator has the authority, so it can do that
/// even if its certificate has expired while it was away.
async fn certify_self(
    server: &ServerContext,
    key: &rcgen::KeyPair,
    core: &agb_core::Core,
) -> Result<Membership> {
    let own = public_key(key)?;
    let member = core.member(&own.id()).context("this coordinator is no member of its fleet")?;
    let authority = server.authority().await?;
    let issued = authority.certify(member, &own, CertificateTerms::of(core))?;
    Membership::keep_own(&server.home, key, authority.fingerprint(), issued)
}

fn own_name(server: &ServerContext) -> Result<AgentName> {
    let membership = Membership::load(&server.home, MemberRole::Standby)?;
    Ok(membership.context("this standby's membership is gone; join again")?.name)
}
