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
use crate::api::refusal;
use crate::clock::now;
use crate::driver::{Background, State};
use crate::{Host, ServerContext};

const LOOK_PAUSE: Duration = Duration::from_secs(1);
/// A longer gap between two looks means that the machine slept.
const MAX_GAP: Duration = Duration::from_secs(3);
/// How long after a standby's patience has run out the witness is still watched closely.
const SUSPICION: Duration = Duration::from_mins(2);
/// How long a handover waits for the forge. The standby is more patient than this.
const MAX_WRITE: Duration = Duration::from_secs(20);
const MAX_FREEZE: Duration = Duration::from_mins(1);

/// Readies a fleet for a standby: this coordinator becomes a member, and the witness shows its term.
pub(crate) async fn prepare_for_standby(server: &ServerContext) -> Result<()> {
    let known = server.driver.change(|state| {
        let core = &state.core;
        (
            core.settings().clone(),
            core.witness().filter(|_| core.standbys().next().is_some()).cloned(),
        )
    });
    let witness = match known.await? {
        (_, Some(witness)) => witness,
        (settings, None) => witness::choose(server, &settings).await?,
    };
    take_seat(server).await?;
    hold(server, &witness).await?;
    Ok(server.driver.change(|state| state.core.set_witness(Some(witness))).await?)
}

/// For a coordinator that is starting. If the witness does not answer, it leads but publishes nothing.
pub(crate) async fn resume(server: &ServerContext) -> Result<()> {
    if server.driver.read(|state| state.core.witness().is_some()).await? {
        take_seat(server).await?;
        _ = confirm(server).await;
    }
    Ok(())
}

async fn take_seat(server: &ServerContext) -> Result<()> {
    let key = Membership::own_key(&server.home)?;
    let (id, host) = (public(&key)?.id(), agb_process::host_name().and_then(|it| it.parse().ok()));
    let seated = server.driver.change(|state| {
        let host = state.core.settings().agent.name.clone().or(host);
        state.core.take_seat(
            id,
            host.context("this machine's host name will not do; set `name` under [agent]")?,
        )?;
        anyhow::Ok(())
    });
    seated.await??;
    announce(server).await?;
    certify_self(server, &key, &server.driver.read(State::outline).await??).await.map(drop)
}

async fn announce(server: &ServerContext) -> Result<(), Status> {
    let addresses = own_addresses(server);
    let locate = |state: &mut State| {
        if let Some(name) = state.core.leader().cloned().filter(|_| !addresses.is_empty()) {
            state.core.locate(&name, addresses);
        }
    };
    server.driver.change(locate).await
}

/// Fails unless this coordinator leads, and is not handing over. Hold it while writing to a forge.
pub(crate) async fn write_permit(server: &ServerContext) -> Result<RwLockReadGuard<'_, ()>> {
    let permit = server.failover.writes.read().await;
    server.driver.change(|_| ()).await?;
    confirm(server).await.map(|()| permit)
}

/// Fails unless this coordinator leads. Call it before reading a tracker.
pub(crate) async fn confirm(server: &ServerContext) -> Result<()> {
    let contested = server
        .driver
        .read(|it| it.core.witness().filter(|_| it.core.standbys().next().is_some()).cloned());
    let held = match contested.await? {
        Some(witness) => hold(server, &witness).await,
        None => Ok(()),
    };
    let problem = held.as_ref().err().map(|it| format!("nothing is scanned or published: {it:#}"));
    server.set_problem(Background::Witness, problem).await;
    held
}

async fn hold(server: &ServerContext, witness: &Witness) -> Result<()> {
    let reading = witness::ask(server, witness).await?;
    let claim = reading.claim.clone();
    let wanted = server.driver.read(move |state| {
        Some(LeaderClaim {
            term: state.core.term_to_hold(claim.as_ref())?,
            holder: state.core.leader()?.clone(),
        })
    });
    let Some(own) = wanted.await? else {
        let LeaderClaim { term, holder } =
            reading.claim.clone().context("this coordinator has no seat")?;
        let news = format!("{holder} leads in term {term}");
        step_down(server, &news).await?;
        bail!("{news}");
    };
    reading.replace(&own).await?;
    Ok(server.driver.tell(move |state| state.core.hold_term(own.term)).await?)
}

async fn step_down(server: &ServerContext, news: &str) -> Result<()> {
    if !server.failover.role_ended.is_cancelled() {
        tracing::warn!("{news}, so this coordinator is a standby now");
    }
    write_private(&Membership::standby_mark(&server.home), b"")?;
    let (host, news) = (server.host, news.to_owned());
    let stop = server.driver.force(move |state| match host {
        Host::Daemon => state.refusal = Some(Status::unavailable(news)),
        Host::Command | Host::Nobody => state.core.stop_all_runs(&news),
    });
    stop.await?;
    server.failover.role_ended.cancel();
    Ok(())
}

/// Asks the witness whenever a standby may have taken over, without waiting for the next scan.
pub(crate) async fn keep_watch(server: Arc<ServerContext>) {
    let (mut looked_at, mut followed_at, mut is_unsure) = (now(), Instant::now(), true);
    loop {
        sleep(LOOK_PAUSE).await;
        let has_slept = now().since(looked_at) > MAX_GAP;
        let standbys = server.driver.read(|state| {
            let followed = state.core.standbys().map(|it| state.is_followed_by(&it.name));
            followed.reduce(|a, b| a && b)
        });
        if let Ok(Some(is_followed)) = standbys.await {
            if is_followed {
                followed_at = Instant::now();
            }
            let patience = server.own_settings.borrow().takeover_after();
            let is_suspicious =
                (patience / 2..patience + SUSPICION).contains(&followed_at.elapsed());
            if has_slept || is_unsure || is_suspicious {
                is_unsure = announce(&server).await.is_err() | confirm(&server).await.is_err();
            }
        }
        looked_at = now();
    }
}

/// Changes nothing more until the standby has won or given up, and returns the store's position.
pub(crate) async fn freeze(server: &Arc<ServerContext>) -> Result<u64> {
    let freeze = server.driver.force(|state| {
        ensure!(state.core.scanner().is_paused, "the scanner is no longer paused");
        state.refusal = Some(Status::unavailable("the lead is being handed over"));
        Ok(())
    });
    freeze.await??;
    let own = server.clone();
    server.spawn_until_stopped(async move {
        let lose = async {
            while !own.failover.role_ended.is_cancelled() {
                sleep(LOOK_PAUSE / 4).await;
                _ = confirm(&own).await;
            }
        };
        _ = timeout(MAX_FREEZE, lose).await;
        own.failover.role_ended.cancel();
    });
    // The next primary looks before it writes, and would not see what is still on its way.
    _ = timeout(MAX_WRITE, server.failover.writes.write()).await;
    Ok(server.driver.read(|state| state.store.position()).await?)
}

/// Revokes a member. A standby may not hear of it, so a new term begins, of which it has no copy.
/// Returns what to warn of.
pub(crate) async fn revoke(
    server: &ServerContext,
    name: AgentName,
) -> Result<Option<String>, Status> {
    let own = name.clone();
    let revoked = server.driver.change(move |State { core, .. }| {
        let is_standby = core.standbys().any(|it| it.name == own);
        let seat = core.witness().cloned().zip(core.leader().cloned()).filter(|_| is_standby);
        core.revoke(&own).map(|()| (seat, core.term().next()))
    });
    let revoked = revoked.await;
    // Its stream ends before the term changes, or it would copy that as well.
    server.revocations.send_replace(());
    let (Some((witness, holder)), term) = revoked?.map_err(refusal)? else { return Ok(None) };
    let advance = async {
        let reading = witness::ask(server, &witness).await?;
        ensure!(reading.claim.iter().all(|it| it.holder == holder), "another coordinator leads");
        reading.replace(&LeaderClaim { term, holder }).await?;
        anyhow::Ok(server.driver.change(move |state| state.core.hold_term(term)).await?)
    };
    let fault = advance.await.err();
    Ok(fault.map(|it| format!("make sure that {name} is stopped, or it may take over: {it:#}")))
}
