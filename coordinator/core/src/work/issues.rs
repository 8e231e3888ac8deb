//! Keeping tickets in line with what scans see of their issues.
//!
//! Every labelled issue becomes a ticket of its project's scan run, with a bar on it if it may not
//! be built. Seeing the same again changes nothing, and stores nothing.

use agb_model::{
    AgentName, Approval, PullLink, Rank, RepoId, RunId, RunSpec, Source, TicketId, TicketSpec,
};

use super::issue::scan_and_burn;
use super::state::Transition;
use super::{Bar, Delivery, Env, Event, Notice, Run, State, Ticket, Workload};
use crate::context::Context;
use crate::explain::{BreakUp, ProjectWait, TicketEvent};
use crate::mutant::Mutant;

/// An open issue with the ready label, as a scan saw it.
#[derive(Clone)]
pub struct IssueSnapshot {
    pub ticket: TicketSpec,
    pub rank: Rank,
    pub obstacle: Option<Obstacle>,
    /// The project's open issues that block it.
    pub blockers: Vec<TicketId>,
    /// This is set if its label was checked, and a maintainer put it on.
    pub approval: Option<Approval>,
    /// The open pull request from its branch.
    pub pull: Option<PullLink>,
    /// The fleet's machines that its labels name.
    pub claims: Vec<AgentName>,
}

#[derive(Clone)]
pub enum Obstacle {
    /// It may not start yet. A build under way goes on.
    Waits(String),
    /// It waits only for blockers that have open pull requests of agb's, and may be built on those.
    InReview(String),
    /// It is not agb's to build, so a build under way stops.
    LeftOut(String),
}

impl Ticket {
    /// Whether it is in a repository's scan run or in its burn.
    pub(super) fn follows_scans_of(&self, repo: &RepoId) -> bool {
        scan_and_burn(repo).iter().any(|run| self.runs.contains_key(run))
    }
}

impl Workload {
    /// Starts a project's scan run if it has ended, and has it follow `spec` from now on.
    pub(crate) fn feed_scan_run(&mut self, repo: &RepoId, spec: RunSpec, env: Env) {
        let id = Source::Scan.run_id(repo);
        if !self.runs.is_running(&id) {
            self.start_run(Run::new(spec, env.cx.now), env);
            return self.review_claims(&id);
        }
        let run = self.runs[&id].clone();
        if run.spec.check_digest() != spec.check_digest() || run.spec.base != spec.base {
            self.events.push(Event::ChecksOutdated(id.clone()));
            self.judge_again(&id, env.cx);
        }
        if run.spec != spec {
            self.start_run(Run { spec, ..run }, env);
        }
    }

    /// Records an issue, and says whether it did. With `joins_scan_run` it becomes a ticket of the
    /// scan run. Without, it is ignored unless it is in that run or in the burn already.
    pub(crate) fn record_issue(
        &mut self,
        repo: &RepoId,
        issue: IssueSnapshot,
        joins_scan_run: bool,
        env: Env,
    ) -> bool {
        let IssueSnapshot { ticket: spec, rank, obstacle, blockers, approval, pull, .. } = issue;
        let id = &spec.id.clone();
        if !joins_scan_run && !self.follows_scans_of(id, repo) {
            return false;
        }
        if self.tickets.get(id).is_none() {
            self.tickets.define(spec.clone());
            self.tickets.transition(id, Transition::Unblock);
        }
        if let Some(pull) = pull
            && self.tickets[id].issue.pull.is_none()
            && !self.is_in_flight(id, env)
        {
            self.events.push(Event::RevokeLeases(id.clone()));
            let event = TicketEvent::PullFound { url: pull.url.clone() };
            self.deliver_clump(id, &Delivery::PullRequest(pull), &event, env.cx);
        }
        if let Some(approval) = approval {
            self.record_label(id, approval, env.cx);
        }
        if matches!(self.tickets[id].state(), State::Withdrawn { .. }) {
            self.tickets.transition(id, Transition::Reopen);
        }
        let may_stack = self.may_build_on(&blockers, repo);
        if self.tickets[id].issue.blockers != blockers {
            self.tickets.edit(id, |ticket| ticket.issue.blockers = blockers);
            self.tickets.set_collision(id, None);
        }
        let is_lifted =
            |obstacle: &Obstacle| may_stack && matches!(obstacle, Obstacle::InReview(_));
        let bar = match obstacle.filter(|obstacle| !is_lifted(obstacle)) {
            None => {
                self.record_text(spec, env);
                None
            }
            Some(Obstacle::Waits(reason) | Obstacle::InReview(reason)) => {
                Some(Bar::new(repo, reason))
            }
            Some(Obstacle::LeftOut(reason)) => {
                self.leave_out(id, repo, env);
                Some(Bar::new(repo, reason))
            }
        };
        self.list(id, repo, joins_scan_run.then_some(rank), bar, env.cx);
        true
    }

    /// An issue has been closed, or has lost its ready label.
    pub(crate) fn record_departure(
        &mut self,
        id: &TicketId,
        repo: &RepoId,
        reason: String,
        env: Env,
    ) {
        // A pull request that is being opened is looked at again by the next scan.
        if self.tickets.get(id).is_none() || !self.drop_landing(id, env) {
            return;
        }
        let ticket = &self.tickets[id];
        let is_untouched =
            ticket.attempts == 0 && ticket.delivery().is_none() && ticket.issue.notice.is_none();
        let bar = ticket.follows_scans_of(repo).then(|| Bar::new(repo, reason.clone()));
        if !ticket.state().is_settled() {
            self.withdraw(id, reason.clone(), env.cx);
        }
        self.tickets.edit(id, |ticket| {
            ticket.issue.is_listed = false;
            ticket.issue.bar = bar;
        });

        // There is nothing to remember of an issue that agb never worked on.
        for run in scan_and_burn(repo).iter().filter(|_| is_untouched) {
            if self.tickets.get(id).is_some_and(|ticket| ticket.runs.contains_key(run)) {
                self.dismiss(id, run, env);
                if self.runs[run].is_burn() {
                    self.runs.edit(run, |run| _ = run.left_out.insert(id.short(), reason.clone()));
                }
            }
        }
    }

    /// Keeps a ticket from its scan run and its burn until a scan has seen its issue as it is now.
    pub(crate) fn await_scan(&mut self, id: &TicketId, repo: &RepoId) {
        if self.follows_scans_of(id, repo) {
            let bar = Bar::new(repo, ProjectWait::Unscanned(None).to_string());
            self.tickets.edit(id, |ticket| ticket.issue.bar = Some(bar));
        }
        self.events.push(Event::Touched { repo: repo.clone(), ticket: id.clone() });
        self.events.push(Event::ScanWanted(repo.clone()));
    }

    /// The previous primary may have done more than is known here. So no issue is built, published
    /// or merged before a scan has seen it.
    pub(crate) fn await_scans_after_failover(&mut self) {
        for id in self.tickets.with_pulls().map(|ticket| ticket.id.clone()).collect::<Vec<_>>() {
            self.forget_snapshot(&id);
        }
        if Mutant::NewPrimarySkipsScan.is_active() {
            return;
        }
        for run in self.runs.running_ids() {
            let repo = self.runs[&run].repo.clone();
            for id in self.tickets.unsettled(&run).cloned().collect::<Vec<_>>() {
                self.await_scan(&id, &repo);
            }
        }
    }

    /// A ticket's landing has ended. If the ticket is barred, only that landing kept its claim.
    pub(crate) fn review_claim(&mut self, id: &TicketId) {
        if self.tickets.get(id).is_some_and(|ticket| ticket.issue.bar.is_some()) {
            for member in self.tickets.clump_of(id) {
                self.tickets.mark_changed(&member);
            }
        }
    }

    /// Records what an issue is about to be told, and returns what it was told before.
    pub(crate) fn replace_notice(&mut self, id: &TicketId, notice: Notice) -> Option<Notice> {
        let mut earlier = None;
        self.tickets.edit(id, |ticket| earlier = ticket.issue.notice.replace(Box::new(notice)));
        earlier.map(|notice| *notice)
    }

    fn follows_scans_of(&self, id: &TicketId, repo: &RepoId) -> bool {
        self.tickets.get(id).is_some_and(|ticket| ticket.follows_scans_of(repo))
    }

    /// Whether a repository's runs build on pull requests, and each of `blockers` has one.
    fn may_build_on(&self, blockers: &[TicketId], repo: &RepoId) -> bool {
        let stacks = |id: &RunId| self.runs.is_running(id) && self.runs[id].builds_on_pulls();
        let has_pull = |id| self.tickets.with_open_pull(self.tickets.lead_of(id)).is_some();
        scan_and_burn(repo).iter().any(stacks) && blockers.iter().all(has_pull)
    }

    /// A ready label that has been put on again starts a ticket afresh.
    fn record_label(&mut self, id: &TicketId, approval: Approval, cx: &Context) {
        let ticket = &self.tickets[id];
        let known = ticket.issue.approval.as_ref();
        let is_new = known.is_some_and(|known| !known.is_carried && known.event != approval.event);
        let starts_afresh = match ticket.state() {
            state if state.is_handed_over() => is_new || !ticket.issue.is_listed,
            // The label is no consent, and no reason to have finished work reviewed again.
            State::AwaitingConsent { .. } => false,
            state => is_new && Transition::Relabel.is_legal_from(state),
        };
        if known != Some(&approval) {
            self.tickets.edit(id, |ticket| ticket.issue.approval = Some(approval));
        }
        if starts_afresh {
            self.tickets.edit(id, |ticket| {
                ticket.start_afresh();
                ticket.renew_budget();
                ticket.transition(Transition::Relabel);
            });
            self.note(id, &TicketEvent::Relabelled, cx);
        }
    }

    /// An edit to an issue costs its ticket its work, but takes no failure off its count.
    fn record_text(&mut self, spec: TicketSpec, env: Env) {
        let id = &spec.id.clone();
        let is_edited = self.tickets[id].delivery().is_some() && self.tickets.is_edited(&spec);
        if self.tickets[id].issue.is_edited != is_edited {
            self.tickets.edit(id, |ticket| ticket.issue.is_edited = is_edited);
        }
        if self.tickets[id].state().is_settled() || self.is_in_use(id, env) {
            return;
        }
        if self.tickets.is_edited(&spec) && self.tickets[id].attempts > 0 {
            self.break_up(id, &BreakUp::Changed(id.clone()), env);
            self.events.push(Event::RevokeLeases(id.clone()));
            self.tickets.edit(id, |ticket| {
                ticket.drop_design_and_work();
                if !matches!(ticket.state(), State::Backoff { .. }) {
                    ticket.transition(Transition::RebuildForNewText);
                }
            });
            self.note(id, &TicketEvent::TextChanged, env.cx);
        }
        let earlier = self.tickets.spec(id).waivers;
        self.tickets.define(spec);
        self.follow_waivers(id, earlier, env.cx);
    }

    /// Stops what the scan run and the burn are doing with an issue that is not agb's to build.
    fn leave_out(&mut self, id: &TicketId, repo: &RepoId, env: Env) {
        let runs = scan_and_burn(repo);
        let is_landing = env.landings.run_landing(id).is_some_and(|run| runs.contains(run));
        self.events.push(Event::RevokeLeasesIn(id.clone(), runs));
        if is_landing {
            self.drop_landing(id, env);
        }
        self.break_up(id, &BreakUp::LeftOut(id.clone()), env);
    }

    /// Marks an issue as open and labelled. With a `rank`, it takes that place in the scan run.
    fn list(
        &mut self,
        id: &TicketId,
        repo: &RepoId,
        rank: Option<Rank>,
        bar: Option<Bar>,
        cx: &Context,
    ) {
        let ticket = &self.tickets[id];
        let place = rank.map(|rank| {
            (Source::Scan.run_id(repo), Rank { is_new: ticket.issue.pull.is_none(), ..rank })
        });
        let is_news = !ticket.issue.is_listed || ticket.issue.bar != bar;
        let has_moved =
            place.as_ref().is_some_and(|(run, rank)| ticket.runs.get(run) != Some(rank));
        if !is_news && !has_moved {
            return;
        }
        if is_news && !ticket.state().is_settled() {
            let event = bar
                .as_ref()
                .map_or(TicketEvent::Ready, |bar| TicketEvent::Barred(bar.reason.clone()));
            self.note(id, &event, cx);
        }
        self.tickets.edit(id, |ticket| {
            ticket.runs.extend(place);
            ticket.issue.is_listed = true;
            ticket.issue.bar = bar;
        });
    }
}
