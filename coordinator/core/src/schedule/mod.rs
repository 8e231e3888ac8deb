//! What starts next, and where. This part reads all the others, and returns a decision or a reason
//! to wait. It owns only those reasons, and the queue of ad-hoc tasks.

mod ad_hoc;
mod ad_hoc_placement;
mod dispatch;
mod endings;
mod load;
mod placement;
mod probes;
mod project;
mod ranking;
mod roles;
mod routing;
mod starvation;

use std::collections::BTreeMap;

use agb_model::{Route, RunId};

pub(crate) use self::ad_hoc::AdHocTasks;
pub use self::ad_hoc::{AdHocGroupId, AdHocReport, AdHocRequest};
pub(crate) use self::dispatch::{Decision, Dispatch};
pub(crate) use self::endings::{Standstill, final_state, is_pool_quiet, standstill, wind_down};
pub(crate) use self::load::Load;
pub(crate) use self::probes::logins_of_interest;
pub(crate) use self::routing::{Choice, check_providers, has_untried_way, is_tier_served};
pub(crate) use self::starvation::starvation;
use crate::context::Context;
use crate::explain::Wait;
use crate::fleet::Fleet;
use crate::learn::Learning;
use crate::merge::{self, MergeQueue};
use crate::quota::{self, Quota};
use crate::tracker::{self, Tracker};
use crate::work::{self, Workload};

/// Nothing here is stored.
#[derive(Clone, Default)]
pub(crate) struct Schedule {
    /// Why the last dispatch left each queue of ready tickets waiting.
    waits: BTreeMap<(RunId, Route), Wait>,
    ad_hoc: AdHocTasks,
}

/// A read-only view of every part below this one.
#[derive(Clone, Copy)]
pub(crate) struct Env<'a> {
    pub(crate) cx: &'a Context,
    pub(crate) fleet: &'a Fleet,
    pub(crate) work: &'a Workload,
    pub(crate) quota: &'a Quota,
    pub(crate) learn: &'a Learning,
    pub(crate) tracker: &'a Tracker,
    pub(crate) merge: &'a MergeQueue,
}

impl<'a> Env<'a> {
    pub(crate) fn for_work(self) -> work::Env<'a> {
        work::Env { cx: self.cx, fleet: self.fleet, landings: self.merge }
    }

    pub(crate) fn for_quota(self) -> quota::Env<'a> {
        quota::Env { cx: self.cx, fleet: self.fleet }
    }

    pub(crate) fn for_tracker(self) -> tracker::Env<'a> {
        tracker::Env { cx: self.cx, work: self.work }
    }

    pub(crate) fn for_merge(self) -> merge::Env<'a> {
        merge::Env {
            cx: self.cx,
            fleet: self.fleet,
            work: self.work,
            reverts: &self.learn.reverts,
            scans: self.tracker.scans(),
        }
    }
}

impl Schedule {
    pub(crate) fn ad_hoc(&self) -> &AdHocTasks {
        &self.ad_hoc
    }

    pub(crate) fn ad_hoc_mut(&mut self) -> &mut AdHocTasks {
        &mut self.ad_hoc
    }

    /// Keeps the reasons of a dispatch that is over, in place of those of the one before.
    pub(crate) fn finish_dispatch(&mut self, dispatch: Dispatch) {
        self.waits = dispatch.into_waits();
    }

    pub(crate) fn waits(&self) -> impl Iterator<Item = (&RunId, &Route, &Wait)> {
        self.waits.iter().map(|((run, route), wait)| (run, route, wait))
    }

    pub(crate) fn wait_of(&self, run: &RunId, route: &Route) -> Option<&Wait> {
        self.waits.get(&(run.clone(), route.clone()))
    }

    fn waits_in<'a>(&'a self, run: &'a RunId) -> impl Iterator<Item = &'a Wait> {
        self.waits().filter(move |(own, ..)| *own == run).map(|(.., wait)| wait)
    }
}
