//! The operator's calls that read a mirror or the history. That reading is slow, so it is done off
//! the driver's thread.

use std::time::Duration;

use agb_model::{Artifacts, DAY, Timestamp};
use agb_proto::v1;
use anyhow::Result;
use tokio::task::spawn_blocking;
use tonic::Status;

use crate::clock::now;
use crate::driver::queries::{TicketWork, TimelineSources};
use crate::{ServerContext, views};

pub(super) async fn report(
    server: &ServerContext,
    request: v1::PeriodRequest,
) -> Result<v1::PeriodReport> {
    let (since, _) = period(request);
    let history = server.queries.history(since).await?;
    spawn_blocking(move || views::period_report(since, history)).await?
}

pub(super) async fn timeline(
    server: &ServerContext,
    request: v1::PeriodRequest,
) -> Result<v1::Timeline> {
    let (since, until) = period(request);
    // The chart starts from each pool's last sample before the period.
    let TimelineSources { events, live_leases, history } =
        server.queries.timeline_sources(since - DAY).await?;
    let read = move || {
        let quota = views::quota_points((since, until), history)?;
        let (since, leases) = views::lease_spans(since, events, live_leases)?;
        Ok(v1::Timeline { since: since.to_string(), until: until.to_string(), leases, quota })
    };
    spawn_blocking(read).await?
}

/// Returns the start and the end of a period that ends now.
fn period(request: v1::PeriodRequest) -> (Timestamp, Timestamp) {
    let now = now();
    (now - Duration::from_millis(request.period_ms), now)
}

pub(super) async fn artifact(
    server: &ServerContext,
    request: v1::GetArtifactRequest,
) -> Result<v1::Artifact> {
    let v1::GetArtifactRequest { ticket, path } = request;
    let TicketWork { run, artifacts, .. } = server.queries.work_of(ticket).await?;
    let commit = artifacts
        .filter(|artifacts| artifacts.files.contains(&path))
        .and_then(|artifacts| artifacts.commit);
    let missing = || Status::not_found("that picture is not kept");
    let (commit, media_type) = commit.zip(Artifacts::media_type(&path)).ok_or_else(missing)?;
    let mirror = &server.repos.get(&run.destination.repo_id()).await?.mirror;
    let content = mirror.read_bytes(&commit, &path).await.map_err(|_| missing())?;
    Ok(v1::Artifact { media_type: media_type.to_owned(), content })
}
