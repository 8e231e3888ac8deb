//! Following a primary, and taking over from it.

use std::sync::Arc;
use std::time::Duration;

use agb_core::LeaderClaim;
use agb_proto::remote::Membership;
use anyhow::{Context, Result, bail};
use tokio::time::{Instant, sleep, timeout};

use super::replica::{Replica, Revoked};
use super::{own_addresses, own_name, witness};
use crate::ServerContext;
use crate::driver::Background;
use crate::driver::changes::{LoadOutline, TakeOver};

/// The primary's silence is counted in ticks, so that time in which this machine slept does not
/// count.
const TICK: Duration = Duration::from_millis(100);
const BID_PAUSE: Duration = Duration::from_secs(2);
/// How long to wait for a paused primary that cannot be reached, in case it can hand over cleanly.
const UNREACHABLE_PAUSED_TIMEOUT: Duration = Duration::from_secs(3);
/// This is well within the time for which the primary stays frozen.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(30);
const CHECK_PAUSE: Duration = Duration::from_mins(5);

pub(crate) async fn run(server: Arc<ServerContext>) {
    let replica = Replica::new(&server);
    tokio::select! {
        Revoked(why) = replica.replicate_store() => {
            server.set_problem(Background::Standby, Some(format!("this standby will not take over: {why}"))).await;
        }
        never = replica.replicate_mirrors() => never,
        never = check_readiness(&server, &replica) => never,
        () = wait_to_take_over(&server, &replica) => server.failover.role_ended.cancel(),
    }
}

/// Returns when this coordinator has won a term.
async fn wait_to_take_over(server: &ServerContext, replica: &Replica<'_>) {
    let mut heartbeat = None;
    let mut silence = Duration::ZERO;
    let mut unlinked_for = Duration::ZERO;
    let mut next_bid = Instant::now();
    loop {
        sleep(TICK).await;
        let Some(scanner) = replica.scanner() else { continue };
        let has_new_heartbeat = heartbeat != scanner.heartbeat;
        heartbeat = scanner.heartbeat;
        silence = if has_new_heartbeat { Duration::ZERO } else { silence + TICK };
        unlinked_for = if replica.is_linked() { Duration::ZERO } else { unlinked_for + TICK };
        let is_handover = scanner.is_paused
            && (unlinked_for.is_zero() || unlinked_for >= UNREACHABLE_PAUSED_TIMEOUT);
        let is_due = is_handover || silence >= server.own_settings.borrow().takeover_after();
        if is_due && next_bid <= Instant::now() {
            match take_over(server, replica).await {
                Ok(()) => return,
                Err(error) => {
                    replica
                        .set_takeover_problem(Some(format!("it cannot take over: {error:#}")))
                        .await
                }
            }
            next_bid = Instant::now() + BID_PAUSE;
        }
    }
}

async fn take_over(server: &ServerContext, replica: &Replica<'_>) -> Result<()> {
    let copy = server.driver.change(LoadOutline).await?;
    let holder = own_name(server)?;
    let witness = copy.witness().context("it has no copy of a primary yet")?;
    copy.member_named(&holder).context("it has been revoked")?;
    let reading = witness::read(server, witness).await?;
    let Some(term) = copy.term_to_bid(&holder, reading.claim.as_ref()) else {
        let leader = reading
            .claim
            .iter()
            .map(|claim| format!("{}, which leads in term {}", claim.holder, claim.term));
        bail!("it has yet to get a copy from {}", leader.collect::<String>());
    };
    if copy.scanner().is_paused && replica.is_linked() {
        reading.check_write_access().await?;
        let caught_up = timeout(HANDOVER_TIMEOUT, replica.copy_the_rest()).await;
        if let Err(error) = caught_up.context("it took too long").flatten() {
            // The owner may have resumed the scanner meanwhile, which calls the handover off.
            anyhow::ensure!(server.driver.change(LoadOutline).await?.scanner().is_paused, error);
            tracing::warn!("the primary has not handed over all that it has: {error:#}");
        }
    }
    let claim = LeaderClaim { term, holder };
    reading.replace(&claim).await?;
    replica.stop_copying();

    server.driver.change(TakeOver(claim)).await?;
    std::fs::remove_file(Membership::standby_mark(&server.home))?;
    tracing::warn!("taking over, in term {term}");
    Ok(())
}

/// Regularly checks that this standby could take over, so that a problem is known before it has to.
async fn check_readiness(server: &ServerContext, replica: &Replica<'_>) -> ! {
    loop {
        replica.linked().await;
        let check = async {
            anyhow::ensure!(
                !own_addresses(server).is_empty(),
                "it needs a port in coordinator.listen"
            );
            let copy = server.driver.change(LoadOutline).await?;
            let witness = copy.witness().context("its fleet has no witness")?;
            witness::read(server, witness).await?.check_write_access().await
        };
        let problem = check.await.err().map(|error| format!("it could not take over: {error:#}"));
        let pause = if problem.is_some() { BID_PAUSE * 5 } else { CHECK_PAUSE };
        replica.set_takeover_problem(problem).await;
        _ = timeout(pause, replica.unlinked()).await;
    }
}
