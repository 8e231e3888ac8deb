//! A fleet with more than one coordinator.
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

use crate::listener::Listening;
use crate::{ServerContext, api, listener};

/// A coordinator's place in its fleet, for as long as it is open.
#[derive(Default)]
pub(crate) struct FailoverState {
    pub(crate) is_standby: bool,
    /// Given when it should be opened again.
    pub(crate) role_ended: CancellationToken,
    /// Where claims are made and read. One exchange with the witness happens at a time.
    notes: OnceCell<agb_git::Mirror>,
    turn: Mutex<()>,
    /// Shared by the writes to a forge that are under way. A handover waits for them.
    writes: RwLock<()>,
}

impl FailoverState {
    pub(crate) fn new(is_standby: bool) -> Self {
        Self { is_standby, ..Self::default() }
    }
}

/// Where other machines reach this coordinator while it leads.
pub(crate) fn own_addresses(server: &ServerContext) -> Vec<Address> {
    let settings = server.own_settings.borrow();
    let bound = match *server.listening.borrow() {
        Listening::At(bound) => Some(bound),
        _ => settings.listen.filter(|it| it.port() != 0),
    };
    let advertised = settings.advertise.clone().map(|it| vec![it]);
    advertised.or(bound.map(listener::advertised)).unwrap_or_default()
}

fn public(key: &rcgen::KeyPair) -> Result<PublicKey> {
    Ok(PublicKey(key.public_key_raw().try_into()?))
}

/// Every coordinator has the authority, so its own certificate cannot run out while it is away.
async fn certify_self(
    server: &ServerContext,
    key: &rcgen::KeyPair,
    core: &agb_core::Core,
) -> Result<Membership> {
    let own = public(key)?;
    let member = core.member(&own.id()).context("this coordinator is no member of its fleet")?;
    let authority = server.authority().await?;
    let issued = api::certificate(&authority, core, member, &own)?;
    Membership::keep_own(&server.home, key, authority.fingerprint(), issued)
}

fn own_name(server: &ServerContext) -> Result<AgentName> {
    let membership = Membership::load(&server.home, MemberRole::Standby)?;
    Ok(membership.context("this standby's membership is gone; join again")?.name)
}
