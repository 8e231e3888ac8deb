//! Keeping the coordinator's store and disk use bounded. A pass that fails shows in `status`.

use std::sync::Arc;
use std::time::Duration;

use agb_core::Input;
use agb_model::RepoId;
use anyhow::Result;

use crate::ServerContext;
use crate::clock::{now, utc_offset};
use crate::driver::Background;
use crate::driver::changes::ForgetHistory;

/// The first pass comes soon, since an embedded coordinator may not live long.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_mins(10);

pub(crate) async fn run(server: Arc<ServerContext>) {
    tokio::time::sleep(FIRST_PAUSE).await;
    loop {
        let problem =
            tidy(&server).await.err().map(|error| format!("upkeep is failing: {error:#}"));
        server.set_problem(Background::Upkeep, problem).await;
        let retention = server.own_settings.borrow().retention();
        tokio::time::sleep((retention / 4).clamp(FIRST_PAUSE, PAUSE)).await;
    }
}

async fn tidy(server: &ServerContext) -> Result<()> {
    let retention = server.own_settings.borrow().retention();
    if !server.failover.is_standby {
        // Summer time may have begun or ended.
        server.driver.enqueue(Input::SetUtcOffset(utc_offset())).await?;
        server.driver.change(Input::ForgetOld).await?;
        while server.driver.change(ForgetHistory(now() - retention)).await? {}
    }
    let logs = server.logs.clone();
    let mut outcome = Ok(tokio::task::spawn_blocking(move || logs.prune(retention)).await??);
    for id in server.repos.stored() {
        outcome = outcome.and(tidy_mirror(server, &id).await);
    }
    outcome.and(server.repos.delete_removed().await)
}

/// Tidies a mirror, and removes it once it has neither a run nor rescued work.
async fn tidy_mirror(server: &ServerContext, id: &RepoId) -> Result<()> {
    let repo = server.repos.get(id).await?;
    repo.mirror.tidy().await?;
    if server.failover.is_standby || repo.mirror.has_kept_work().await? {
        return Ok(());
    }
    drop(repo);
    let is_wanted = server.queries.needs_mirror(id.clone());
    server.repos.remove_unless(id, async { Ok(is_wanted.await?) }).await
}
