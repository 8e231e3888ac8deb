//! Taking in what a scan saw. Seeing the same again changes nothing, and stores nothing.

use std::collections::{BTreeMap, BTreeSet};

use agb_model::text::one_line;
use agb_model::{
    AgentName, Approval, Bookmark, Command, Commit, Destination, PullLink, Rank, RepoId, RunId,
    RunSpec, Source, TicketId, TicketSpec,
};

use super::{Bar, Trigger};
use crate::run::STOP_GRACE;
use crate::ticket::State;
use crate::{Core, Delivery, Run, Swap};

pub struct Findings {
    pub spec: RunSpec,
    pub forge_id: u64,
    /// The tip of the base, unless it was not fetched.
    pub base: Option<Commit>,
    /// Every open issue with the ready label.
    pub sightings: Vec<Sighting>,
    /// The watched issues that are no longer among those, with the reasons.
    pub departures: BTreeMap<TicketId, String>,
    /// The numbers of the open pull requests on agb's branches.
    pub open_pulls: BTreeSet<u64>,
    /// The known pull requests that are no longer among those.
    pub ended_pulls: BTreeMap<TicketId, PullEnd>,
    pub orders: Vec<Order>,
    /// Past the comments that gave those orders.
    pub bookmark: Bookmark,
}

pub struct Sighting {
    pub ticket: TicketSpec,
    pub rank: Rank,
    pub obstacle: Option<Obstacle>,
    /// If its label was checked, and a maintainer put it on.
    pub approval: Option<Approval>,
    /// The open pull request from its branch.
    pub pull: Option<PullLink>,
    /// The fleet's machines that its labels name.
    pub claims: Vec<AgentName>,
}

pub enum Obstacle {
    /// It may not start yet. A build under way goes on.
    Waits(String),
    /// It is not agb's to build, so a build under way stops.
    LeftOut(String),
}

pub enum PullEnd {
    Merged(Commit),
    Closed,
}

/// A command in a maintainer's comment.
pub struct Order {
    pub ticket: TicketId,
    pub by: String,
    pub command: Command,
}

impl Core {
    /// Returns what it decided, in words.
    pub(super) fn take_findings(&mut self, repo: &RepoId, findings: Findings) -> Vec<String> {
        let run = Source::Scan.run_id(repo);
        if let Some(why) = self.reason_to_defer(&run, &findings) {
            return vec![format!("nothing, since {why}")];
        }
        let Findings { sightings, departures, mut open_pulls, ended_pulls, orders, .. } = findings;
        let (noted, mut unknown) = (self.output.notes.len(), Vec::new());
        self.feed_run(&run, findings.spec);

        let touched = self.scans[repo].now.touched.clone();
        let pulls_of_touched = touched.iter().filter_map(|id| self.tickets.get(id));
        open_pulls
            .extend(pulls_of_touched.filter_map(|it| Some(it.tracking.pull.as_ref()?.number)));
        for (id, reason) in departures {
            if !touched.contains(&id) && self.pending_swap(&id) != Some(Swap::Ready) {
                self.take_departure(&id, &run, reason);
            }
        }
        for (id, end) in ended_pulls.into_iter().filter(|(id, _)| !touched.contains(id)) {
            self.take_pull_end(&id, end);
        }
        for sighting in sightings {
            let id = &sighting.ticket.id;
            if !touched.contains(id) && self.pending_swap(id).is_none() {
                self.take_sighting(&run, sighting);
            }
        }
        for order in orders {
            match self.tickets.get(&order.ticket) {
                Some(_) => self.obey(order),
                None => unknown.push(order.ticket),
            }
        }

        if findings.base.as_ref().zip(self.scans[repo].base.as_ref()).is_some_and(|(a, b)| a != b) {
            self.take_landing_in(repo);
        }
        if let Some(scans) = self.scans.get_mut(repo) {
            (scans.forge_id, scans.bookmark) = (Some(findings.forge_id), Some(findings.bookmark));
            (scans.base, scans.open_pulls, scans.now.is_fresh) = (findings.base, open_pulls, true);
        }
        let notes = self.output.notes[noted..].iter().map(|(id, note)| (id, note.text.as_str()));
        let unknown = unknown.iter().map(|id| (id, "a command is ignored: it is not labelled"));
        notes.chain(unknown).map(|(id, what)| format!("#{}: {what}", id.short())).collect()
    }

    fn reason_to_defer(&self, run: &RunId, findings: &Findings) -> Option<String> {
        if self.meta.mode.is_draining() {
            return Some("the pool is draining".to_owned());
        }
        if self.active_runs.contains(run) && !self.is_running(run) {
            return Some("its run is still stopping".to_owned());
        }
        // Or an issue would be built under both names.
        let Destination::Forge(project) = &findings.spec.destination else { return None };
        let others = self.active_runs.iter().filter(|id| *id != run).map(|id| &self.runs[id]);
        others.filter(|other| other.is_scanned()).find_map(|other| {
            let Destination::Forge(twin) = &other.spec.destination else { return None };
            let forge_id = self.scans.get(&other.repo)?.forge_id?;
            (twin.api_url == project.api_url && forge_id == findings.forge_id)
                .then(|| format!("the same repository has work under way as {}", twin.repo))
        })
    }

    /// Starts the run if it has ended, and has it follow the settings and the base from now on.
    fn feed_run(&mut self, id: &RunId, spec: RunSpec) {
        if !self.is_running(id) {
            self.start_run(Run::new(spec, self.now));
            return self.review_claims(id);
        }
        let run = self.runs[id].clone();
        if (run.spec.check_digest(), &run.spec.base) != (spec.check_digest(), &spec.base) {
            self.revoke_leases(|lease| lease.run == *id && !lease.is_build(), STOP_GRACE);
            if self.landings.get(&run.repo).is_some_and(|landing| landing.run == *id) {
                self.abandon_landing(&run.repo);
            }
            self.judge_again(id);
        }
        if run.spec != spec {
            self.start_run(Run { spec, ..run });
        }
    }

    fn take_departure(&mut self, id: &TicketId, run: &RunId, reason: String) {
        // A pull request that is being opened is looked at again by the next scan.
        if self.tickets.get(id).is_none() || !self.abandon_landing_of(id) {
            return;
        }
        let ticket = &self.tickets[id];
        let is_untouched = ticket.attempts == 0 && ticket.delivery().is_none();
        let is_member = ticket.runs.contains_key(run);
        if !ticket.state.is_settled() {
            self.withdraw(id, reason.clone());
        }
        self.tickets.edit(id, |ticket| {
            ticket.tracking.is_listed = false;
            ticket.tracking.bar = is_member.then(|| Bar { run: run.clone(), reason });
        });
        if is_untouched && self.tickets[id].tracking.told.is_none() {
            self.dismiss(id, run);
        }
    }

    pub(crate) fn withdraw(&mut self, id: &TicketId, reason: String) {
        self.abandon_ticket(id, State::Withdrawn { reason: reason.clone() }, reason);
    }

    fn take_pull_end(&mut self, id: &TicketId, end: PullEnd) {
        let pull = self.tickets.get(id).and_then(|ticket| ticket.tracking.pull.as_ref());
        let Some(number) = pull.map(|pull| pull.number) else { return };
        match end {
            PullEnd::Merged(commit) if self.abandon_landing_of(id) => {
                self.revoke_leases(|lease| lease.ticket == *id, STOP_GRACE);
                self.note(id, format!("its pull request #{number} was merged"));
                self.tickets.deliver(id, Delivery::Merged { commit });
            }
            PullEnd::Merged(_) => {}
            PullEnd::Closed => {
                let reason = format!("its pull request #{number} was closed without being merged");
                let ticket = &self.tickets[id];
                match (ticket.delivery(), ticket.tracking.is_listed) {
                    (None, _) => self.note(id, reason),
                    (Some(_), false) => self.withdraw(id, reason),
                    (Some(_), true) => {
                        let parked = State::Parked { reason: reason.clone() };
                        self.abandon_ticket(id, parked, format!("{reason}; parked"));
                    }
                }
                self.tickets.edit(id, |ticket| ticket.tracking.pull = None);
            }
        }
    }

    fn take_sighting(&mut self, run: &RunId, sighting: Sighting) {
        let Sighting { ticket: spec, rank, obstacle, approval, pull, claims } = sighting;
        let id = &spec.id.clone();
        if self.tickets.get(id).is_none() {
            self.tickets.define(spec.clone());
            self.tickets.set_state(id, State::Ready);
        }
        if let Some(pull) = pull
            && self.tickets[id].tracking.pull.is_none()
            && !self.is_in_flight(id)
        {
            self.note(id, format!("its pull request is open: {}", pull.url));
            self.revoke_leases(|lease| lease.ticket == *id, STOP_GRACE);
            self.tickets.deliver(id, Delivery::PullRequest(pull));
        }
        if let Some(approval) = approval {
            self.take_approval(id, approval);
        }
        if matches!(self.tickets[id].state, State::Withdrawn { .. }) {
            self.tickets.set_state(id, State::Ready);
        }

        let bar = |reason| Some(Bar { run: run.clone(), reason });
        let bar = match obstacle {
            None => {
                self.take_text(spec);
                None
            }
            Some(Obstacle::Waits(reason)) => bar(reason),
            Some(Obstacle::LeftOut(reason)) => {
                self.revoke_leases(|lease| lease.ticket == *id && lease.run == *run, STOP_GRACE);
                if self.landings.iter().any(|it| it.ticket == *id && it.run == *run) {
                    self.abandon_landing_of(id);
                }
                bar(reason)
            }
        };
        self.enlist(id, run, rank, bar);
        self.clear_stale_claims(id, &claims);
    }

    /// A label that has been put on again starts a ticket afresh.
    fn take_approval(&mut self, id: &TicketId, approval: Approval) {
        let (state, tracking) = (&self.tickets[id].state, &self.tickets[id].tracking);
        let known = tracking.approval.as_ref();
        let is_new = known.is_some_and(|it| !it.is_carried && it.event != approval.event);
        let is_afresh = match state {
            State::Parked { .. } => is_new || !tracking.is_listed,
            State::Building { .. }
            | State::Candidate { .. }
            | State::Delivered(Delivery::PullRequest(_)) => false,
            _ => is_new,
        };
        if known != Some(&approval) {
            self.tickets.edit(id, |ticket| ticket.tracking.approval = Some(approval));
        }
        if is_afresh {
            self.tickets.edit(id, |ticket| ticket.start_afresh());
            self.tickets.set_state(id, State::Ready);
            self.note(id, "labelled again, so it starts afresh".to_owned());
        }
    }

    /// An edit costs a ticket its work, but takes no failure off its count.
    fn take_text(&mut self, spec: TicketSpec) {
        let id = &spec.id.clone();
        if self.tickets[id].state.is_settled() || self.is_in_hand(id) {
            return;
        }
        if self.is_edited(&spec) && self.tickets[id].attempts > 0 {
            self.revoke_leases(|lease| lease.ticket == *id, STOP_GRACE);
            self.tickets.edit(id, |ticket| {
                ticket.drop_design_and_work();
                if !matches!(ticket.state, State::Backoff { .. }) {
                    ticket.state = State::Ready;
                }
            });
            self.note(id, "its text has changed, so its work is set aside".to_owned());
        }
        self.tickets.define(spec);
    }

    fn enlist(&mut self, id: &TicketId, run: &RunId, rank: Rank, bar: Option<Bar>) {
        let ticket = &self.tickets[id];
        let rank = Rank { is_new: ticket.tracking.pull.is_none(), ..rank };
        let is_news = !ticket.tracking.is_listed || ticket.tracking.bar != bar;
        if !is_news && ticket.runs.get(run) == Some(&rank) {
            return;
        }
        if is_news && !ticket.state.is_settled() {
            self.note(id, bar.as_ref().map_or("ready", |bar| &bar.reason).to_owned());
        }
        self.tickets.edit(id, |ticket| {
            ticket.runs.insert(run.clone(), rank);
            (ticket.tracking.is_listed, ticket.tracking.bar) = (true, bar);
        });
    }

    fn obey(&mut self, Order { ticket, by, command }: Order) {
        let what = match &command {
            Command::Retry => "asks for a retry".to_owned(),
            Command::Cancel => "asks to cancel it".to_owned(),
            Command::Fix(text) => format!("asks for a fix: {}", one_line(text, 200)),
            Command::Approve => "approves it".to_owned(),
        };
        self.note(&ticket, format!("{by} {what}"));
        let outcome = match command {
            Command::Retry => self.retry(&ticket),
            Command::Cancel => self.cancel_ticket(&ticket),
            Command::Fix(_) | Command::Approve => Ok(()),
        };
        if let Err(refusal) = outcome {
            self.note(&ticket, refusal.to_string());
        }
    }

    /// Keeps a ticket from its scan run until a scan has seen its issue as it is now.
    pub(crate) fn await_scan(&mut self, id: &TicketId, repo: &RepoId) {
        let run = Source::Scan.run_id(repo);
        if self.tickets[id].runs.contains_key(&run) {
            let bar = Bar { run, reason: "waits for the next scan".to_owned() };
            self.tickets.edit(id, |ticket| ticket.tracking.bar = Some(bar));
        }
        self.touch(repo, id);
        self.want_scans(Trigger::Finish, |it| it == repo);
    }
}
