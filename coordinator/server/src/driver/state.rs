//! What the driver's thread owns: the core, its store, and the ways out to agents and watchers.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::Path;
use std::time::{Duration, Instant};

use agb_core::{Core, Note, Output};
use agb_model::settings::Settings;
use agb_model::{AgentName, Fence, FromAgent, Hello, KeyId, TicketId};
use agb_proto::v1::SessionResponse;
use anyhow::{Context, Result};
use tokio::sync::mpsc;
use tonic::Status;

use crate::clock::{now, utc_offset};
use crate::effects::{Deed, Owed};
use crate::metrics::Totals;
use crate::persist::store::Store;
use crate::{effects, views};

/// A watcher of a run that falls further behind than this misses lines. `why` still has them.
const MAX_JOURNAL: usize = 4096;

const MAX_REPORT_GAP: Duration = Duration::from_secs(5);

pub(crate) type Downlink = mpsc::Sender<Result<SessionResponse, Status>>;

pub(crate) struct State {
    pub(crate) core: Core,
    pub(crate) store: Store,
    /// Whether the command that hosts this coordinator is leaving, so that no run may start.
    pub(crate) is_closed: bool,
    /// Why no change may be made: it is a standby's copy, or the lead is being handed over.
    pub(crate) refusal: Option<Status>,
    /// Whether the store has changed under the core, as a standby's does.
    pub(crate) is_behind: bool,
    /// What each standby last reported, and when.
    pub(crate) standbys: BTreeMap<AgentName, (Instant, Option<String>)>,
    pub(crate) problems: BTreeMap<Background, String>,
    pub(crate) totals: Totals,
    /// Each agent's current connection. Messages from an earlier one are ignored.
    sessions: BTreeMap<AgentName, Connected>,
    journal: VecDeque<(TicketId, Note)>,
    /// How many notes there have been, dropped ones included.
    noted: usize,
}

/// What goes on without anybody asking, and so has nobody to return an error to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Background {
    Settings,
    Dashboard,
    Webhook,
    Upkeep,
    Triage,
    Health,
    Witness,
    Standby,
}

impl Background {
    /// Whether the fleet's health is red while it fails.
    pub(crate) fn is_vital(self) -> bool {
        matches!(self, Self::Webhook | Self::Upkeep | Self::Triage | Self::Witness)
    }
}

impl std::fmt::Display for Background {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Health => f.write_str("health port"),
            other => f.write_str(&format!("{other:?}").to_lowercase()),
        }
    }
}

struct Connected {
    downlink: Downlink,
    instance: u64,
}

/// Names one connection, without keeping it open.
pub(crate) type Session = mpsc::WeakSender<Result<SessionResponse, Status>>;

impl State {
    pub(crate) fn load(dir: &Path, settings: Settings) -> Result<Self> {
        let opened = Store::open(dir).and_then(|store| Ok((store.records("")?, store)));
        let (records, store) =
            opened.with_context(|| format!("could not open the store in {}", dir.display()))?;
        let mut core = Core::load(records, settings, now());
        core.set_utc_offset(utc_offset());
        Ok(Self {
            core,
            store,
            is_closed: false,
            refusal: None,
            is_behind: false,
            standbys: BTreeMap::new(),
            problems: BTreeMap::new(),
            totals: Totals::default(),
            sessions: BTreeMap::new(),
            journal: VecDeque::new(),
            noted: 0,
        })
    }

    pub(crate) fn catch_up(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_behind) {
            self.core = Core::load(self.store.records("")?, self.core.settings().clone(), now());
            self.core.set_utc_offset(utc_offset());
        }
        Ok(())
    }

    /// A core that knows who leads and who is a member, and no more, which is quick to load.
    pub(crate) fn outline(&self) -> Result<Core> {
        let records = [self.store.records("meta")?, self.store.records("member/")?].concat();
        Ok(Core::load(records, self.core.settings().clone(), now()))
    }

    /// Whether a standby has reported lately.
    pub(crate) fn is_followed_by(&self, standby: &AgentName) -> bool {
        let patience = MAX_REPORT_GAP.min(self.core.settings().coordinator.takeover_after());
        self.standbys.get(standby).is_some_and(|(at, _)| at.elapsed() < patience)
    }

    /// Decides, stores, and only then lets anyone know. Says whether anything changed.
    pub(crate) fn conclude_step(&mut self, effects: &effects::Inlet) -> Result<bool> {
        let output = self.core.decide();
        let Output { changes, events, history, messages, hang_ups, notes, alarms, .. } = output;
        self.store.commit(&changes, &events, &history).context("could not write the store")?;
        self.totals.count(&history);

        for (agent, message) in messages {
            let sent = self
                .sessions
                .get(&agent)
                .map(|it| it.downlink.try_send(Ok(message.into())).is_ok());
            // An agent that does not read gets the whole picture again when it reconnects.
            if sent == Some(false) {
                self.hang_up(&agent);
            }
        }
        hang_ups.iter().for_each(|agent| self.hang_up(agent));
        let landings = output.effects.into_iter().map(|(repo, it)| (repo, Deed::Landing(it)));
        let posts = output.posts.into_iter().map(|(repo, it)| (repo, Deed::Post(it)));
        let scans = output.scans.into_iter().map(|(repo, it)| (repo, Deed::Scan(it)));
        let deeds = landings.chain(posts).chain(scans).map(|(repo, it)| Owed::Deed(repo, it));
        let notifications = output.notifications.into_iter().map(Owed::Notification);
        deeds.chain(notifications).for_each(|owed| _ = effects.send(owed));
        alarms.iter().for_each(|alarm| tracing::error!("{alarm}"));
        let fences: HashMap<_, _> = events.iter().map(|it| (&it.ticket, it.fence)).collect();
        for (ticket, note) in notes {
            self.log(&ticket, &note, fences.get(&ticket).copied());
            if self.journal.len() == MAX_JOURNAL {
                self.journal.pop_front();
            }
            self.journal.push_back((ticket, note));
            self.noted += 1;
        }
        Ok(!changes.is_empty())
    }

    /// `key` is the caller's, unless it is local.
    pub(crate) fn connect(
        &mut self,
        hello: Hello,
        key: Option<KeyId>,
        downlink: Downlink,
    ) -> Result<(), Status> {
        let name = &hello.name;
        if self.core.member_named(name).map(|member| &member.key) != key.as_ref() {
            let why = format!("the name {name} is another machine's; set `name` under [agent]");
            return Err(Status::failed_precondition(why));
        }
        // A copied home would otherwise cost the original its leases, each time that it connected.
        if self.sessions.get(name).is_some_and(|it| it.instance != hello.instance) {
            return Err(Status::already_exists(format!("another agent is connected as {name}")));
        }
        self.sessions.insert(name.clone(), Connected { downlink, instance: hello.instance });
        self.core.connect(hello);
        Ok(())
    }

    pub(crate) fn receive(&mut self, agent: &AgentName, session: &Session, message: FromAgent) {
        if self.is_current(agent, session) {
            self.core.receive(agent, message);
        }
    }

    pub(crate) fn disconnect(&mut self, agent: &AgentName, session: &Session) {
        if self.is_current(agent, session) {
            self.hang_up(agent);
        }
    }

    /// The notes after the first `seen`, and how many there have been.
    pub(crate) fn notes_after(
        &self,
        seen: usize,
    ) -> (impl Iterator<Item = &(TicketId, Note)>, usize) {
        let unseen = self.noted.saturating_sub(seen).min(self.journal.len());
        (self.journal.range(self.journal.len() - unseen..), self.noted)
    }

    /// Shows or clears what is wrong with one piece of background work.
    pub(crate) fn set_problem(&mut self, work: Background, problem: Option<String>) {
        match problem {
            Some(problem) if self.problems.get(&work) == Some(&problem) => {}
            Some(problem) => {
                tracing::warn!("{problem}");
                self.problems.insert(work, problem);
            }
            None => _ = self.problems.remove(&work),
        }
    }

    /// Its fence is that of the ticket's lease, live or ended in this step.
    fn log(&self, id: &TicketId, note: &Note, latest: Option<Fence>) {
        let live = self.core.live_leases_of(id).next().map(|it| it.fence);
        let run = self.core.ticket(id).and_then(|ticket| views::home_run(&self.core, ticket));
        tracing::info!(
            run = run.map(|run| run.id.as_str()),
            ticket = id.to_string(),
            fence = latest.or(live).map(|fence| fence.0),
            "{}: {}",
            id.short(),
            note.text
        );
    }

    fn is_current(&self, agent: &AgentName, session: &Session) -> bool {
        self.sessions
            .get(agent)
            .zip(session.upgrade())
            .is_some_and(|(a, b)| a.downlink.same_channel(&b))
    }

    fn hang_up(&mut self, agent: &AgentName) {
        self.sessions.remove(agent);
        self.core.disconnect(agent);
    }
}
