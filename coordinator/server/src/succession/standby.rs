//! Following a primary, and taking over from it.

use std::sync::Arc;
use std::time::Duration;

use agb_core::{Core, LeaderClaim, Output};
use agb_proto::remote::Membership;
use anyhow::{Context, Result, bail};
use tokio::time::{Instant, sleep, timeout};

use super::copy::{Copier, Revoked};
use super::{own_addresses, own_name, witness};
use crate::Fleet;
use crate::state::{Background, State};

/// Silence is counted in these, so time in which this machine slept is not held against the primary.
const TICK: Duration = Duration::from_millis(100);
const BID_PAUSE: Duration = Duration::from_secs(2);
/// How long a paused primary that cannot be reached is waited for, to hand over cleanly.
const PAUSED_PATIENCE: Duration = Duration::from_secs(3);
/// Well within the time that the primary stays frozen.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(30);
const CHECK_PAUSE: Duration = Duration::from_mins(5);

pub(crate) async fn stand_by(fleet: Arc<Fleet>) {
    let copier = Copier::new(&fleet);
    tokio::select! {
        Revoked(why) = copier.keep_copy() => {
            fleet.report(Background::Standby, Some(format!("this standby will not take over: {why}"))).await;
        }
        never = copier.keep_work() => never,
        never = keep_checking(&fleet, &copier) => never,
        () = await_turn(&fleet, &copier) => fleet.seat.vacated.cancel(),
    }
}

/// Returns when this coordinator has won a term.
async fn await_turn(fleet: &Fleet, copier: &Copier<'_>) {
    let (mut heartbeat, mut silence, mut apart) = (None, Duration::ZERO, Duration::ZERO);
    let mut next_bid = Instant::now();
    loop {
        sleep(TICK).await;
        let Some(scanner) = copier.scanner() else { continue };
        let has_beaten = std::mem::replace(&mut heartbeat, scanner.heartbeat) != scanner.heartbeat;
        silence = if has_beaten { Duration::ZERO } else { silence + TICK };
        apart = if copier.is_linked() { Duration::ZERO } else { apart + TICK };
        let is_asked = scanner.is_paused && (apart.is_zero() || apart >= PAUSED_PATIENCE);
        let is_due = is_asked || silence >= fleet.own_settings.borrow().takeover_after();
        if is_due && next_bid <= Instant::now() {
            match take_over(fleet, copier).await {
                Ok(()) => return,
                Err(error) => {
                    copier.complain(Some(format!("it cannot take over: {error:#}"))).await
                }
            }
            next_bid = Instant::now() + BID_PAUSE;
        }
    }
}

async fn take_over(fleet: &Fleet, copier: &Copier<'_>) -> Result<()> {
    let (copy, holder) = (outline(fleet).await?, own_name(fleet)?);
    let witness = copy.witness().context("it has no copy of a primary yet")?;
    copy.member_named(&holder).context("it has been revoked")?;
    let testimony = witness::ask(fleet, witness).await?;
    let Some(term) = copy.term_to_bid(&holder, testimony.claim.as_ref()) else {
        let leader = testimony
            .claim
            .iter()
            .map(|it| format!("{}, which leads in term {}", it.holder, it.term));
        bail!("it has yet to get a copy from {}", leader.collect::<String>());
    };
    if copy.scanner().is_paused && copier.is_linked() {
        testimony.try_replacing().await?;
        let caught_up = timeout(HANDOVER_PATIENCE, copier.copy_the_rest()).await;
        if let Err(error) = caught_up.context("it took too long").flatten() {
            // The owner may have thought better of it.
            anyhow::ensure!(outline(fleet).await?.scanner().is_paused, error);
            tracing::warn!("the primary has not handed over all that it has: {error:#}");
        }
    }
    let claim = LeaderClaim { term, holder };
    testimony.replace(&claim).await?;
    copier.close();

    let begin = fleet.driver.force(|state| {
        state.catch_up()?;
        let Output { changes, events, history, .. } = state.core.clone().take_over(claim);
        state.is_behind = true;
        state.store.commit(&changes, &events, &history)
    });
    begin.await??;
    std::fs::remove_file(Membership::standby_mark(&fleet.home))?;
    tracing::warn!("taking over, in term {term}");
    Ok(())
}

/// What would keep it from taking over should be known before it has to.
async fn keep_checking(fleet: &Fleet, copier: &Copier<'_>) -> ! {
    loop {
        copier.linked().await;
        let check = async {
            anyhow::ensure!(
                !own_addresses(fleet).is_empty(),
                "it needs a port in coordinator.listen"
            );
            let copy = outline(fleet).await?;
            let witness = copy.witness().context("its fleet has no witness")?;
            witness::ask(fleet, witness).await?.try_replacing().await
        };
        let problem = check.await.err().map(|error| format!("it could not take over: {error:#}"));
        let pause = if problem.is_some() { BID_PAUSE * 5 } else { CHECK_PAUSE };
        copier.complain(problem).await;
        _ = timeout(pause, copier.unlinked()).await;
    }
}

pub(super) async fn outline(fleet: &Fleet) -> Result<Core> {
    fleet.driver.force(|state| State::outline(state)).await?
}
