//! The agent: it holds one stream to its coordinator, and does the tasks that arrive on it.
//!
//! A task does not depend on the stream. It writes what it has to say into its [`task::assignment`], and
//! whichever connection is up passes that on. So a lost link delays a result and never loses one.

mod build;
mod checks;
mod coding_cli;
mod confinement;
mod disk;
mod doctor;
mod egress;
mod fault;
mod gates;
mod job;
mod knowledge;
mod link;
mod loose_json;
mod provider;
mod registries;
mod set_up;
mod task;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agb_model::settings::{Guards, Settings};
use agb_model::{AgentName, Briefing, Term};
use agb_process::{Supervisor, WakeWatch};
use anyhow::{Context, Result, bail};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::confinement::Confiner;
use crate::disk::guard::CacheUsers;
use crate::disk::prewarm::Outlook;
use crate::disk::scratch::Scratches;
use crate::disk::workspace::Workspaces;
use crate::disk::{cleanup, prewarm, private_folder, scratch, worktree_root};
pub use crate::doctor::{check_git, check_providers, check_sandbox};
use crate::gates::{Traffic, Turns};
use crate::link::dial;
use crate::provider::Renewals;
use crate::task::spool::Spool;
use crate::task::table::Roster;

/// How long a stopping agent tries to deliver its work. What is left waits in the spool.
const FAREWELL: Duration = Duration::from_secs(5);

const LAST_GRANT: Duration = Duration::from_millis(500);

pub struct Agent {
    site: Arc<Site>,
    roster: Roster,
}

#[derive(Default)]
pub struct Options {
    /// If this is set, the agent serves the coordinator that its home has joined, and not the
    /// home's own.
    pub enrolled_as: Option<AgentName>,
    /// If this is set, it is used as the count of other people's coding CLIs, in place of a
    /// measurement.
    pub assumed_processes: Option<u32>,
}

/// What all the tasks on this machine share.
struct Site {
    name: AgentName,
    home: PathBuf,
    settings: watch::Receiver<Settings>,
    briefing: watch::Sender<Briefing>,
    is_enrolled: bool,
    assumed_processes: Option<u32>,
    /// Whether there is a session with the coordinator.
    is_linked: watch::Sender<bool>,
    /// The highest term that any coordinator has shown since this agent started.
    term: AtomicU64,
    has_met_stale: AtomicBool,
    is_leaving: watch::Sender<bool>,
    /// What is wrong with each piece of background work.
    problems: watch::Sender<BTreeMap<&'static str, String>>,
    wake_watch: Mutex<WakeWatch>,
    supervisor: Supervisor,
    scratches: Scratches,
    confiner: Confiner,
    cache_users: CacheUsers,
    baseline_turns: Turns,
    probe_turns: Turns,
    traffic: Traffic,
    renewals: Renewals,
    workspaces: Workspaces,
    outlook: watch::Sender<Option<Outlook>>,
    spool: Spool,
}

impl Agent {
    /// Ends what an earlier agent of `home` left running, and rescues its work. The caller must
    /// hold the home's agent lock.
    pub async fn open(
        home: &Path,
        settings: watch::Receiver<Settings>,
        options: Options,
    ) -> Result<Self> {
        let Options { enrolled_as, assumed_processes } = options;
        // A command may host its own coordinator on a worker, and the two must not share a spool.
        let is_enrolled = enrolled_as.is_some();
        let dir = home.join(if is_enrolled { "worker" } else { "agent" });
        let name = enrolled_as.or_else(|| settings.borrow().agent.name.clone());
        let site = Arc::new(Site {
            name: name.map_or_else(machine_name, Ok)?,
            home: home.to_owned(),
            settings,
            briefing: watch::Sender::default(),
            is_enrolled,
            assumed_processes,
            is_linked: watch::Sender::new(false),
            term: AtomicU64::new(0),
            has_met_stale: AtomicBool::new(false),
            is_leaving: watch::Sender::new(false),
            problems: watch::Sender::default(),
            wake_watch: Mutex::default(),
            supervisor: Supervisor::open(&dir.join("jobs")).await?,
            scratches: Scratches::open(&dir)?,
            confiner: Confiner::default(),
            cache_users: CacheUsers::default(),
            baseline_turns: Turns::default(),
            probe_turns: Turns::default(),
            traffic: Traffic::default(),
            renewals: Renewals::default(),
            workspaces: Workspaces::new(dir.join("work"))?,
            outlook: watch::Sender::new(None),
            spool: Spool::open(dir.join("spool"))?,
        });
        let roster = Roster::recover(site.clone()).await?;
        if let Err(error) = site.workspaces.clear_unusable().await {
            tracing::warn!("could not clear away old worktrees: {error:#}");
        }
        Ok(Self { site, roster })
    }

    /// Deletes the folders that the agent of `home` has outside it, for a home that is about to go.
    pub fn remove_outside(home: &Path) -> std::io::Result<()> {
        let links = [worktree_root::LINK, scratch::LINK].map(|name| home.join("agent").join(name));
        links.iter().try_for_each(|link| private_folder::remove_linked(link))
    }

    pub fn name(&self) -> &AgentName {
        &self.site.name
    }

    /// Serves until `shutdown` or until it is revoked, reconnecting for ever. No job is left running
    /// when it returns. From `leave` on it asks for no more work, and returns when it has none.
    pub async fn serve(self, shutdown: CancellationToken, leave: CancellationToken) -> Result<()> {
        let finish_up = async {
            leave.cancelled().await;
            self.site.is_leaving.send_replace(true);
            // A grant may be on its way.
            tokio::time::sleep(LAST_GRANT).await;
            self.roster.emptied().await;
        };
        let wind_down = async {
            shutdown.run_until_cancelled(finish_up).await;
            self.roster.close().await;
            let mut is_linked = self.site.is_linked.subscribe();
            tokio::select! {
                () = self.roster.emptied() => {}
                _ = is_linked.wait_for(|is_linked| !is_linked) => {}
                () = tokio::time::sleep(FAREWELL) => {}
            }
        };
        let dismissal = tokio::select! {
            dismissal = link::stay_connected(&self.site, &self.roster) => dismissal,
            () = wind_down => return Ok(()),
            never = dial::keep_certified(&self.site) => never,
            never = prewarm::keep_ready(&self.site) => never,
            never = cleanup::keep_tidy(&self.site) => never,
        };
        self.roster.close().await;
        Err(dismissal)
    }
}

impl Site {
    fn guards(&self) -> Guards {
        self.settings.borrow().guards.over(self.briefing.borrow().guards)
    }

    fn enter(&self, term: Term) -> Result<()> {
        let highest = self.term.fetch_max(term.0, Ordering::Relaxed);
        if term.0 < highest {
            self.has_met_stale.store(true, Ordering::Relaxed);
            bail!("a coordinator answers in term {term}, and term {highest} has begun");
        }
        Ok(())
    }

    /// Shows or clears, in the coordinator's `status`, what is wrong with a piece of background work.
    fn set_problem(&self, work: &'static str, problem: Option<String>) {
        self.problems.send_modify(|problems| {
            if problems.remove(work) != problem {
                problem.iter().for_each(|problem| tracing::warn!("{problem}"));
            }
            problems.extend(problem.map(|problem| (work, problem)));
        });
    }
}

fn machine_name() -> Result<AgentName> {
    let name = agb_process::host_name().and_then(|name| name.parse().ok());
    name.context("this machine's host name will not do for an agent; set `name` under [agent]")
}
