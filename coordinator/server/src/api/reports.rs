//! The operator's calls that read more than the state: a mirror, or the history. That is done off
//! the driver's thread.

use std::time::Duration;

use agb_model::text::printable;
use agb_model::{DAY, Timestamp};
use agb_proto::v1;
use anyhow::{Context, Result};
use tokio::task::spawn_blocking;

use crate::clock::now;
use crate::{ServerContext, views};

const MAX_DIFF_BYTES: usize = 512 << 10;

pub(super) async fn diff(server: &ServerContext, request: v1::ExplainRequest) -> Result<v1::Diff> {
    let found = server.driver.read(move |state| {
        let core = &state.core;
        let ticket = views::find_ticket(core, &request.ticket)?;
        let pull = core.pull_of(ticket);
        let base = pull.as_ref().and_then(|pull| pull.fork_point).map(ToString::to_string);
        let pull = pull.and_then(|pull| pull.head.zip(pull.change));
        let work = match ticket.delivery() {
            Some(agb_core::Delivery::Merged { commit }) => Some(commit),
            _ => ticket.last_work.as_ref(),
        };
        let shown = pull.or(work.zip(work)).zip(views::home_run(core, ticket));
        let ((head, change), run) = shown.context("it has no work to show yet")?;
        anyhow::Ok((run.repo.clone(), head.clone(), base, change.clone()))
    });
    let (repo, head, base, change) = found.await??;
    let patches = server.repos.get(&repo).await?.mirror.patches(&change, |_| true).await;
    let patches = patches.with_context(|| format!("could not read {}", change.short()))?;
    let (mut diff, mut room) =
        (v1::Diff { commit: head.into(), base, ..Default::default() }, MAX_DIFF_BYTES);
    for (path, patch) in patches {
        match room.checked_sub(patch.len()) {
            Some(left) => {
                room = left;
                diff.files.push(v1::FileDiff { path: printable(&path), patch });
            }
            None => diff.left_out.push(printable(&path)),
        }
    }
    Ok(diff)
}

pub(super) async fn report(
    server: &ServerContext,
    request: v1::PeriodRequest,
) -> Result<v1::PeriodReport> {
    let (since, _) = period(request);
    let history = server.driver.read(move |state| state.store.history(since)).await?;
    spawn_blocking(move || views::period_report(since, history)).await?
}

pub(super) async fn timeline(
    server: &ServerContext,
    request: v1::PeriodRequest,
) -> Result<v1::Timeline> {
    let (since, until) = period(request);
    let sources = server.driver.read(move |state| {
        let store = &state.store;
        (store.latest_events(), state.core.live_leases().count(), store.history(since - DAY))
    });
    let (events, live, history) = sources.await?;
    let read = move || {
        let quota = views::quota_points((since, until), history)?;
        let (since, leases) = views::lease_spans(since, events, live)?;
        Ok(v1::Timeline { since: since.to_string(), until: until.to_string(), leases, quota })
    };
    spawn_blocking(read).await?
}

fn period(request: v1::PeriodRequest) -> (Timestamp, Timestamp) {
    let now = now();
    (now - Duration::from_millis(request.period_ms), now)
}
