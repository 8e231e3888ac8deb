//! Holds: the files that one clump has to itself, so that no quota is spent on a conflict.
//!
//! A hold is not stored. It follows from its ticket's state, so no way out of a build can leave one
//! behind. Only a first build waits for one, and a ticket that waits holds nothing but its place,
//! so nothing deadlocks. A waiter leaves the frontier until its holder's kind of hold changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use agb_layout::{Closure, Footprint, Layout, PathIndex};
use agb_model::{RepoId, RunId, TicketId};

use super::hold::MAX_OVERTAKES;
use super::{Env, Run, State, Ticket, Workload};
use crate::context::Context;
use crate::explain::{Collision, HoldKind, TicketEvent};
use crate::mutant::Mutant;

#[derive(Clone, Default)]
pub(super) struct Holds {
    /// How the files of each repository's base include each other, as last read.
    layouts: BTreeMap<RepoId, Arc<Layout>>,
    /// The most that each ticket could hold, with any kind of hold.
    index: PathIndex<TicketId>,
}

impl Holds {
    /// With no layout known, a file is taken to reach only itself.
    pub(super) fn layout_of(&self, run: &Run) -> Arc<Layout> {
        let known = self.layouts.get(&run.repo).cloned();
        known.unwrap_or_else(|| Arc::new(Layout::as_written(&run.spec.check_policy.generated)))
    }
}

impl Workload {
    pub(crate) fn has_layout(&self, repo: &RepoId) -> bool {
        self.holds.layouts.contains_key(repo)
    }

    pub(crate) fn set_layout(&mut self, repo: &RepoId, layout: Arc<Layout>) {
        let old = self.holds.layouts.insert(repo.clone(), layout.clone());
        if old.is_none_or(|old| !Arc::ptr_eq(&old, &layout)) {
            self.tickets.reconsider_holds();
        }
    }

    pub(crate) fn forget_layout(&mut self, repo: &RepoId) {
        self.holds.layouts.remove(repo);
    }

    /// Ends the holds that have run out, and puts back on the frontier each waiter whose holder has
    /// changed.
    pub(crate) fn update_holds(&mut self, env: Env) {
        self.lapse_holds(env.cx);
        self.tickets.reconsider_footings(|run| self.runs.is_running(run));
        while let Some(holder) = self.changed_holder(env)
            && !Mutant::WaitersNeverReleased.is_active()
        {
            self.tickets.release_waiters_of(&holder);
        }
        self.index_holds();
    }

    /// Brings the index up to date, which [`Self::footing_for`] needs after any change to a ticket.
    pub(crate) fn index_holds(&mut self) {
        for id in self.tickets.take_moved_holders() {
            self.holds.index.remove(&id);
            let Some(ticket) = self.tickets.get(&id).filter(|ticket| ticket.may_hold()) else {
                continue;
            };
            for run in ticket.runs.keys() {
                let known = self.holds.layouts.get(&self.runs[run].repo).cloned();
                let layout = known.unwrap_or_else(|| Arc::new(Layout::as_written(&[])));
                let most = self.planned_footprint(&id, &layout, &ticket.hold.diff);
                self.holds.index.add(&id, &most);
            }
        }
    }

    /// The holds that a ticket's next build would run into, those that last longest first. There are
    /// none for work that goes on from where it was, or that may pass every hold.
    pub(super) fn collisions_of(&self, id: &TicketId, run: &Run, env: Env) -> Vec<Collision> {
        let ticket = &self.tickets[id];
        // A retry waits for no hold, but it is built on the pull requests that it runs into.
        let starts_over = ticket.start.is_none() && run.builds_on_pulls();
        let is_exempt = (ticket.hold.has_built && !starts_over)
            || ticket.hold.is_admitted
            || ticket.issue.pull.is_some()
            || self.tickets.spec(id).is_urgent;
        if is_exempt || !run.spec.policy.holds {
            return Vec::new();
        }
        let layout = self.holds.layout_of(run);
        let wanted = self.planned_footprint(id, &layout, &BTreeSet::new());
        let mut holders = self.other_holders_near(&wanted, id, &run.repo, env);
        holders.retain(|(holder, kind)| match kind {
            HoldKind::Running => true,
            HoldKind::Reserved if !goes_first(holder, ticket, &run.id) => false,
            // What waits for this ticket must not keep it waiting in turn.
            _ => !self.tickets.comes_after(&holder.id, id),
        });
        holders.sort_by_key(|(_, kind)| *kind);
        let mut collisions = Vec::new();
        for (holder, kind) in holders {
            let held = self.footprint_of(holder, kind, &layout);
            let Some(file) = wanted.collision(&held).map(str::to_owned) else { continue };
            let is_nearby = wanted.shared(&held).is_none();
            let holder = holder.id.clone();
            collisions.push(Collision { holder, kind, file, is_nearby, unready: None });
            // Nothing that comes after a pull request can be built on, so one of those is enough.
            if kind > HoldKind::OpenPull {
                break;
            }
        }
        collisions
    }

    /// Takes a ready ticket off the frontier until the holder changes.
    pub(crate) fn wait_for_hold(&mut self, id: &TicketId, collision: Collision) {
        self.tickets.set_collision(id, Some(collision));
    }

    /// Counts a start against the waiters that it overtakes.
    pub(crate) fn overtake_waiters(&mut self, id: &TicketId, run: &RunId) {
        let rank = self.tickets[id].runs.get(run);
        let is_overtaken = |waiter: &&TicketId| {
            let Ticket { runs, hold, .. } = &self.tickets[waiter];
            hold.overtakes < MAX_OVERTAKES && runs.get(run).is_some_and(|own| Some(own) < rank)
        };
        for waiter in self.tickets.waiters().filter(is_overtaken).cloned().collect::<Vec<_>>() {
            self.tickets.edit(&waiter, |ticket| ticket.hold.overtakes += 1);
        }
    }

    /// A builder or reviewer is about to be called. From now on the ticket waits for no hold.
    pub(crate) fn mark_built(&mut self, id: &TicketId) {
        if !self.tickets[id].hold.has_built {
            self.tickets.edit(id, |ticket| ticket.hold.has_built = true);
        }
    }

    /// Records the files that a build has changed so far, and notes where it has run into a hold
    /// that its closure did not foresee.
    pub(super) fn grow_hold(
        &mut self,
        id: &TicketId,
        run: &RunId,
        diff: BTreeSet<String>,
        env: Env,
    ) {
        self.index_holds();
        let misses = self.closure_misses(id, &self.runs[run], &diff, env);
        for (holder, file) in &misses {
            self.note(
                id,
                &TicketEvent::ClosureMissed { file: file.clone(), holder: holder.clone() },
                env.cx,
            );
        }
        self.tickets.edit(id, |ticket| {
            ticket.hold.diff = diff;
            ticket.hold.misses.extend(misses);
        });
    }

    /// The closure of the files that a ticket's scope or body names.
    pub(super) fn declared_closure(&self, id: &TicketId, layout: &Layout) -> Closure {
        let spec = self.tickets.spec(id);
        layout.closure(spec.brief.scope.iter().chain(&spec.files))
    }

    /// The declared closure, that of the files which the ticket's planner names, and `changed`.
    fn planned_footprint(
        &self,
        id: &TicketId,
        layout: &Layout,
        changed: &BTreeSet<String>,
    ) -> Footprint {
        let planned = self.tickets[id].design.iter().flat_map(|design| &design.files);
        let planned = layout.closure(planned.filter(|file| !file.trim().is_empty()));
        layout.planned_footprint(&self.declared_closure(id, layout), &planned, changed)
    }

    /// Each holder that `diff` newly runs into, by its name, with the file that the two share.
    fn closure_misses(
        &self,
        id: &TicketId,
        run: &Run,
        diff: &BTreeSet<String>,
        env: Env,
    ) -> Vec<(String, String)> {
        if !run.spec.policy.holds {
            return Vec::new();
        }
        let hold = &self.tickets[id].hold;
        let layout = self.holds.layout_of(run);
        let foreseen = self.planned_footprint(id, &layout, &BTreeSet::new());
        let is_foreseen =
            |file: &String| foreseen.shared(&layout.exactly(&[file.clone()].into())).is_some();
        let unforeseen = diff.difference(&hold.diff).filter(|file| !is_foreseen(file));
        let unforeseen = layout.exactly(&unforeseen.cloned().collect());

        let mut misses = Vec::new();
        for (holder, kind) in self.other_holders_near(&unforeseen, id, &run.repo, env) {
            let name = holder.id.cited();
            if kind != HoldKind::Reserved
                && !hold.misses.contains_key(&name)
                && let Some(file) = unforeseen.shared(&self.footprint_of(holder, kind, &layout))
            {
                misses.push((name, file.to_owned()));
            }
        }
        misses
    }

    /// The tickets of `repo`, other than `id`, whose holds may touch `footprint`.
    fn other_holders_near(
        &self,
        footprint: &Footprint,
        id: &TicketId,
        repo: &RepoId,
        env: Env,
    ) -> Vec<(&Ticket, HoldKind)> {
        let near = self.holds.index.near(footprint).into_iter().map(|holder| &self.tickets[holder]);
        let others = near
            .filter(|holder| holder.id != *id && self.runs_of(holder).any(|run| run.repo == *repo));
        others.filter_map(|holder| Some((holder, self.hold_kind(holder, env)?))).collect()
    }

    /// In what way a ticket holds its files at present, if it does.
    fn hold_kind(&self, ticket: &Ticket, env: Env) -> Option<HoldKind> {
        let is_idle = ticket.hold.idle_since.is_some();
        // A ticket that waits for quota or for a provider may wait long, so it lets go of its files.
        let awaits_provider = ticket.tally.pauses > 0 || ticket.tally.outages > 0;
        // So does one that waits for a pull request to become fit to build on.
        let is_between_attempts =
            ticket.hold.has_built && !awaits_provider && ticket.hold.collision.is_none();
        let is_reserving = ticket.hold.reserves()
            || (ticket.keeps_its_turn() && self.runs_of(ticket).any(Run::builds_on_pulls));
        match ticket.state() {
            State::Building { task }
                if ticket.hold.has_built || env.fleet.leases()[task].is_working() =>
            {
                Some(HoldKind::Running)
            }
            State::Candidate { .. } if self.goes_on(ticket, env) => Some(HoldKind::Running),
            State::Ready if is_between_attempts && self.goes_on(ticket, env) => {
                Some(HoldKind::Running)
            }
            State::Ready if is_reserving && self.goes_on(ticket, env) => Some(HoldKind::Reserved),
            _ if is_idle && ticket.issue.pull.is_some() => Some(HoldKind::OpenPull),
            _ if is_idle && is_dormant(ticket) => Some(HoldKind::Parked),
            _ => None,
        }
    }

    fn footprint_of(&self, holder: &Ticket, kind: HoldKind, layout: &Layout) -> Footprint {
        match kind {
            HoldKind::Parked | HoldKind::OpenPull | HoldKind::Footing => {
                layout.exactly(&holder.hold.diff)
            }
            // The files that its planner has named are its own only once they have been found free.
            HoldKind::Running if !holder.hold.has_built => {
                layout.footprint(&self.declared_closure(&holder.id, layout), &BTreeSet::new())
            }
            HoldKind::Running | HoldKind::Reserved => {
                self.planned_footprint(&holder.id, layout, &holder.hold.diff)
            }
        }
    }

    /// A ticket that is waited for, and no longer holds its files in the way that its waiters saw.
    fn changed_holder(&self, env: Env) -> Option<TicketId> {
        let kind_of =
            |holder| self.tickets.get(holder).and_then(|ticket| self.hold_kind(ticket, env));
        let changed = self
            .tickets
            .collisions()
            .find(|collision| kind_of(&collision.holder) != Some(collision.kind));
        changed.map(|collision| collision.holder.clone())
    }

    /// Ends each idle hold that has outlasted its cause, or its run's `hold_ttl`.
    fn lapse_holds(&mut self, cx: &Context) {
        let ended = self.tickets.holders().filter_map(|ticket| {
            let since = ticket.hold.idle_since?;
            let ttl = self.runs_of(ticket).next()?.spec.policy.hold_ttl;
            let has_cause = ticket.issue.pull.is_some() || is_dormant(ticket);
            (!has_cause || cx.now.since(since) >= ttl).then(|| (ticket.id.clone(), has_cause))
        });
        for (id, has_cause) in ended.collect::<Vec<_>>() {
            self.tickets.edit(&id, |ticket| ticket.hold.idle_since = None);
            if has_cause && !self.tickets[&id].hold.diff.is_empty() {
                self.note(&id, &TicketEvent::HoldLapsed, cx);
            }
        }
    }
}

/// Whether a `holder` that reserves its files keeps them from `ticket`, which is to start in `run`.
fn goes_first(holder: &Ticket, ticket: &Ticket, run: &RunId) -> bool {
    // Runs may order two tickets differently. This order is the same for all, so none is circular.
    let place = |ticket: &Ticket| (ticket.runs.values().min().copied(), ticket.id.clone());
    match holder.runs.get(run) {
        _ if !holder.hold.reserves() => place(holder) < place(ticket),
        Some(rank) => Some(rank) < ticket.runs.get(run),
        None => ticket.hold.overtakes < MAX_OVERTAKES,
    }
}

/// Whether a ticket's work waits for a person, or has been woken from that and has yet to go on.
fn is_dormant(ticket: &Ticket) -> bool {
    match ticket.state() {
        State::Parked { .. } => true,
        State::Ready => ticket.hold.has_built,
        _ => false,
    }
}
