//! Following a primary, and taking over from it.

use std::sync::Arc;
use std::time::Duration;

use agb_core::{Core, LeaderClaim, Output};
use agb_proto::remote::Membership;
use anyhow::{Context, Result, bail};
use tokio::time::{Instant, sleep, timeout};

use super::replica::{Replica, Revoked};
use super::{own_addresses, own_name, witness};
use crate::ServerContext;
use crate::driver::{Background, State};

/// Silence is counted in these, so time in which this machine slept is not held against the primary.
const TICK: Duration = Duration::from_millis(100);
const BID_PAUSE: Duration = Duration::from_secs(2);
/// How long a paused primary that cannot be reached is waited for, to hand over cleanly.
const PAUSED_PATIENCE: Duration = Duration::from_secs(3);
/// Well within the time that the primary stays frozen.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(30);
const CHECK_PAUSE: Duration = Duration::from_mins(5);

pub(crate) async fn stand_by(server: Arc<ServerContext>) {
    let replica = Replica::new(&server);
    tokio::select! {
        Revoked(why) = replica.keep_copy() => {
            server.set_problem(Background::Standby, Some(format!("this standby will not take over: {why}"))).await;
        }
        never = replica.keep_work() => never,
        never = keep_checking(&server, &replica) => never,
        () = await_turn(&server, &replica) => server.failover.role_ended.cancel(),
    }
}

/// Returns when this coordinator has won a term.
async fn await_turn(server: &ServerContext, replica: &Replica<'_>) {
    let (mut heartbeat, mut silence, mut apart) = (None, Duration::ZERO, Duration::ZERO);
    let mut next_bid = Instant::now();
    loop {
        sleep(TICK).await;
        let Some(scanner) = replica.scanner() else { continue };
        let has_beaten = std::mem::replace(&mut heartbeat, scanner.heartbeat) != scanner.heartbeat;
        silence = if has_beaten { Duration::ZERO } else { silence + TICK };
        apart = if replica.is_linked() { Duration::ZERO } else { apart + TICK };
        let is_asked = scanner.is_paused && (apart.is_zero() || apart >= PAUSED_PATIENCE);
        let is_due = is_asked || silence >= server.own_settings.borrow().takeover_after();
        if is_due && next_bid <= Instant::now() {
            match take_over(server, replica).await {
                Ok(()) => return,
                Err(error) => {
                    replica.complain(Some(format!("it cannot take over: {error:#}"))).await
                }
            }
            next_bid = Instant::now() + BID_PAUSE;
        }
    }
}

async fn take_over(server: &ServerContext, replica: &Replica<'_>) -> Result<()> {
    let (copy, holder) = (outline(server).await?, own_name(server)?);
    let witness = copy.witness().context("it has no copy of a primary yet")?;
    copy.member_named(&holder).context("it has been revoked")?;
    let reading = witness::ask(server, witness).await?;
    let Some(term) = copy.term_to_bid(&holder, reading.claim.as_ref()) else {
        let leader = reading
            .claim
            .iter()
            .map(|it| format!("{}, which leads in term {}", it.holder, it.term));
        bail!("it has yet to get a copy from {}", leader.collect::<String>());
    };
    if copy.scanner().is_paused && replica.is_linked() {
        reading.try_replacing().await?;
        let caught_up = timeout(HANDOVER_PATIENCE, replica.copy_the_rest()).await;
        if let Err(error) = caught_up.context("it took too long").flatten() {
            // The owner may have thought better of it.
            anyhow::ensure!(outline(server).await?.scanner().is_paused, error);
            tracing::warn!("the primary has not handed over all that it has: {error:#}");
        }
    }
    let claim = LeaderClaim { term, holder };
    reading.replace(&claim).await?;
    replica.close();

    let begin = server.driver.force(|state| {
        state.catch_up()?;
        let Output { changes, events, history, .. } = state.core.clone().take_over(claim);
        state.is_behind = true;
        state.store.commit(&changes, &events, &history)
    });
    begin.await??;
    std::fs::remove_file(Membership::standby_mark(&server.home))?;
    tracing::warn!("taking over, in term {term}");
    Ok(())
}

/// What would keep it from taking over should be known before it has to.
async fn keep_checking(server: &ServerContext, replica: &Replica<'_>) -> ! {
    loop {
        replica.linked().await;
        let check = async {
            anyhow::ensure!(
                !own_addresses(server).is_empty(),
                "it needs a port in coordinator.listen"
            );
            let copy = outline(server).await?;
            let witness = copy.witness().context("its fleet has no witness")?;
            witness::ask(server, witness).await?.try_replacing().await
        };
        let problem = check.await.err().map(|error| format!("it could not take over: {error:#}"));
        let pause = if problem.is_some() { BID_PAUSE * 5 } else { CHECK_PAUSE };
        replica.complain(problem).await;
        _ = timeout(pause, replica.unlinked()).await;
    }
}

pub(super) async fn outline(server: &ServerContext) -> Result<Core> {
    server.driver.force(|state| State::outline(state)).await?
}
