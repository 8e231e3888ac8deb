//! `status --watch`: following the status, and knowing when there is nothing left to watch.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::time::Duration;

use agb_proto::v1::{RunView, Status};
use anyhow::Result;
use tokio::sync::watch;

use super::{Args, ask, has_ended, screen};
use crate::fleet::{Unreachable, visit};
use crate::home::Home;
use crate::output;

const PAUSE: Duration = Duration::from_millis(500);

/// What is known at one moment.
#[derive(Clone)]
pub(super) struct Sight {
    pub(super) status: Status,
    /// Why that may be out of date.
    pub(super) trouble: Option<String>,
}

pub(super) async fn follow(
    args: &Args,
    home: &Home,
    first: Status,
    render: impl Fn(&Status) -> Result<String>,
) -> Result<()> {
    let mut watched = (!args.stay).then(|| Watched::new(&first));
    let (sights, mut seen) = watch::channel(Sight { status: first, trouble: None });
    let is_on_screen = io::stdout().is_terminal() && !args.format.json;
    let look = async {
        let mut shown = String::new();
        loop {
            if !is_on_screen {
                let text = render(&sights.borrow().status)?;
                if text != shown {
                    output::stream(&text)?;
                    shown = text;
                }
            }
            if watched.as_mut().is_some_and(|it| it.have_ended(&sights.borrow().status)) {
                return Ok(());
            }
            tokio::time::sleep(PAUSE).await;
            visit::await_news(home).await;
            match ask(home, None).await {
                Ok(status) => _ = sights.send_replace(Sight { status, trouble: None }),
                Err(error) if error.is::<Unreachable>() => {
                    sights.send_modify(|it| it.trouble = Some(error.to_string()))
                }
                Err(error) => return Err(error),
            }
        }
    };
    if !is_on_screen {
        return look.await;
    }
    tokio::select! {
        biased;
        looked = look => looked?,
        left = screen::show(&mut seen) => return left,
    }
    output::print(render(&sights.borrow().status)?)
}

/// The runs that a watch ends with: those that were under way when it began, or else the next.
struct Watched {
    ids: BTreeSet<String>,
    /// Each run with its start, of those that had ended by then.
    earlier: BTreeSet<(String, String)>,
    /// A fleet that builds by itself is watched for its own sake.
    awaits_next: bool,
    /// With no coordinator, all that will happen has.
    is_over: bool,
}

impl Watched {
    fn new(status: &Status) -> Self {
        let (ended, live): (Vec<_>, Vec<_>) = finite_runs(status).partition(|run| has_ended(run));
        Self {
            is_over: status.coordinator.is_none() && live.is_empty() && !ended.is_empty(),
            ids: live.into_iter().map(|run| run.id.clone()).collect(),
            earlier: ended
                .into_iter()
                .map(|run| (run.id.clone(), run.started_at.clone()))
                .collect(),
            awaits_next: status.scanner.iter().flat_map(|it| &it.projects).all(|it| !it.dispatch),
        }
    }

    fn have_ended(&mut self, status: &Status) -> bool {
        if self.ids.is_empty() && self.awaits_next {
            let is_new =
                |run: &&RunView| !self.earlier.contains(&(run.id.clone(), run.started_at.clone()));
            self.ids = finite_runs(status).filter(is_new).map(|run| run.id.clone()).collect();
        }
        let mut own = finite_runs(status).filter(|run| self.ids.contains(&run.id));
        self.is_over || (!self.ids.is_empty() && own.all(has_ended))
    }
}

fn finite_runs(status: &Status) -> impl Iterator<Item = &RunView> {
    status.runs.iter().filter(|run| !run.scanned)
}
