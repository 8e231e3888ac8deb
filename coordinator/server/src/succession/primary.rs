//! Leading, for as long as the witness agrees.

use std::sync::Arc;
use std::time::Duration;

use agb_core::{LeaderClaim, Witness};
use agb_model::AgentName;
use agb_proto::remote::{Membership, write_private};
use anyhow::{Context, Result, bail, ensure};
use tokio::sync::RwLockReadGuard;
use tokio::time::{Instant, sleep, timeout};
use tonic::Status;

use super::{certify_self, own_addresses, public, witness};
use crate::service::refusal;
use crate::state::{Background, State, now};
use crate::{Fleet, Host};

const LOOK_PAUSE: Duration = Duration::from_secs(1);
/// A longer gap between two looks means that the machine slept.
const MAX_GAP: Duration = Duration::from_secs(3);
/// How long after a standby's patience has run out the witness is still watched closely.
const SUSPICION: Duration = Duration::from_mins(2);
/// How long a handover waits for the forge. The standby is more patient than this.
const MAX_WRITE: Duration = Duration::from_secs(20);
const MAX_FREEZE: Duration = Duration::from_mins(1);

/// Readies a fleet for a standby: this coordinator becomes a member, and the witness shows its term.
pub(crate) async fn prepare_for_standby(fleet: &Fleet) -> Result<()> {
    let known = fleet.driver.change(|state| {
        let core = &state.core;
        (
            core.settings().clone(),
            core.witness().filter(|_| core.standbys().next().is_some()).cloned(),
        )
    });
    let witness = match known.await? {
        (_, Some(witness)) => witness,
        (settings, None) => witness::choose(fleet, &settings).await?,
    };
    take_seat(fleet).await?;
    hold(fleet, &witness).await?;
    Ok(fleet.driver.change(|state| state.core.set_witness(Some(witness))).await?)
}

/// For a coordinator that is starting. If the witness does not answer, it leads but publishes nothing.
pub(crate) async fn resume(fleet: &Fleet) -> Result<()> {
    if fleet.driver.read(|state| state.core.witness().is_some()).await? {
        take_seat(fleet).await?;
        _ = confirm(fleet).await;
    }
    Ok(())
}

async fn take_seat(fleet: &Fleet) -> Result<()> {
    let key = Membership::own_key(&fleet.home)?;
    let (id, host) = (public(&key)?.id(), agb_process::host_name().and_then(|it| it.parse().ok()));
    let seated = fleet.driver.change(|state| {
        let host = state.core.settings().agent.name.clone().or(host);
        state.core.take_seat(
            id,
            host.context("this machine's host name will not do; set `name` under [agent]")?,
        )?;
        anyhow::Ok(())
    });
    seated.await??;
    announce(fleet).await?;
    certify_self(fleet, &key, &fleet.driver.read(State::outline).await??).await.map(drop)
}

async fn announce(fleet: &Fleet) -> Result<(), Status> {
    let addresses = own_addresses(fleet);
    let locate = |state: &mut State| {
        if let Some(name) = state.core.leader().cloned().filter(|_| !addresses.is_empty()) {
            state.core.locate(&name, addresses);
        }
    };
    fleet.driver.change(locate).await
}

/// Fails unless this coordinator leads, and is not handing over. Hold it while writing to a forge.
pub(crate) async fn leave_to_write(fleet: &Fleet) -> Result<RwLockReadGuard<'_, ()>> {
    let leave = fleet.seat.writes.read().await;
    fleet.driver.change(|_| ()).await?;
    confirm(fleet).await.map(|()| leave)
}

/// Fails unless this coordinator leads. Call it before reading a tracker.
pub(crate) async fn confirm(fleet: &Fleet) -> Result<()> {
    let contested = fleet
        .driver
        .read(|it| it.core.witness().filter(|_| it.core.standbys().next().is_some()).cloned());
    let held = match contested.await? {
        Some(witness) => hold(fleet, &witness).await,
        None => Ok(()),
    };
    let problem = held.as_ref().err().map(|it| format!("nothing is scanned or published: {it:#}"));
    fleet.report(Background::Witness, problem).await;
    held
}

async fn hold(fleet: &Fleet, witness: &Witness) -> Result<()> {
    let testimony = witness::ask(fleet, witness).await?;
    let claim = testimony.claim.clone();
    let wanted = fleet.driver.read(move |state| {
        Some(LeaderClaim {
            term: state.core.term_to_hold(claim.as_ref())?,
            holder: state.core.leader()?.clone(),
        })
    });
    let Some(own) = wanted.await? else {
        let LeaderClaim { term, holder } =
            testimony.claim.clone().context("this coordinator has no seat")?;
        let news = format!("{holder} leads in term {term}");
        step_down(fleet, &news).await?;
        bail!("{news}");
    };
    testimony.replace(&own).await?;
    Ok(fleet.driver.tell(move |state| state.core.hold_term(own.term)).await?)
}

async fn step_down(fleet: &Fleet, news: &str) -> Result<()> {
    if !fleet.seat.vacated.is_cancelled() {
        tracing::warn!("{news}, so this coordinator is a standby now");
    }
    write_private(&Membership::standby_mark(&fleet.home), b"")?;
    let (host, news) = (fleet.host, news.to_owned());
    let stop = fleet.driver.force(move |state| match host {
        Host::Daemon => state.refusal = Some(Status::unavailable(news)),
        Host::Command | Host::Nobody => state.core.stop_all_runs(&news),
    });
    stop.await?;
    fleet.seat.vacated.cancel();
    Ok(())
}

/// Asks the witness whenever a standby may have taken over, without waiting for the next scan.
pub(crate) async fn keep_watch(fleet: Arc<Fleet>) {
    let (mut looked_at, mut followed_at, mut is_unsure) = (now(), Instant::now(), true);
    loop {
        sleep(LOOK_PAUSE).await;
        let has_slept = now().since(looked_at) > MAX_GAP;
        let standbys = fleet.driver.read(|state| {
            let followed = state.core.standbys().map(|it| state.is_followed_by(&it.name));
            followed.reduce(|a, b| a && b)
        });
        if let Ok(Some(is_followed)) = standbys.await {
            if is_followed {
                followed_at = Instant::now();
            }
            let patience = fleet.own_settings.borrow().takeover_after();
            let is_suspicious =
                (patience / 2..patience + SUSPICION).contains(&followed_at.elapsed());
            if has_slept || is_unsure || is_suspicious {
                is_unsure = announce(&fleet).await.is_err() | confirm(&fleet).await.is_err();
            }
        }
        looked_at = now();
    }
}

/// Changes nothing more until the standby has won or given up, and returns the store's position.
pub(crate) async fn freeze(fleet: &Arc<Fleet>) -> Result<u64> {
    let freeze = fleet.driver.force(|state| {
        ensure!(state.core.scanner().is_paused, "the scanner is no longer paused");
        state.refusal = Some(Status::unavailable("the lead is being handed over"));
        Ok(())
    });
    freeze.await??;
    let own = fleet.clone();
    fleet.spawn_until_stopped(async move {
        let lose = async {
            while !own.seat.vacated.is_cancelled() {
                sleep(LOOK_PAUSE / 4).await;
                _ = confirm(&own).await;
            }
        };
        _ = timeout(MAX_FREEZE, lose).await;
        own.seat.vacated.cancel();
    });
    // The next primary looks before it writes, and would not see what is still on its way.
    _ = timeout(MAX_WRITE, fleet.seat.writes.write()).await;
    Ok(fleet.driver.read(|state| state.store.position()).await?)
}

/// Revokes a member. A standby may not hear of it, so a new term begins, of which it has no copy.
/// Returns what to warn of.
pub(crate) async fn revoke(fleet: &Fleet, name: AgentName) -> Result<Option<String>, Status> {
    let own = name.clone();
    let revoked = fleet.driver.change(move |State { core, .. }| {
        let is_standby = core.standbys().any(|it| it.name == own);
        let seat = core.witness().cloned().zip(core.leader().cloned()).filter(|_| is_standby);
        core.revoke(&own).map(|()| (seat, core.term().next()))
    });
    let revoked = revoked.await;
    // Its stream ends before the term changes, or it would copy that as well.
    fleet.revocations.send_replace(());
    let (Some((witness, holder)), term) = revoked?.map_err(refusal)? else { return Ok(None) };
    let advance = async {
        let testimony = witness::ask(fleet, &witness).await?;
        ensure!(testimony.claim.iter().all(|it| it.holder == holder), "another coordinator leads");
        testimony.replace(&LeaderClaim { term, holder }).await?;
        anyhow::Ok(fleet.driver.change(move |state| state.core.hold_term(term)).await?)
    };
    let fault = advance.await.err();
    Ok(fault.map(|it| format!("make sure that {name} is stopped, or it may take over: {it:#}")))
}
