//! A fleet with more than one coordinator.
//!
//! A coordinator is opened as the primary or as a standby, and to change that it is stopped and
//! opened again. A [`primary`] keeps asking the [`witness`] whether it still is one. A [`standby`]
//! keeps a [`copy`], and bids for the next term when the primary falls silent or is paused.

mod copy;
pub(crate) mod primary;
pub(crate) mod standby;
mod witness;

use agb_model::{Address, AgentName, MemberRole};
use agb_proto::remote::{Membership, PublicKey};
use anyhow::{Context, Result};
use tokio::sync::{Mutex, OnceCell, RwLock};
use tokio_util::sync::CancellationToken;

use crate::door::{self, Listening};
use crate::{Fleet, service};

/// A coordinator's place in its fleet, for as long as it is open.
#[derive(Default)]
pub(crate) struct Seat {
    pub(crate) is_standby: bool,
    /// Given when it should be opened again.
    pub(crate) vacated: CancellationToken,
    /// Where claims are made and read. One exchange with the witness happens at a time.
    notes: OnceCell<agb_git::Mirror>,
    turn: Mutex<()>,
    /// Shared by the writes to a forge that are under way. A handover waits for them.
    writes: RwLock<()>,
}

impl Seat {
    pub(crate) fn new(is_standby: bool) -> Self {
        Self { is_standby, ..Self::default() }
    }
}

/// Where other machines reach this coordinator while it leads.
pub(crate) fn own_addresses(fleet: &Fleet) -> Vec<Address> {
    let settings = fleet.own_settings.borrow();
    let bound = match *fleet.listening.borrow() {
        Listening::At(bound) => Some(bound),
        _ => settings.listen.filter(|it| it.port() != 0),
    };
    let advertised = settings.advertise.clone().map(|it| vec![it]);
    advertised.or(bound.map(door::advertised)).unwrap_or_default()
}

fn public(key: &rcgen::KeyPair) -> Result<PublicKey> {
    Ok(PublicKey(key.public_key_raw().try_into()?))
}

/// Every coordinator has the authority, so its own certificate cannot run out while it is away.
async fn certify_self(
    fleet: &Fleet,
    key: &rcgen::KeyPair,
    core: &agb_core::Core,
) -> Result<Membership> {
    let own = public(key)?;
    let member = core.member(&own.id()).context("this coordinator is no member of its fleet")?;
    let authority = fleet.authority().await?;
    let issued = service::certificate(&authority, core, member, &own)?;
    Membership::keep_own(&fleet.home, key, authority.fingerprint(), issued)
}

fn own_name(fleet: &Fleet) -> Result<AgentName> {
    let membership = Membership::load(&fleet.home, MemberRole::Standby)?;
    Ok(membership.context("this standby's membership is gone; join again")?.name)
}
