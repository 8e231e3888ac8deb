//! Leading, for as long as the witness agrees.

use std::sync::Arc;
use std::time::Duration;

use agb_core::{Input, LeaderClaim, Witness};
use agb_model::AgentName;
use agb_proto::remote::{Membership, write_private};
use anyhow::{Context, Result, bail, ensure};
use tokio::sync::RwLockReadGuard;
use tokio::time::{Instant, sleep, timeout};

use super::{certify_self, own_addresses, public_key, witness};
use crate::clock::now;
use crate::driver::Background;
use crate::driver::changes::{
    EnsureWritable, Freeze, LoadOutline, Revoke, SetLeaderAddresses, StepDown,
};
use crate::{ServerContext, fleet};

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// A longer gap than this between two rounds of watching means that the machine has slept.
const MAX_GAP: Duration = Duration::from_secs(3);
/// How long the witness is still watched closely after a silent standby could have taken over.
const CLOSE_WATCH_PERIOD: Duration = Duration::from_mins(2);
/// How long a handover waits for writes to a forge. The standby waits for longer than this.
const MAX_WRITE: Duration = Duration::from_secs(20);
const MAX_FREEZE: Duration = Duration::from_mins(1);

/// Readies a fleet for a standby: this coordinator becomes a member, and the witness shows its term.
pub(crate) async fn prepare_for_standby(server: &ServerContext) -> Result<()> {
    server.driver.change(EnsureWritable).await?;
    let witness = match server.queries.witness_in_use().await? {
        Some(witness) => witness,
        None => witness::choose(server, &server.queries.settings().await?).await?,
    };
    become_leader(server).await?;
    claim_term(server, &witness).await?;
    server.driver.change(Input::SetWitness(Some(witness))).await?;
    Ok(())
}

/// Takes up the lead again when a coordinator starts. If the witness does not answer, the
/// coordinator leads but publishes nothing.
pub(crate) async fn resume(server: &ServerContext) -> Result<()> {
    if server.queries.has_witness().await? {
        become_leader(server).await?;
        _ = confirm(server).await;
    }
    Ok(())
}

/// Records this coordinator as a member and as the leader, and issues it a certificate.
async fn become_leader(server: &ServerContext) -> Result<()> {
    let key = Membership::own_key(&server.home)?;
    let host = fleet::local_name(server).await?;
    let host = host.context("this machine's host name will not do; set `name` under [agent]")?;
    server.driver.change(Input::BecomeLeader { key: public_key(&key)?.id(), host }).await?;
    record_addresses(server).await?;
    let outline = server.driver.change(LoadOutline).await?;
    certify_self(server, &key, &outline).await?;
    Ok(())
}

async fn record_addresses(server: &ServerContext) -> Result<()> {
    server.driver.change(SetLeaderAddresses(own_addresses(server))).await
}

/// Returns a guard to keep while writing to a forge. It fails unless this coordinator leads and is
/// not handing over.
pub(crate) async fn write_permit(server: &ServerContext) -> Result<RwLockReadGuard<'_, ()>> {
    let permit = server.failover.forge_writes.read().await;
    server.driver.change(EnsureWritable).await?;
    confirm(server).await?;
    Ok(permit)
}

/// Fails unless this coordinator leads. Call it before reading a tracker.
pub(crate) async fn confirm(server: &ServerContext) -> Result<()> {
    let outcome = match server.queries.witness_in_use().await? {
        Some(witness) => claim_term(server, &witness).await,
        None => Ok(()),
    };
    let problem =
        outcome.as_ref().err().map(|error| format!("nothing is scanned or published: {error:#}"));
    server.set_problem(Background::Witness, problem).await;
    outcome
}

/// Makes the witness show this coordinator's term, or steps down if another coordinator leads.
async fn claim_term(server: &ServerContext, witness: &Witness) -> Result<()> {
    let reading = witness::read(server, witness).await?;
    let Some(own) = server.queries.own_claim(reading.claim.clone()).await? else {
        let LeaderClaim { term, holder } =
            reading.claim.clone().context("this coordinator has no seat")?;
        let reason = format!("{holder} leads in term {term}");
        step_down(server, &reason).await?;
        bail!("{reason}");
    };
    reading.replace(&own).await?;
    Ok(server.driver.enqueue(Input::ConfirmTerm(own.term)).await?)
}

async fn step_down(server: &ServerContext, reason: &str) -> Result<()> {
    if !server.failover.role_ended.is_cancelled() {
        tracing::warn!("{reason}, so this coordinator is a standby now");
    }
    write_private(&Membership::standby_mark(&server.home), b"")?;
    server.driver.change(StepDown { host: server.host, reason: reason.to_owned() }).await?;
    server.failover.role_ended.cancel();
    Ok(())
}

/// Reads the witness whenever a standby may have taken over, without waiting for the next scan.
pub(crate) async fn watch_witness(server: Arc<ServerContext>) {
    let mut last_round = now();
    let mut last_followed = Instant::now();
    let mut is_confirmed = false;
    loop {
        sleep(WATCH_INTERVAL).await;
        let has_slept = now().since(last_round) > MAX_GAP;
        if let Ok(Some(are_following)) = server.queries.are_standbys_following().await {
            if are_following {
                last_followed = Instant::now();
            }
            let takeover_after = server.own_settings.borrow().takeover_after();
            let takeover_window = takeover_after / 2..takeover_after + CLOSE_WATCH_PERIOD;
            if has_slept || !is_confirmed || takeover_window.contains(&last_followed.elapsed()) {
                let recorded = record_addresses(&server).await;
                let confirmed = confirm(&server).await;
                is_confirmed = recorded.is_ok() && confirmed.is_ok();
            }
        }
        last_round = now();
    }
}

/// Changes nothing more until the standby has won or given up, and returns the store's position.
pub(crate) async fn freeze(server: &Arc<ServerContext>) -> Result<u64> {
    server.driver.change(Freeze).await?;
    server.spawn_until_stopped(end_role_after_handover(server.clone()));
    // The next primary reads before it writes, and would not see a write that is still on its way.
    _ = timeout(MAX_WRITE, server.failover.forge_writes.write()).await;
    Ok(server.queries.store_position().await?)
}

/// Has a frozen coordinator opened again: as a standby if the witness shows that it has lost the
/// lead, or as the primary if that does not happen in time.
async fn end_role_after_handover(server: Arc<ServerContext>) {
    let lose_lead = async {
        while !server.failover.role_ended.is_cancelled() {
            sleep(WATCH_INTERVAL / 4).await;
            _ = confirm(&server).await;
        }
    };
    _ = timeout(MAX_FREEZE, lose_lead).await;
    server.failover.role_ended.cancel();
}

/// Revokes a member, and returns a warning for the operator if there is one.
///
/// A standby may not hear that it has been revoked. So a new term begins, of which it has no copy.
pub(crate) async fn revoke(server: &ServerContext, name: AgentName) -> Result<Option<String>> {
    let revoked = server.driver.change(Revoke(name.clone())).await;
    // The standby's stream must end before the term changes, or it would copy the new term too.
    server.revocations.send_replace(());
    let Some((witness, claim)) = revoked? else { return Ok(None) };
    let failure = begin_term(server, &witness, claim).await.err();
    Ok(failure
        .map(|error| format!("make sure that {name} is stopped, or it may take over: {error:#}")))
}

async fn begin_term(server: &ServerContext, witness: &Witness, claim: LeaderClaim) -> Result<()> {
    let reading = witness::read(server, witness).await?;
    let is_own = reading.claim.as_ref().is_none_or(|current| current.holder == claim.holder);
    ensure!(is_own, "another coordinator leads");
    reading.replace(&claim).await?;
    server.driver.change(Input::ConfirmTerm(claim.term)).await?;
    Ok(())
}
