//! Taking in what a scan saw. Seeing the same again changes nothing, and stores nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use agb_layout::Layout;
use agb_model::{
    AgentName, Approval, Bookmark, Commit, Destination, PullLink, Rank, RepoId, RunId, RunSpec,
    Source, TicketId, TicketSpec,
};

use super::{Bar, CommentCommand, Trigger, queues_of};
use crate::run::STOP_GRACE;
use crate::ticket::State;
use crate::{Core, Delivery, LabelSwap, PullSnapshot, Run};

pub struct ScanResult {
    /// The scan run's, unless the scan was only for a burn.
    pub spec: Option<RunSpec>,
    pub forge_id: u64,
    /// The tip of the base, unless it was not fetched.
    pub base: Option<Commit>,
    /// Of that tip. It is the same one for as long as the tip is.
    pub layout: Option<Arc<Layout>>,
    /// Every open issue with the ready label.
    pub issues: Vec<IssueSnapshot>,
    /// The watched issues that are no longer among those, with the reasons.
    pub departures: BTreeMap<TicketId, String>,
    /// The parked issues that hold files or await an answer, and have been closed.
    pub closed_while_parked: Vec<TicketId>,
    /// The numbers of the open pull requests on agb's branches.
    pub open_pulls: BTreeSet<u64>,
    /// The known pull requests that are no longer among those.
    pub ended_pulls: BTreeMap<TicketId, PullEnd>,
    /// Of those that are, by the ticket whose branch each is on. An error says why it is not known.
    pub pulls: BTreeMap<TicketId, Result<PullSnapshot, String>>,
    pub orders: Vec<CommentCommand>,
    /// Past the comments that gave those orders.
    pub bookmark: Bookmark,
}

pub struct IssueSnapshot {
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

impl Core {
    /// Returns what it decided, in words.
    pub(super) fn take_findings(&mut self, repo: &RepoId, findings: ScanResult) -> Vec<String> {
        let run = Source::Scan.run_id(repo);
        if let Some(why) = self.reason_to_defer(&run, &findings) {
            return vec![format!("nothing, since {why}")];
        }
        let ScanResult { issues, departures, mut open_pulls, ended_pulls, orders, .. } = findings;
        let (noted, mut unknown) = (self.output.notes.len(), Vec::new());
        let fed = findings.spec.is_some().then_some(&run);
        findings.spec.into_iter().for_each(|spec| self.feed_run(&run, spec));

        let mut touched = self.scans[repo].now.touched.clone();
        // Its landing finds that out too, and knows whether the tree was tested.
        let merged = ended_pulls.iter().filter(|(_, end)| matches!(end, PullEnd::Merged(_)));
        touched.extend(merged.map(|(id, _)| id).filter(|id| self.is_being_merged(id)).cloned());
        let pulls_of_touched = touched.iter().filter_map(|id| self.tickets.get(id));
        open_pulls
            .extend(pulls_of_touched.filter_map(|it| Some(it.tracking.pull.as_ref()?.number)));
        for (id, end) in ended_pulls.into_iter().filter(|(id, _)| !touched.contains(id)) {
            self.take_pull_end(&id, repo, end);
        }
        for (id, reason) in departures {
            if !touched.contains(&id) && self.pending_swap(&id) != Some(LabelSwap::Ready) {
                self.take_departure(&id, repo, reason);
            }
        }
        for id in findings.closed_while_parked {
            if self.tickets.get(&id).is_some_and(|ticket| ticket.state.is_parked()) {
                self.withdraw(&id, "the issue was closed".to_owned());
            }
        }
        for sighting in issues {
            let id = &sighting.ticket.id;
            let is_wanted = fed.is_some() || self.is_queued(id, repo);
            if is_wanted && !touched.contains(id) && self.pending_swap(id).is_none() {
                self.take_sighting(repo, fed, sighting);
            }
        }
        for order in orders {
            match self.tickets.get(&order.ticket) {
                Some(_) => self.obey(order),
                None => unknown.push(order.ticket),
            }
        }
        self.note_shared_pulls(repo, &findings.pulls);
        // After the orders, which were given about what was there before.
        for (id, sight) in findings.pulls.into_iter().filter(|(id, _)| !touched.contains(id)) {
            self.take_sight(&id, sight);
        }

        if let Some(layout) = findings.layout.filter(|_| !self.scans[repo].now.has_missed_merge) {
            self.take_layout(repo, layout);
            self.explore_if_stale(repo);
        }
        if findings.base.as_ref().zip(self.scans[repo].base.as_ref()).is_some_and(|(a, b)| a != b) {
            self.take_landing_in(repo);
        }
        if let Some(scans) = self.scans.get_mut(repo) {
            (scans.forge_id, scans.bookmark) = (Some(findings.forge_id), Some(findings.bookmark));
            let tip = findings.base.as_ref().filter(|_| !scans.now.has_missed_merge);
            scans.base_alarm.take_if(|(at, _)| tip.is_some_and(|tip| tip != at));
            (scans.base, scans.open_pulls, scans.now.is_fresh) = (findings.base, open_pulls, true);
        }
        let notes = self.output.notes[noted..].iter().map(|(id, note)| (id, note.text.as_str()));
        let unknown = unknown.iter().map(|id| (id, "a command is ignored: it is not labelled"));
        notes.chain(unknown).map(|(id, what)| format!("#{}: {what}", id.short())).collect()
    }

    /// A pull request is seen to under the issue whose branch it is on. One that has come apart from
    /// that issue's clump would wait for a sight of it for ever.
    fn note_shared_pulls(
        &mut self,
        repo: &RepoId,
        pulls: &BTreeMap<TicketId, Result<PullSnapshot, String>>,
    ) {
        let unseen = self.tickets.proposals().filter(|it| !pulls.contains_key(&it.id));
        let shared = unseen.filter(|it| self.is_queued(&it.id, repo)).filter_map(|ticket| {
            let number = ticket.tracking.pull.as_ref()?.number;
            let (owner, _) =
                pulls.iter().find(|(_, it)| it.as_ref().is_ok_and(|it| it.number == number))?;
            Some((ticket.id.clone(), format!("goes with {}", owner.cited())))
        });
        for (id, why) in shared.collect::<Vec<_>>() {
            self.take_sight(&id, Err(why));
        }
    }

    fn reason_to_defer(&self, run: &RunId, findings: &ScanResult) -> Option<String> {
        if self.meta.mode.is_draining() {
            return Some("the pool is draining".to_owned());
        }
        if findings.spec.is_some() && self.active_runs.contains(run) && !self.is_running(run) {
            return Some("its run is still stopping".to_owned());
        }
        // Or an issue would be built under both names.
        let Destination::Forge(project) = &findings.spec.as_ref()?.destination else { return None };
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

    /// Whether a ticket is in a project's scan run or in its burn.
    fn is_queued(&self, id: &TicketId, repo: &RepoId) -> bool {
        let runs = self.tickets.get(id).map(|ticket| &ticket.runs);
        runs.is_some_and(|runs| queues_of(repo).iter().any(|run| runs.contains_key(run)))
    }

    fn take_departure(&mut self, id: &TicketId, repo: &RepoId, reason: String) {
        // A pull request that is being opened is looked at again by the next scan.
        if self.tickets.get(id).is_none() || !self.abandon_landing_of(id) {
            return;
        }
        let ticket = &self.tickets[id];
        let is_untouched = ticket.attempts == 0 && ticket.delivery().is_none();
        let bar = self.is_queued(id, repo).then(|| Bar::new(repo, reason.clone()));
        if !ticket.state.is_settled() {
            self.withdraw(id, reason.clone());
        }
        self.tickets.edit(id, |it| (it.tracking.is_listed, it.tracking.bar) = (false, bar));
        if !is_untouched || self.tickets[id].tracking.told.is_some() {
            return;
        }
        for run in queues_of(repo) {
            if self.tickets.get(id).is_some_and(|ticket| ticket.runs.contains_key(&run)) {
                self.dismiss(id, &run);
                if self.runs[&run].is_burn() {
                    self.runs
                        .get_mut(&run)
                        .map(|run| run.left_out.insert(id.short(), reason.clone()));
                }
            }
        }
    }

    pub(crate) fn withdraw(&mut self, id: &TicketId, reason: String) {
        self.abandon_ticket(id, State::Withdrawn { reason: reason.clone() }, reason);
    }

    fn take_pull_end(&mut self, id: &TicketId, repo: &RepoId, end: PullEnd) {
        let pull = self.tickets.get(id).and_then(|ticket| ticket.tracking.pull.as_ref());
        let Some(number) = pull.map(|pull| pull.number) else { return };
        match end {
            PullEnd::Merged(commit) if self.abandon_landing_of(id) => {
                self.revoke_leases_of(id);
                let note = format!("its pull request #{number} was merged");
                self.take_merge(repo, id, Delivery::Merged { commit }, &note);
            }
            PullEnd::Closed if self.abandon_landing_of(id) => {
                let reason = format!("its pull request #{number} was closed without being merged");
                let ticket = &self.tickets[id];
                let is_its_work =
                    ticket.delivery().is_some() || ticket.tracking.proposal.errand.is_some();
                match (is_its_work, ticket.tracking.is_listed) {
                    (false, _) => self.note(id, reason),
                    (true, false) => self.withdraw(id, reason),
                    (true, true) => self.park(id, reason),
                }
                self.tickets.edit(id, |ticket| {
                    ticket.set_pull(None);
                    ticket.judged.iter_mut().for_each(|judged| judged.is_outdated = false);
                    (ticket.hold.rests_since, ticket.hold.has_built) = (None, false);
                });
            }
            PullEnd::Merged(_) | PullEnd::Closed => {}
        }
    }

    /// `fed` is the scan run, if the ticket is to join it.
    fn take_sighting(&mut self, repo: &RepoId, fed: Option<&RunId>, sighting: IssueSnapshot) {
        let IssueSnapshot { ticket: spec, rank, obstacle, approval, pull, claims } = sighting;
        let id = &spec.id.clone();
        if self.tickets.get(id).is_none() {
            self.tickets.define(spec.clone());
            self.tickets.set_state(id, State::Ready);
        }
        if let Some(pull) = pull
            && self.tickets[id].tracking.pull.is_none()
            && !self.is_in_flight(id)
        {
            self.revoke_leases_of(id);
            let note = format!("its pull request is open: {}", pull.url);
            self.deliver_clump(id, Delivery::PullRequest(pull), &note);
        }
        if let Some(approval) = approval {
            self.take_approval(id, approval);
        }
        if matches!(self.tickets[id].state, State::Withdrawn { .. }) {
            self.tickets.set_state(id, State::Ready);
        }

        let (bar, runs) = (|reason| Some(Bar::new(repo, reason)), queues_of(repo));
        let is_own = |run: &RunId| runs.contains(run);
        let bar = match obstacle {
            None => {
                self.take_text(spec);
                None
            }
            Some(Obstacle::Waits(reason)) => bar(reason),
            Some(Obstacle::LeftOut(reason)) => {
                self.revoke_leases(|lease| lease.ticket == *id && is_own(&lease.run), STOP_GRACE);
                if self.landing_of(id).is_some_and(|landing| is_own(&landing.run)) {
                    self.abandon_landing_of(id);
                }
                self.break_up(id, &format!("{} is left out", id.cited()));
                bar(reason)
            }
        };
        self.enlist(id, fed, rank, bar);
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
            | State::Joined
            | State::Candidate { .. }
            | State::Delivered(Delivery::PullRequest(_)) => false,
            _ => is_new,
        };
        if known != Some(&approval) {
            self.tickets.edit(id, |ticket| ticket.tracking.approval = Some(approval));
        }
        if is_afresh {
            self.tickets.edit(id, |ticket| {
                ticket.start_afresh();
                ticket.renew_budget();
            });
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
            self.break_up(id, &format!("{} has changed", id.cited()));
            self.revoke_leases_of(id);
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

    fn enlist(&mut self, id: &TicketId, run: Option<&RunId>, rank: Rank, bar: Option<Bar>) {
        let ticket = &self.tickets[id];
        let rank = Rank { is_new: ticket.tracking.pull.is_none(), ..rank };
        let is_news = !ticket.tracking.is_listed || ticket.tracking.bar != bar;
        if !is_news && run.is_none_or(|run| ticket.runs.get(run) == Some(&rank)) {
            return;
        }
        if is_news && !ticket.state.is_settled() {
            self.note(id, bar.as_ref().map_or("ready", |bar| &bar.reason).to_owned());
        }
        self.tickets.edit(id, |ticket| {
            ticket.runs.extend(run.map(|run| (run.clone(), rank)));
            (ticket.tracking.is_listed, ticket.tracking.bar) = (true, bar);
        });
    }

    /// Keeps a ticket from its scan run and its burn until a scan has seen its issue as it is now.
    pub(crate) fn await_scan(&mut self, id: &TicketId, repo: &RepoId) {
        if self.is_queued(id, repo) {
            let bar = Bar::new(repo, "waits for the next scan".to_owned());
            self.tickets.edit(id, |ticket| ticket.tracking.bar = Some(bar));
        }
        self.touch(repo, id);
        self.want_scans(Trigger::Finish, |it| it == repo);
    }
}
