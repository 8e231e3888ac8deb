//! `status --watch`: following the status, and knowing when there is nothing left to watch.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::time::Duration;

use agb_proto::v1::{RunView, Status};
use anyhow::Result;
use tokio::sync::watch;

use super::{Args, get_status, screen};
use crate::connection::{Unreachable, wait_for_change};
use crate::home::Home;
use crate::output;

const PAUSE: Duration = Duration::from_millis(500);

/// The latest status that was received.
#[derive(Clone)]
pub(super) struct Snapshot {
    pub(super) status: Status,
    /// Why no newer status could be fetched.
    pub(super) connection_error: Option<String>,
}

pub(super) async fn follow(
    args: &Args,
    home: &Home,
    first: Status,
    render: impl Fn(&Status) -> Result<String>,
) -> Result<()> {
    let mut watched = (!args.stay).then(|| Watched::new(&first));
    let (snapshots, mut seen) = watch::channel(Snapshot { status: first, connection_error: None });
    let is_on_screen = io::stdout().is_terminal() && !args.format.json;
    let poll = async {
        let mut shown = String::new();
        loop {
            if !is_on_screen {
                let text = render(&snapshots.borrow().status)?;
                if text != shown {
                    output::stream(&text)?;
                    shown = text;
                }
            }
            if watched.as_mut().is_some_and(|runs| runs.have_ended(&snapshots.borrow().status)) {
                return Ok(());
            }
            tokio::time::sleep(PAUSE).await;
            wait_for_change(home).await;
            match get_status(home, None).await {
                Ok(status) => {
                    _ = snapshots.send_replace(Snapshot { status, connection_error: None })
                }
                Err(error) if error.is::<Unreachable>() => snapshots
                    .send_modify(|snapshot| snapshot.connection_error = Some(error.to_string())),
                Err(error) => return Err(error),
            }
        }
    };
    if !is_on_screen {
        return poll.await;
    }
    tokio::select! {
        biased;
        polled = poll => polled?,
        left = screen::show(&mut seen) => return left,
    }
    output::print(render(&snapshots.borrow().status)?)
}

/// The runs that a watch ends with: those that were under way when it began, or else the next.
struct Watched {
    ids: BTreeSet<String>,
    /// The id and start time of each run that had already ended when the watch began.
    earlier: BTreeSet<(String, String)>,
    /// Whether to wait for the next run if none is under way. A fleet that dispatches issues by itself
    /// is watched without end.
    awaits_next: bool,
    /// Whether nothing more can happen, because no coordinator is running and all runs have ended.
    is_over: bool,
}

impl Watched {
    fn new(status: &Status) -> Self {
        let (ended, live): (Vec<_>, Vec<_>) = finite_runs(status).partition(|run| run.has_ended());
        Self {
            is_over: status.coordinator.is_none() && live.is_empty() && !ended.is_empty(),
            ids: live.into_iter().map(|run| run.id.clone()).collect(),
            earlier: ended
                .into_iter()
                .map(|run| (run.id.clone(), run.started_at.clone()))
                .collect(),
            awaits_next: status
                .scanner
                .iter()
                .flat_map(|scanner| &scanner.projects)
                .all(|project| !project.dispatch),
        }
    }

    fn have_ended(&mut self, status: &Status) -> bool {
        if self.ids.is_empty() && self.awaits_next {
            let is_new =
                |run: &&RunView| !self.earlier.contains(&(run.id.clone(), run.started_at.clone()));
            self.ids = finite_runs(status).filter(is_new).map(|run| run.id.clone()).collect();
        }
        let mut own = finite_runs(status).filter(|run| self.ids.contains(&run.id));
        self.is_over || (!self.ids.is_empty() && own.all(RunView::has_ended))
    }
}

fn finite_runs(status: &Status) -> impl Iterator<Item = &RunView> {
    status.runs.iter().filter(|run| !run.scanned)
}
