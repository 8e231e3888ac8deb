//! Holds: the files that one clump has to itself, so that no quota is spent on a conflict.
//!
//! A hold is not stored. It follows from its ticket's state, so no way out of a build can leave one
//! behind. Only a first build waits for one, and a ticket that waits holds nothing but its place,
//! so nothing deadlocks. A waiter leaves the frontier until its holder's grip changes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use agb_layout::{Closure, Footprint, Layout};
use agb_model::{RepoId, RunId, TaskId, TicketId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::run::STOP_GRACE;
use crate::ticket::State;
use crate::{Core, Run, Ticket};

/// How often a waiter is overtaken before it reserves its files.
const PATIENCE: u8 = 3;

/// A ticket's part in the holds.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Hold {
    /// Whether a builder has had it.
    pub(crate) has_built: bool,
    /// Whether it was added to a burn to unblock another.
    pub(crate) is_admitted: bool,
    pub(crate) passed_over: u8,
    /// The files that its work changes.
    pub(crate) diff: BTreeSet<String>,
    /// When it was parked or its pull request was opened, until that hold lapses.
    pub(crate) rests_since: Option<Timestamp>,
    /// The tickets that it ran into, each with a file that its closure did not foresee.
    pub(crate) misses: BTreeMap<String, String>,
    #[serde(skip)]
    pub(crate) collision: Option<Collision>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Collision {
    pub(crate) holder: TicketId,
    pub(crate) grip: Grip,
    file: String,
    /// If the two have only a folder in common.
    is_nearby: bool,
}

/// In what way a ticket holds its files. Those that last longest come first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Grip {
    Parked,
    Proposed,
    Running,
    Reserved,
}

impl Hold {
    pub(crate) fn reserves(&self) -> bool {
        self.passed_over >= PATIENCE
            && self.collision.as_ref().is_some_and(|it| it.grip == Grip::Running)
    }
}

impl Ticket {
    /// Whether it is parked, or has been woken from that and has yet to start again.
    fn is_dormant(&self) -> bool {
        self.state.is_parked() || (self.state == State::Ready && self.hold.has_built)
    }

    /// Whether it is worth asking what grip it has.
    pub(crate) fn may_hold(&self) -> bool {
        matches!(self.state, State::Building { .. } | State::Candidate { .. })
            || (self.state == State::Ready && self.hold.has_built)
            || self.hold.rests_since.is_some()
            || self.hold.reserves()
    }

    /// Where its closure fell short, in words.
    pub fn closure_faults(&self) -> impl Iterator<Item = String> {
        self.hold.misses.iter().map(|(other, file)| fault(&self.id.cited(), file, other))
    }
}

fn fault(ticket: &str, file: &str, other: &str) -> String {
    format!("{ticket} changes {file}, which its closure lacks and {other} holds")
}

impl fmt::Display for Collision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (holder, file) = (self.holder.cited(), &self.file);
        let what = if self.is_nearby { &format!("the folder of {file}") } else { file };
        match self.grip {
            Grip::Parked => write!(f, "{what} is held by {holder}, which is parked"),
            Grip::Proposed => write!(f, "{what} is held by the open pull request of {holder}"),
            Grip::Running => write!(f, "{what} is held by {holder}"),
            Grip::Reserved => write!(f, "{what} is reserved for {holder}, which has waited longer"),
        }
    }
}

impl Core {
    /// Takes a ready ticket off the frontier if its files are held, and says whether they are.
    pub(crate) fn wait_for_files(&mut self, id: &TicketId, run: &RunId) -> bool {
        self.locate_holders();
        let Some(collision) = self.collision_of(id, &self.runs[run]) else { return false };
        self.tickets.set_collision(id, Some(collision));
        true
    }

    /// For a build that is about to call its builder. If its planner has named files that are held,
    /// it gives up its slot, and this says so.
    pub(crate) fn yield_to_holder(&mut self, task: TaskId) -> bool {
        self.locate_holders();
        let lease = &self.leases[&task];
        let id = lease.ticket.clone();
        let Some(collision) = self.collision_of(&id, &self.runs[&lease.run]) else { return false };
        self.revoke_leases(|lease| lease.task == task, STOP_GRACE);
        self.note(&id, format!("gives up its slot, and keeps its plan: {collision}"));
        true
    }

    /// Counts a start against the waiters that it overtakes.
    pub(crate) fn overtake_waiters(&mut self, id: &TicketId, run: &RunId) {
        let rank = self.tickets[id].runs.get(run);
        let is_overtaken = |waiter: &&TicketId| {
            let Ticket { runs, hold, .. } = &self.tickets[waiter];
            hold.passed_over < PATIENCE && runs.get(run).is_some_and(|own| Some(own) < rank)
        };
        for waiter in self.tickets.waiters().filter(is_overtaken).cloned().collect::<Vec<_>>() {
            self.tickets.edit(&waiter, |ticket| ticket.hold.passed_over += 1);
        }
    }

    /// Takes in the files that a build has changed so far.
    pub(crate) fn grow_hold(&mut self, id: &TicketId, run: &RunId, diff: BTreeSet<String>) {
        self.locate_holders();
        let (ticket, run) = (&self.tickets[id], &self.runs[run]);
        let layout = self.layout_of(run);
        let foreseen = layout.footprint(&self.planned_closure(id, &layout), &BTreeSet::new());
        let is_surprise = |file: &&String| {
            !ticket.hold.diff.contains(*file)
                && foreseen.shared(&layout.exactly(&[(*file).clone()].into())).is_none()
        };
        let surprises = layout.exactly(&diff.iter().filter(is_surprise).cloned().collect());
        let holders = self
            .holders_near(&surprises, id, &run.repo)
            .filter(|(_, grip)| *grip != Grip::Reserved);
        let misses = holders.filter_map(|(holder, grip)| {
            let held = self.footprint_of(&holder.id, grip, &layout);
            let miss = (holder.id.cited(), surprises.shared(&held)?.to_owned());
            (!ticket.hold.misses.contains_key(&miss.0)).then_some(miss)
        });
        let misses: Vec<_> = misses.filter(|_| run.spec.policy.holds).collect();
        for (other, file) in &misses {
            self.note(id, format!("a fault in the closure: {}", fault("it", file, other)));
        }
        self.tickets.edit(id, |ticket| {
            ticket.hold.diff = diff;
            ticket.hold.misses.extend(misses);
        });
    }

    /// Puts the waiters whose holder has changed its grip back on the frontier.
    pub(crate) fn release_waiters(&mut self) {
        while let Some(holder) = self.changed_holder() {
            self.tickets.release_waiters_of(&holder);
        }
    }

    pub(crate) fn lapse_holds(&mut self) {
        let resting = self.tickets.holders().filter_map(|ticket| {
            let since = ticket.hold.rests_since?;
            let ttl = self.runs[ticket.runs.keys().next()?].spec.policy.hold_ttl;
            let is_over = ticket.tracking.pull.is_none() && !ticket.is_dormant();
            (is_over || self.now.since(since) >= ttl).then(|| (ticket.id.clone(), is_over))
        });
        for (id, is_over) in resting.collect::<Vec<_>>() {
            self.tickets.edit(&id, |ticket| ticket.hold.rests_since = None);
            if !is_over && !self.tickets[&id].hold.diff.is_empty() {
                self.note(&id, "its hold on its files has lapsed".to_owned());
            }
        }
    }

    /// The closure of the files that a ticket's scope or body names.
    pub(crate) fn declared_closure(&self, id: &TicketId, layout: &Layout) -> Closure {
        let spec = self.tickets.spec(id);
        layout.closure(spec.brief.scope.iter().chain(&spec.files))
    }

    pub(crate) fn layout_of(&self, run: &Run) -> Arc<Layout> {
        let known = self.scans.get(&run.repo).and_then(|scans| scans.layout());
        known.unwrap_or_else(|| Arc::new(Layout::as_written(&run.spec.check_policy.generated)))
    }

    /// The same with the files that its planner names.
    fn planned_closure(&self, id: &TicketId, layout: &Layout) -> Closure {
        let planned = self.tickets[id].design.iter().flat_map(|design| &design.files);
        let mut closure = self.declared_closure(id, layout);
        closure.extend(layout.closure(planned.filter(|file| !file.trim().is_empty())));
        closure
    }

    fn collision_of(&self, id: &TicketId, run: &Run) -> Option<Collision> {
        let ticket = &self.tickets[id];
        let is_exempt = ticket.hold.has_built
            || ticket.hold.is_admitted
            || ticket.tracking.pull.is_some()
            || self.tickets.spec(id).is_urgent;
        if is_exempt || !run.spec.policy.holds {
            return None;
        }
        let layout = self.layout_of(run);
        let wanted = layout.footprint(&self.planned_closure(id, &layout), &BTreeSet::new());
        let goes_before = |holder: &Ticket| match holder.runs.get(&run.id) {
            Some(rank) => Some(rank) < ticket.runs.get(&run.id),
            None => ticket.hold.passed_over < PATIENCE,
        };
        let mut holders: Vec<_> = self.holders_near(&wanted, id, &run.repo).collect();
        holders.retain(|(holder, grip)| *grip != Grip::Reserved || goes_before(holder));
        holders.sort_by_key(|(_, grip)| *grip);
        holders.into_iter().find_map(|(holder, grip)| {
            let held = self.footprint_of(&holder.id, grip, &layout);
            let file = wanted.collision(&held)?.to_owned();
            let is_nearby = wanted.shared(&held).is_none();
            Some(Collision { holder: holder.id.clone(), grip, file, is_nearby })
        })
    }

    /// Brings the atlas up to date. It has the most that each ticket could hold, with any grip.
    pub(crate) fn locate_holders(&mut self) {
        for id in self.tickets.take_moved_holders() {
            self.path_index.remove(&id);
            let Some(ticket) = self.tickets.get(&id).filter(|it| it.may_hold()) else { continue };
            for run in ticket.runs.keys() {
                let known = self.scans.get(&self.runs[run].repo).and_then(|scans| scans.layout());
                let layout = known.unwrap_or_else(|| Arc::new(Layout::as_written(&[])));
                let most = layout.footprint(&self.planned_closure(&id, &layout), &ticket.hold.diff);
                self.path_index.add(&id, &most);
            }
        }
    }

    /// Other than `id`.
    fn holders_near(
        &self,
        footprint: &Footprint,
        id: &TicketId,
        repo: &RepoId,
    ) -> impl Iterator<Item = (&Ticket, Grip)> {
        let is_there = move |ticket: &&Ticket| {
            ticket.id != *id && ticket.runs.keys().any(|run| self.runs[run].repo == *repo)
        };
        let near = self.path_index.near(footprint).into_iter().map(|holder| &self.tickets[holder]);
        near.filter(is_there).filter_map(|it| Some((it, self.grip_of(it)?)))
    }

    fn grip_of(&self, ticket: &Ticket) -> Option<Grip> {
        let is_resting = ticket.hold.rests_since.is_some();
        let is_between_attempts = ticket.hold.has_built && !ticket.tally.is_held_up();
        match &ticket.state {
            State::Building { task } if self.leases[task].is_working() => Some(Grip::Running),
            State::Building { .. } if ticket.hold.has_built => Some(Grip::Running),
            State::Candidate { .. } if self.goes_on(ticket) => Some(Grip::Running),
            State::Ready if is_between_attempts && self.goes_on(ticket) => Some(Grip::Running),
            State::Ready if ticket.hold.reserves() && self.goes_on(ticket) => Some(Grip::Reserved),
            _ if is_resting && ticket.tracking.pull.is_some() => Some(Grip::Proposed),
            _ if is_resting && ticket.is_dormant() => Some(Grip::Parked),
            _ => None,
        }
    }

    fn footprint_of(&self, id: &TicketId, grip: Grip, layout: &Layout) -> Footprint {
        let hold = &self.tickets[id].hold;
        match grip {
            Grip::Parked | Grip::Proposed => layout.exactly(&hold.diff),
            // What its planner has named is its own only once that has been found free.
            Grip::Running if !hold.has_built => {
                layout.footprint(&self.declared_closure(id, layout), &BTreeSet::new())
            }
            Grip::Running | Grip::Reserved => {
                layout.footprint(&self.planned_closure(id, layout), &hold.diff)
            }
        }
    }

    fn changed_holder(&self) -> Option<TicketId> {
        let grip = |holder| self.tickets.get(holder).and_then(|it| self.grip_of(it));
        let changed = self.tickets.collisions().find(|it| grip(&it.holder) != Some(it.grip));
        changed.map(|collision| collision.holder.clone())
    }
}
