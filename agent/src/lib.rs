//! The agent: it holds one stream to its coordinator, and does the tasks that arrive on it.
//!
//! A task does not depend on the stream. It writes what it has to say into its [`assignment`], and
//! whichever connection is up passes that on. So a lost link delays a result and never loses one.

mod assignment;
mod build;
mod fault;
mod gates;
mod heartbeat;
mod link;
mod provider;
mod roster;
mod shell;
mod spool;
mod task;
mod transcript;
mod transfer;
mod workspace;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agb_model::settings::Settings;
use agb_model::{AgentName, Briefing};
use agb_process::Supervisor;
use anyhow::{Context, Result};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::link::Client;
use crate::roster::Roster;
use crate::spool::Spool;
use crate::workspace::Workspaces;

/// How long a stopping agent tries to hand in its work. What is left waits in the spool.
const FAREWELL: Duration = Duration::from_secs(5);

pub struct Agent {
    site: Arc<Site>,
    roster: Roster,
}

/// What all the tasks on this machine share.
struct Site {
    name: AgentName,
    home: PathBuf,
    settings: watch::Receiver<Settings>,
    briefing: watch::Sender<Briefing>,
    /// The coordinator, while there is a session with it.
    link: watch::Sender<Option<Client>>,
    supervisor: Supervisor,
    workspaces: Workspaces,
    spool: Spool,
}

impl Agent {
    /// Ends what an earlier agent of `home` left running, and rescues its work. The caller must
    /// hold the home's agent lock.
    pub async fn open(home: &Path, settings: watch::Receiver<Settings>) -> Result<Self> {
        let dir = home.join("agent");
        let name = settings.borrow().agent.name.clone();
        let site = Arc::new(Site {
            name: name.map_or_else(machine_name, Ok)?,
            home: home.to_owned(),
            settings,
            briefing: watch::Sender::default(),
            link: watch::Sender::new(None),
            supervisor: Supervisor::open(&dir.join("jobs")).await?,
            workspaces: Workspaces::new(dir.join("work"))?,
            spool: Spool::open(dir.join("spool"))?,
        });
        let roster = Roster::recover(site.clone()).await?;
        Ok(Self { site, roster })
    }

    pub fn name(&self) -> &AgentName {
        &self.site.name
    }

    /// Serves until `shutdown`, reconnecting for ever. No job is left running when it returns.
    pub async fn serve(self, shutdown: CancellationToken) {
        let wind_down = async {
            shutdown.cancelled().await;
            self.roster.close().await;
            let mut link = self.site.link.subscribe();
            tokio::select! {
                () = self.roster.emptied() => {}
                _ = link.wait_for(Option::is_none) => {}
                () = tokio::time::sleep(FAREWELL) => {}
            }
        };
        tokio::select! {
            () = link::stay_connected(&self.site, &self.roster) => {}
            () = wind_down => {}
        }
    }
}

fn machine_name() -> Result<AgentName> {
    let name = agb_process::host_name().and_then(|name| name.parse().ok());
    name.context("this machine's host name will not do for an agent; set `name` under [agent]")
}
