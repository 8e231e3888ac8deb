//! Keeping the coordinator's store and disk use bounded. A pass that fails shows in `status`.

use std::sync::Arc;
use std::time::Duration;

use agb_model::RepoId;
use anyhow::Result;

use crate::Fleet;
use crate::state::{Background, now, utc_offset};

/// The first pass comes soon, since an embedded coordinator may not live long.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_mins(10);

pub(crate) async fn keep_tidy(fleet: Arc<Fleet>) {
    tokio::time::sleep(FIRST_PAUSE).await;
    loop {
        let problem = tidy(&fleet).await.err().map(|error| format!("upkeep is failing: {error:#}"));
        fleet.report(Background::Upkeep, problem).await;
        let retention = fleet.own_settings.borrow().retention();
        tokio::time::sleep((retention / 4).clamp(FIRST_PAUSE, PAUSE)).await;
    }
}

async fn tidy(fleet: &Fleet) -> Result<()> {
    let retention = fleet.own_settings.borrow().retention();
    if !fleet.seat.is_standby {
        // Summer time may have begun or ended.
        fleet.driver.tell(|state| state.core.set_utc_offset(utc_offset())).await?;
        fleet.driver.change(|state| state.core.forget_old()).await?;
        while fleet.driver.change(move |it| it.store.forget_before(now() - retention)).await?? {}
    }
    let logs = fleet.logs.clone();
    let mut outcome = Ok(tokio::task::spawn_blocking(move || logs.prune(retention)).await??);
    for id in fleet.repos.stored() {
        outcome = outcome.and(tidy_mirror(fleet, &id).await);
    }
    outcome.and(fleet.repos.sweep().await)
}

/// A mirror goes once it has neither a run nor rescued work.
async fn tidy_mirror(fleet: &Fleet, id: &RepoId) -> Result<()> {
    let repo = fleet.repos.get(id).await?;
    repo.mirror.tidy().await?;
    if fleet.seat.is_standby || repo.mirror.has_kept_work().await? {
        return Ok(());
    }
    drop(repo);
    let own = id.clone();
    let is_wanted = fleet.driver.read(move |state| state.core.has_use_for(&own));
    fleet.repos.remove_unless(id, async { Ok(is_wanted.await?) }).await
}
