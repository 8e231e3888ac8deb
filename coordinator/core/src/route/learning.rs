//! What agb learns from the things that happen to tickets, and the choices that it makes by that.

use std::time::Duration;

use agb_model::{
    Advice, ChangeKind, Commit, Destination, GateRuns, Merge, Progress, PullLink, Remark, RepoId,
    Role, RunId, TaskId, TicketId, Tier,
};

use crate::explain::{LessonSource, Message, TicketEvent, TicketNews, TicketSubject};
use crate::fleet::Lease;
use crate::learn::{self, CallCost, Lesson, WatchedMerge};
use crate::work::{Call, Correction, Run};
use crate::{Core, Fact, schedule};

/// A kind of ticket that has had no call for this long starts afresh, since the models will be others.
const TIER_RETENTION: Duration = Duration::from_hours(180 * 24);

impl Core {
    /// Chooses the first tier of a build, if it is time to. It says whether that has changed its tier.
    pub(crate) fn choose_tier(&mut self, task: TaskId) -> bool {
        let Some(Lease { ticket, run, agent, .. }) = self.fleet.leases().get(&task) else {
            return false;
        };
        let Some(run) = self.work.runs().get(run).filter(|run| self.work.needs_tier(ticket, run))
        else {
            return false;
        };
        let agent = &self.fleet.agents()[agent];
        let is_served = |tier| schedule::is_tier_served(tier, &run.spec, agent, &self.cx);
        let kind = self.work.tickets().kind_of(ticket);
        let choice = self.learn.tiers.choose(&run.repo, kind, run.spec.policy.strikes, is_served);
        let has_moved = choice.tier != Tier::Cheap;
        let ticket = ticket.clone();
        self.with_work(|work, env| work.set_tier(&ticket, choice, env.cx));
        has_moved
    }

    /// Takes in what is new in a task's `progress`. `before` still has the report before it.
    pub(super) fn learn_from_progress(&mut self, before: &Lease, progress: &Progress) {
        let ticket = &before.ticket;
        let runs = progress.gate_runs.since(before.progress.gate_runs);
        if runs != GateRuns::default() {
            self.record(Fact::Gated(runs));
            self.work.count_gate_runs(ticket, runs);
        }
        for id in progress.lessons_given.difference(&before.progress.lessons_given) {
            self.learn.lessons.record_use(id, ticket, self.cx.now);
        }
        if progress.lesson != before.progress.lesson
            && let Some(advice) = progress.lesson.as_deref()
        {
            self.learn.lessons.forget_failed_rounds_of(ticket);
            self.keep_lesson(advice.clone(), LessonSource::FailedRound { ticket: ticket.clone() });
        }
    }

    /// A planner's call costs the same whichever tier builds, so it is part of no trial.
    pub(super) fn learn_from_call(&mut self, ticket: &TicketId, run: &RunId, call: &Call) {
        let tickets = self.work.tickets();
        let Some(run) = self.work.runs().get(run) else { return };
        if call.role == Role::Plan || call.miss.is_some() || tickets.get(ticket).is_none() {
            return;
        }
        let serves =
            |tier: &Tier| self.cx.pools.serving(*tier).iter().any(|way| way.model == call.model);
        let own_tier = tickets.route(ticket).tier;
        let tier = Tier::ALL.into_iter().find(serves).unwrap_or(own_tier);
        let cost = CallCost { tier, dollars: call.usage.cost };
        self.learn.tiers.charge(
            (&run.repo, tickets.kind_of(ticket)),
            ticket,
            own_tier,
            cost,
            self.cx.now,
        );
    }

    pub(super) fn learn_from_remarks(&mut self, ticket: &TicketId, points: &[Remark]) {
        for (by, advice) in learn::advice_in(points, &self.work.tickets()[ticket].hold.diff) {
            self.learn_from_correction(ticket, Correction { by: by.to_owned(), advice });
        }
    }

    pub(super) fn learn_from_correction(
        &mut self,
        ticket: &TicketId,
        Correction { by, advice }: Correction,
    ) {
        if let Some(pull) = &self.work.tickets()[ticket].issue.pull {
            let url = pull.url.clone();
            self.keep_lesson(advice, LessonSource::Correction { ticket: ticket.clone(), by, url });
        }
    }

    pub(super) fn learn_from_pull_end(
        &mut self,
        ticket: TicketId,
        kind: ChangeKind,
        pull: PullLink,
        merged_as: Option<Commit>,
    ) {
        self.record(Fact::PullEnded { url: pull.url, is_merged: merged_as.is_some() });
        let Some(repo) = self.run_of(&ticket).map(|run| run.repo.clone()) else { return };
        match merged_as {
            Some(commit) => {
                let at = self.cx.now;
                self.learn.reverts.watch(WatchedMerge {
                    repo,
                    ticket,
                    kind,
                    commit,
                    pull: pull.number,
                    at,
                });
            }
            None => self.count_against(&ticket, &repo, kind),
        }
    }

    /// A scan has found that `revert` undoes the commit `merged`.
    pub(super) fn follow_revert(&mut self, repo: &RepoId, merged: &Commit, revert: Commit) {
        let Some(stop) =
            self.learn.reverts.record_revert(repo, merged, revert.clone(), self.cx.now)
        else {
            return;
        };
        let ticket = &stop.ticket;
        self.count_against(ticket, repo, stop.kind);
        self.record(Fact::Reverted {
            ticket: ticket.clone(),
            kind: stop.kind,
            revert: revert.clone(),
        });
        self.note(ticket, &TicketEvent::Reverted(revert.clone()));
        let merges_by_itself = |run: &Run| run.repo == *repo && run.spec.merge == Merge::Auto;
        if self.work.runs().active().any(merges_by_itself) {
            let title = TicketEvent::Reverted(revert).to_string();
            let subject = TicketSubject { id: ticket, title: &title, run: None, url: None };
            let message = Message::about_ticket(&subject, &TicketNews::Reverted(stop.kind));
            self.tracker.notifications_mut().enqueue(&message, &self.cx);
        }
    }

    pub(super) fn forget_old_learning(&mut self) {
        self.learn.lessons.forget_unused(self.cx.now);
        self.learn.reverts.forget_old_merges(&self.cx);
        self.learn.tiers.forget_before(self.cx.now - TIER_RETENTION);
    }

    /// A ticket's work has turned out not to be wanted.
    fn count_against(&mut self, ticket: &TicketId, repo: &RepoId, kind: ChangeKind) {
        self.learn.tiers.end_trial((repo, kind), ticket, false);
        self.learn.lessons.forget_failed_rounds_of(ticket);
    }

    fn keep_lesson(&mut self, advice: Advice, source: LessonSource) {
        let Some(run) = source.ticket().and_then(|ticket| self.run_of(ticket)) else { return };
        let name = match &run.spec.destination {
            Destination::Forge(project) => project.repo.to_string(),
            Destination::Checkout { path, .. } => path.display().to_string(),
        };
        // A project that is full of its owner's lessons learns no more.
        _ = self.learn.lessons.keep(Lesson::new(
            run.repo.clone(),
            name,
            advice,
            source,
            self.cx.now,
        ));
    }

    fn run_of(&self, ticket: &TicketId) -> Option<&Run> {
        self.work.runs_of(self.work.tickets().get(ticket)?).next()
    }
}
