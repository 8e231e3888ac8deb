//! One ticket's part in the holds on files. [`holds`](super::holds) compares those of all tickets.

use std::collections::{BTreeMap, BTreeSet};

use agb_model::{TicketId, Timestamp};
use serde::{Deserialize, Serialize};

use super::{State, Ticket};
use crate::explain::{ClosureMiss, Collision, HoldKind, Unfit};

/// How often a waiting ticket is overtaken before it reserves its files.
pub(super) const MAX_OVERTAKES: u8 = 3;

/// What is kept of a ticket to work out which files it holds.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Hold {
    /// Whether a builder has had it.
    pub(crate) has_built: bool,
    /// Whether it was added to a burn to unblock another ticket.
    pub(crate) is_admitted: bool,
    /// How many tickets behind it have started while it waited for files.
    #[serde(rename = "passed_over")]
    pub(super) overtakes: u8,
    /// The files that its work changes.
    pub(crate) diff: BTreeSet<String>,
    /// When it was parked or its pull request was opened. It is cleared when that hold lapses.
    #[serde(rename = "rests_since")]
    pub(super) idle_since: Option<Timestamp>,
    /// The tickets that it ran into, each with a file that its closure did not foresee.
    pub(super) misses: BTreeMap<String, String>,
    /// The hold that it waits for. After a restart, dispatch finds this again.
    #[serde(skip)]
    pub(crate) collision: Option<Collision>,
    /// Whether it would be built on a pull request, and so goes after the tickets that would not.
    #[serde(skip)]
    pub(crate) is_deferred: bool,
}

impl Hold {
    /// Whether it has waited long enough to keep its files from the tickets behind it.
    pub(super) fn reserves(&self) -> bool {
        let waits_for_build =
            self.collision.as_ref().is_some_and(|collision| collision.kind == HoldKind::Running);
        self.overtakes >= MAX_OVERTAKES && waits_for_build
    }
}

impl Ticket {
    /// Whether it could hold files in any way. If not, it is left out of the index of holds.
    pub(crate) fn may_hold(&self) -> bool {
        self.state().is_under_way()
            || (*self.state() == State::Ready && self.hold.has_built)
            || self.hold.idle_since.is_some()
            || self.hold.reserves()
            || self.keeps_its_turn()
    }

    /// Whether it is an issue whose first build is due, as soon as the builds before it have ended.
    /// Where pull requests are built on, tickets that need the same file then keep their order.
    pub(super) fn keeps_its_turn(&self) -> bool {
        let is_due = match &self.hold.collision {
            Some(Collision { unready: Some(unready), .. }) => unready.why == Unfit::Unseen,
            Some(Collision { kind, .. }) => matches!(kind, HoldKind::Running | HoldKind::Reserved),
            None => self.hold.is_deferred || self.design.is_some(),
        };
        is_due
            && *self.state() == State::Ready
            && !self.hold.has_built
            && matches!(self.id, TicketId::Issue { .. })
    }

    /// Starts the time for which it holds its files with nobody at work on them. A pull request has
    /// that time only once, however often it is pushed to.
    pub(super) fn begin_idle_hold(&mut self, now: Timestamp) {
        if self.state().is_parked() {
            self.hold.idle_since = Some(now);
        } else if !self.issue.pull_state.has_held {
            self.issue.pull_state.has_held = true;
            self.hold.idle_since = Some(now);
        }
    }

    /// Where its closure fell short, in words.
    pub fn closure_faults(&self) -> impl Iterator<Item = String> {
        let ticket = self.id.cited();
        self.hold
            .misses
            .iter()
            .map(move |(holder, file)| ClosureMiss { ticket: &ticket, file, holder }.to_string())
    }
}
