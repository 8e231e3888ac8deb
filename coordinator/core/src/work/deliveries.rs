//! What a landing means for its tickets, and for the tickets that wait for the base to move.
//!
//! A ticket whose gates fail through the fault of its base keeps its work, and is judged again when
//! the base has moved. A run that has nothing left with which to move it stops, and resuming that
//! run judges the ticket again too.

use agb_model::{Commit, RepoId, RunId, TicketId, Timestamp};

use super::state::Transition;
use super::{DeferralKind, Delivery, Event, Workload};
use crate::context::Context;
use crate::explain::{PullAction, TicketEvent, TicketNews};

/// A landing has put a clump's work where its owner wanted it.
#[derive(Clone)]
pub(crate) struct Delivered {
    pub(crate) run: RunId,
    pub(crate) lead: TicketId,
    pub(crate) delivery: Delivery,
    /// Whether this is a builder's new work, as opposed to an open pull request's.
    pub(crate) is_new_work: bool,
    pub(crate) is_rebase: bool,
}

impl Workload {
    pub(crate) fn record_delivery(&mut self, delivered: Delivered, cx: &Context) {
        let Delivered { run, lead, delivery, is_new_work, is_rebase } = delivered;
        let repo = self.runs[&run].repo.clone();
        for ticket in self.tickets.clump_of(&lead) {
            self.events.push(Event::Touched { repo: repo.clone(), ticket });
        }
        let url = match &delivery {
            Delivery::PullRequest(pull) => pull.url.clone(),
            Delivery::Merged { commit } => {
                let event = TicketEvent::Merged {
                    base: self.runs[&run].spec.base.to_string(),
                    commit: commit.clone(),
                };
                return self.record_merge(&repo, &lead, commit.clone(), &event, cx);
            }
        };
        let action = match self.tickets[&lead].issue.pull {
            _ if is_rebase => PullAction::Rebased,
            Some(_) => PullAction::Updated,
            None => PullAction::Opened,
        };
        self.deliver_clump(
            &lead,
            &delivery,
            &TicketEvent::Published { action, url: url.clone() },
            cx,
        );
        if is_new_work {
            self.notify(&lead, &TicketNews::Published { action, url: &url });
            if let Some(agent) = self.tickets[&lead].builder().cloned() {
                self.events.push(Event::BuildPublished { repo: repo.clone(), agent });
            }
            self.count_landing(&repo, &lead, cx);
        }
    }

    pub(super) fn record_merge(
        &mut self,
        repo: &RepoId,
        lead: &TicketId,
        commit: Commit,
        event: &TicketEvent,
        cx: &Context,
    ) {
        self.report_pull_end(lead, Some(commit.clone()));
        self.deliver_clump(lead, &Delivery::Merged { commit }, event, cx);
        self.follow_base(repo, cx);
        self.count_landing(repo, lead, cx);
    }

    pub(super) fn deliver_clump(
        &mut self,
        lead: &TicketId,
        delivery: &Delivery,
        event: &TicketEvent,
        cx: &Context,
    ) {
        for id in self.tickets.clump_of(lead) {
            self.note(&id, event, cx);
            self.tickets.deliver(&id, delivery.clone());
        }
        self.tickets.edit(lead, |ticket| ticket.begin_idle_hold(cx.now));
    }

    /// A batch fails with this candidate and passes without it, so it is to land by itself.
    pub(crate) fn suspect(&mut self, id: &TicketId, candidate: Commit, cx: &Context) {
        self.tickets.edit(id, |ticket| ticket.suspect = Some(candidate));
        self.note(id, &TicketEvent::Suspected, cx);
    }

    /// Adds the gates that flaked in a landing's check to the ticket's evidence.
    pub(crate) fn record_flakes(&mut self, id: &TicketId, flaky_gates: &[String]) {
        self.tickets.edit(id, |ticket| {
            for gate in ticket.judged.iter_mut().flat_map(|judged| &mut judged.evidence.gates) {
                gate.was_flaky |= flaky_gates.contains(&gate.name);
            }
        });
    }

    /// A repository's base has moved, so whatever failed through the old base's fault tries again.
    pub(crate) fn follow_base(&mut self, repo: &RepoId, cx: &Context) {
        let deferred = self.tickets.with_pulls().filter(|ticket| {
            let deferral = ticket.issue.pull_state.deferral.as_ref();
            deferral.is_some_and(|deferral| deferral.kind == DeferralKind::RedBase)
                && self.runs_of(ticket).any(|run| run.repo == *repo)
        });
        for id in deferred.map(|ticket| ticket.id.clone()).collect::<Vec<_>>() {
            self.tickets.edit(&id, |ticket| ticket.issue.pull_state.deferral = None);
        }
        for id in self.runs.active_ids(|run| run.is_running() && run.repo == *repo) {
            self.runs.edit(&id, |run| run.base_moved_at = Some(cx.now));
            self.judge_again(&id, cx);
        }
    }

    /// A build that began at `started_at` has found its base red, which may be old news by now.
    pub(crate) fn judge_again_if_base_moved(
        &mut self,
        run: &RunId,
        started_at: Timestamp,
        cx: &Context,
    ) {
        if self.runs[run].base_moved_at >= Some(started_at) {
            self.judge_again(run, cx);
        }
    }

    pub(super) fn judge_again(&mut self, run: &RunId, cx: &Context) {
        for id in self.tickets.awaiting_base(run).cloned().collect::<Vec<_>>() {
            self.tickets.transition(&id, Transition::JudgeAgain);
            self.note(&id, &TicketEvent::BaseMoved, cx);
        }
    }
}
