//! The merge queue, which takes a candidate to the base: compose, check, deliver.
//!
//! Each repository has one landing at a time, of one candidate or a [batch] of them. Only a commit
//! whose tree passed a check is delivered, and only onto the commit that it was composed on. If the
//! base has moved, the landing starts over. Merging an open pull request is a landing like any
//! other, which [`gate`] allows.
//!
//! The queue reads tickets and never changes one. It reports what came of a landing as an [`Event`].

mod batch;
mod checks;
mod effects;
mod gate;
mod landing;
mod outbox;
mod passes;
mod pulls;
mod queue;
mod stacked;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use agb_model::{Commit, Failure, Remark, RepoId, RunId, TicketId};

pub use self::batch::Composition;
#[cfg(test)]
pub(crate) use self::batch::QueueEntry;
pub(crate) use self::gate::{
    Next, has_merges_left, is_pull_moving, next_for, responsible_run, risk_of,
};
pub(crate) use self::landing::Landing;
pub(crate) use self::landing::{Purpose, Step, UnprovenMerge};
pub use self::outbox::{Effect, EffectId, EffectInput, EffectResult, KnownHead};
pub(crate) use self::outbox::{Outbox, PendingEffect};
pub(crate) use self::passes::Pass;
use self::passes::Passes;
pub(crate) use self::pulls::turn_in;
use crate::context::Context;
use crate::explain::{Alarm, Hindrance, Risk, RunStop, TicketEvent};
use crate::fleet::Fleet;
use crate::learn::Reverts;
use crate::mutant::Mutant;
use crate::table::{Changes, Table};
use crate::tracker::Scans;
use crate::work::{Delivered, Landings, Push, Workload};

#[derive(Clone)]
pub(crate) struct MergeQueue {
    landings: Table<Landing>,
    outbox: Outbox,
    passes: Passes,
    /// Each repository's latest merge, if no check has seen the tree that it gave the base.
    unproven: BTreeMap<RepoId, UnprovenMerge>,
    /// The tickets that were landing when [`Self::take_departed`] was last called.
    queued: BTreeSet<TicketId>,
    events: Vec<Event>,
}

/// What the merge queue reads besides itself.
#[derive(Clone, Copy)]
pub(crate) struct Env<'a> {
    pub(crate) cx: &'a Context,
    pub(crate) fleet: &'a Fleet,
    pub(crate) work: &'a Workload,
    pub(crate) reverts: &'a Reverts,
    pub(crate) scans: &'a Scans,
}

#[derive(Clone)]
pub(crate) enum Event {
    Note(TicketId, TicketEvent),
    Alarm(Alarm),
    Delivered(Delivered),
    /// A builder's work has been pushed as this head. Its delivery is reported next.
    Publishing(TicketId, Commit),
    Pushed(TicketId, Push),
    /// A candidate was not published, because of these remarks.
    Commented(TicketId, Vec<Remark>),
    /// A fix round's candidate does not go on top of what a person has pushed meanwhile.
    Overtaken {
        repo: RepoId,
        ticket: TicketId,
    },
    /// Issues of this repository may have been closed, and its pull requests retargeted.
    Tidied(RepoId),
    /// A builder's candidate has failed to land.
    CandidateFailed {
        ticket: TicketId,
        run: RunId,
        failure: Failure,
    },
    /// An open pull request has failed to merge, or to be rebased.
    PullFailed {
        ticket: TicketId,
        run: RunId,
        failure: Failure,
    },
    AuditFailed {
        repo: RepoId,
        ticket: TicketId,
        alarm: Alarm,
    },
    /// A batch fails with this candidate, and passes without it.
    Suspected {
        ticket: TicketId,
        candidate: Commit,
    },
    FixRoundWanted {
        ticket: TicketId,
        run: RunId,
    },
    /// This is what `auto` would have done with `head`. With no risk, it would have merged.
    Shadowed {
        ticket: TicketId,
        head: Commit,
        risk: Option<Risk>,
    },
    /// The forge has put a pull request in its own merge queue.
    QueuedByForge(TicketId),
    /// A pull request is no longer as the last scan saw it.
    PullOutdated {
        repo: RepoId,
        ticket: TicketId,
    },
    Withdrawn {
        ticket: TicketId,
        reason: String,
    },
    NeedsCurrentBranches(RunId),
    LeftoversFiled {
        run: RunId,
        url: String,
    },
    StopRun(RunId, RunStop),
}

/// What the store has of the merge queue.
pub(crate) struct Stored {
    pub(crate) landings: Table<Landing>,
    pub(crate) effects: Table<PendingEffect>,
    pub(crate) last_effect: u64,
    pub(crate) passes: Table<Pass>,
    pub(crate) unproven: BTreeMap<RepoId, UnprovenMerge>,
}

impl MergeQueue {
    pub(crate) fn restore(stored: Stored) -> Self {
        Self {
            queued: tickets_in(&stored.landings),
            landings: stored.landings,
            outbox: Outbox::restore(stored.effects, stored.last_effect),
            passes: Passes::restore(stored.passes),
            unproven: stored.unproven,
            events: Vec::new(),
        }
    }

    pub(crate) fn collect_changes<Record>(&mut self, changes: &mut Changes<Record>)
    where
        Record: From<Arc<Landing>> + From<Arc<Pass>> + From<Arc<PendingEffect>>,
    {
        self.landings.collect_changes(changes);
        self.passes.collect_changes(changes);
        self.outbox.collect_changes(changes);
    }

    pub(crate) fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// Returns the tickets that have left the queue since the last call, in whatever way.
    pub(crate) fn take_departed(&mut self) -> Vec<TicketId> {
        let earlier = std::mem::replace(&mut self.queued, tickets_in(&self.landings));
        earlier.difference(&self.queued).cloned().collect()
    }

    pub(crate) fn landings(&self) -> &Table<Landing> {
        &self.landings
    }

    pub(crate) fn outbox(&self) -> &Outbox {
        &self.outbox
    }

    pub(crate) fn unproven(&self) -> &BTreeMap<RepoId, UnprovenMerge> {
        &self.unproven
    }

    pub(crate) fn landing_of(&self, ticket: &TicketId) -> Option<&Landing> {
        self.landings.iter().find(|landing| landing.entry(ticket).is_some())
    }

    pub(crate) fn has_landing_in(&self, run: &RunId) -> bool {
        self.landings.iter().any(|landing| landing.run == *run)
    }

    /// Whether a forge has been asked to merge the pull request that `lead` has, or is about to be.
    pub(crate) fn is_being_merged(&self, lead: &TicketId) -> bool {
        self.landing_of(lead).is_some_and(|landing| {
            landing.purpose == Purpose::Merge
                && landing.lead.ticket == *lead
                && matches!(landing.step, Step::Delivering(_))
        })
    }

    /// Whether a check is about to be wanted for `repo`.
    pub(crate) fn is_composing(&self, repo: &RepoId) -> bool {
        self.landings.get(repo).is_some_and(|landing| {
            matches!(landing.step, Step::Composing(_)) && self.hindrance(landing).is_none()
        })
    }

    /// What a landing waits on, if that may never come.
    pub(crate) fn hindrance<'a>(&'a self, landing: &'a Landing) -> Option<Hindrance<'a>> {
        match landing.effect() {
            Some(effect) => self.outbox.error_of(effect).map(Hindrance::Effect),
            None => landing.wait.as_ref().filter(|_| landing.awaits_agent()).map(Hindrance::Check),
        }
    }

    /// Drops the landing that has this ticket, which [`Landings::can_drop`] has allowed.
    pub(crate) fn drop_landing_of(&mut self, ticket: &TicketId) {
        if let Some(repo) = self.landing_of(ticket).map(|landing| landing.repo.clone()) {
            self.drop_landing(&repo);
        }
    }

    /// Drops the landing of a run that has stopped or has other gates. The candidates stay in the
    /// queue. A merge that may be happening goes on, but no other follows it.
    pub(crate) fn abandon_landing_in(&mut self, run: &RunId) {
        for repo in self.landings.ids_where(|landing| landing.run == *run) {
            if !self.is_delivering(&self.landings[&repo]) {
                self.drop_landing(&repo);
            } else if let Some(landing) = self.landings.get_mut(&repo)
                && landing.purpose == Purpose::Merge
            {
                landing.batch.truncate(1);
            }
        }
    }

    /// The previous primary may have done more than is known here, so nothing that it had begun is
    /// carried on. What is owed to a checkout on its machine cannot be done from here.
    pub(crate) fn abandon_after_failover(&mut self, env: Env) {
        for repo in self.landings.ids() {
            self.drop_landing(&repo);
        }
        self.outbox.remove_where(|run| env.work.runs()[run].is_away(env.fleet));
    }

    /// Whether a landing's delivery has been handed out, and so may be happening.
    fn is_delivering(&self, landing: &Landing) -> bool {
        let is_started =
            matches!(landing.step, Step::Delivering(effect) if self.outbox.is_started(effect));
        is_started && !Mutant::DeliveryAbandoned.is_active()
    }

    fn drop_landing(&mut self, repo: &RepoId) {
        if let Some(effect) = self.landings.remove(repo).and_then(|landing| landing.effect()) {
            self.outbox.remove(effect);
        }
    }

    fn note(&mut self, ticket: &TicketId, event: TicketEvent) {
        self.events.push(Event::Note(ticket.clone(), event));
    }
}

impl Landings for MergeQueue {
    fn run_landing(&self, ticket: &TicketId) -> Option<&RunId> {
        self.landing_of(ticket).map(|landing| &landing.run)
    }

    /// An audit is never dropped for a ticket's sake.
    fn can_drop(&self, ticket: &TicketId) -> bool {
        self.landing_of(ticket)
            .is_none_or(|landing| landing.purpose != Purpose::Audit && !self.is_delivering(landing))
    }

    fn is_merging(&self, ticket: &TicketId) -> bool {
        self.landing_of(ticket)
            .is_some_and(|landing| landing.purpose == Purpose::Merge && self.is_delivering(landing))
    }

    fn owes_audit(&self, ticket: &TicketId) -> bool {
        self.unproven.values().any(|merge| merge.entry.ticket == *ticket)
    }
}

fn tickets_in(landings: &Table<Landing>) -> BTreeSet<TicketId> {
    landings.iter().flat_map(Landing::entries).map(|entry| entry.ticket.clone()).collect()
}
