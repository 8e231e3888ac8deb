//! Queries whose answers are shown to operators as they are. [`views`] gives them their shapes.

use std::sync::Arc;

use agb_model::RunId;
use agb_proto::v1;
use tonic::Status;

use super::Queries;
use crate::driver::View;
use crate::metrics::Totals;
use crate::{ServerContext, views};

impl Queries {
    pub(crate) async fn status(
        &self,
        server: &ServerContext,
        request: v1::GetStatusRequest,
    ) -> Result<v1::Status, Status> {
        let host = (server.host, server.failover.is_standby);
        let listening = server.listening.borrow().clone();
        self.driver.read(move |view| views::status(view, host, &listening, request)).await
    }

    /// Returns the brief status without the quota's alarms, which `doctor` reports pool by pool.
    pub(crate) async fn status_for_doctor(
        &self,
        server: &ServerContext,
    ) -> Result<v1::Status, Status> {
        let host = (server.host, server.failover.is_standby);
        let listening = server.listening.borrow().clone();
        let read = move |view: &View| {
            let mut status = views::status(view, host, &listening, v1::GetStatusRequest::brief());
            let quota_alarms: Vec<_> = view.core.quota_alarms().collect();
            status.problems.retain(|problem| !quota_alarms.contains(problem));
            status
        };
        self.driver.read(read).await
    }

    /// Returns the scanner's state, with every scan that is on record.
    pub(crate) async fn scanner(&self, server: &ServerContext) -> Result<v1::ScannerView, Status> {
        let host = (server.host, server.failover.is_standby);
        self.driver.read(move |view| views::scanner(view.core, host, usize::MAX)).await
    }

    pub(crate) async fn inbox(&self) -> Result<v1::Inbox, Status> {
        self.driver.read(|view| views::inbox(view.core)).await
    }

    /// Returns all that `agbctl why` says of the named ticket.
    pub(crate) async fn explanation(
        &self,
        server: Arc<ServerContext>,
        name: String,
    ) -> Result<v1::Explanation, Status> {
        let read = move |view: &View| {
            let ticket = views::find_ticket(view.core, &name)?;
            Ok(views::explanation(view.core, &server.repos, ticket))
        };
        self.driver.read(read).await?
    }

    /// Returns a run's progress with its notes since `journal_position`, and the new position.
    pub(crate) async fn run_update(
        &self,
        id: RunId,
        journal_position: usize,
    ) -> Result<(v1::RunUpdate, usize), Status> {
        let read = move |view: &View| {
            let update = run_update(view, &id, journal_position)?;
            Ok((update, view.journal.position()))
        };
        self.driver.read(read).await?
    }

    /// Returns the metrics' counts of what has happened since the coordinator started.
    pub(crate) async fn totals(&self) -> Result<Totals, Status> {
        self.driver.read(|view| view.totals.clone()).await
    }
}

fn run_update(view: &View, id: &RunId, journal_position: usize) -> Result<v1::RunUpdate, Status> {
    let core = view.core;
    let run = core.run(id).ok_or_else(|| Status::not_found(format!("there is no run {id}")))?;
    let notes = view.journal.since(journal_position).filter(|(ticket, note)| {
        note.at >= run.started_at
            && core.ticket(ticket).is_some_and(|ticket| ticket.runs.contains_key(id))
    });
    let foreground = core.foreground(id).into_iter().map(|ticket| views::ticket(core, ticket));
    Ok(v1::RunUpdate {
        run: Some(views::run(core, run)),
        foreground: foreground.collect(),
        notes: notes.map(|(ticket, note)| views::note(ticket, note)).collect(),
        report: run.state.has_ended().then(|| views::report(core, run)),
        never_started: run.state.stop_reason().is_some() && run.never_started(),
    })
}
