//! A burn works through a project's queue as it stood at one moment, until nothing more can move
//! without a person. Scans keep its tickets' blockers current, and add no ticket to it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use agb_layout::Clump;
use agb_model::{Approval, Finding, Merge, Rank, RepoId, RunId, TicketId, Tier};

use super::{Event, Run, Workload};
use crate::context::Context;
use crate::explain::{Refusal, RunStop, TicketEvent};

/// A burn stops when this many tickets are parked with no landing between them.
const MAX_PARKS: u32 = 2;

/// Where a tracker has an issue.
pub struct Listing {
    pub rank: Rank,
    /// What the issue waits for, in words.
    pub blocked: Option<String>,
    /// The maintainer's label, if it was checked.
    pub approval: Option<Approval>,
}

impl Workload {
    /// The running burn in which `id` has yet to merge.
    pub(crate) fn burn_to_unblock(&self, id: &TicketId) -> Result<&Run, Refusal> {
        let ticket = self.tickets.get(id).filter(|ticket| !ticket.has_merged());
        let burn = ticket
            .and_then(|ticket| self.runs_of(ticket).find(|run| run.is_burn() && run.is_running()));
        burn.ok_or_else(|| Refusal::NotInBurn(id.short()))
    }

    /// `staying` are the members of the earlier burn that this one keeps.
    pub(crate) fn begin_burn(&mut self, run: &RunId, staying: Vec<TicketId>) {
        let carried =
            staying.into_iter().filter(|id| self.tickets[id].state().is_parked()).collect();
        self.runs.edit(run, |run| run.burn.carried = carried);
        self.order_burn(run);
        self.events.push(Event::ScanWanted(self.runs[run].repo.clone()));
    }

    /// Orders a repository's burn again if a hub has changed. The new layout must be known.
    pub(crate) fn reorder_stale_burn(&mut self, repo: &RepoId) {
        if let Some(run) = self.runs.burn_of(repo).filter(|run| run.burn.is_stale) {
            self.order_burn(&run.id.clone());
        }
    }

    /// Finds the hubs, and orders the tickets. Within a priority, the widest closure goes first. A
    /// spec's slices keep their own order, in the places that they have between them.
    fn order_burn(&mut self, run: &RunId) {
        let layout = self.holds.layout_of(&self.runs[run]);
        let unsettled = self.tickets.unsettled(run).map(|id| {
            (id.clone(), self.declared_closure(id, &layout), self.tickets.spec(id).route.tier)
        });
        let clumps = agb_layout::clumps::<_, Tier>(unsettled);

        let mut ranks = BTreeMap::new();
        for Clump { tickets, closure } in &clumps {
            let width = Reverse(closure.len() as u32);
            ranks.extend(
                tickets.iter().map(|id| (id, Rank { width, ..self.tickets[id].runs[run] })),
            );
        }
        let mut specs = BTreeMap::<_, Vec<_>>::new();
        for &id in ranks.keys() {
            if let Some(slice) = self.tickets.spec(id).slice {
                specs.entry(slice.of).or_default().push((slice.position, id));
            }
        }
        for mut slices in specs.into_values() {
            let places: BTreeSet<_> = slices.iter().map(|(_, id)| ranks[id]).collect();
            slices.sort();
            ranks.extend(slices.into_iter().map(|(_, id)| id).zip(places));
        }

        for (id, rank) in ranks {
            if self.tickets[id].runs[run] != rank {
                self.tickets.edit(id, |ticket| _ = ticket.runs.insert(run.clone(), rank));
            }
        }
        self.runs.edit(run, |run| {
            run.burn.hubs = agb_layout::hubs(&clumps);
            run.burn.is_stale = false;
        });
    }

    /// Counts a delivery as progress for its burn. An opened pull request counts, unless the burn
    /// is to merge it.
    pub(super) fn count_landing(&mut self, repo: &RepoId, id: &TicketId, cx: &Context) {
        let ticket = &self.tickets[id];
        let Some(run) = self.runs.burn_of(repo).filter(|run| ticket.runs.contains_key(&run.id))
        else {
            return;
        };
        if !ticket.has_merged() && run.spec.merge == Merge::Auto {
            return;
        }
        let layout = self.holds.layout_of(run);
        let hubs = layout.footprint(&run.burn.hubs, &BTreeSet::new());
        let landed = layout.exactly(&ticket.hold.diff);
        let changed_hub = landed.shared(&hubs).filter(|_| ticket.has_merged()).map(str::to_owned);
        self.runs.edit(&run.id.clone(), |run| {
            run.burn.parks = 0;
            run.burn.is_stale |= changed_hub.is_some();
        });
        if let Some(hub) = changed_hub {
            self.note(id, &TicketEvent::HubChanged(hub), cx);
        }
    }

    pub(crate) fn stop_parked_burns(&mut self, cx: &Context) {
        for run in self.runs.active_ids(|run| run.burn.parks >= MAX_PARKS) {
            self.stop_run(&run, &RunStop::ParkedTwice, cx);
        }
    }

    /// Returns the findings that a burn's reviewers have left unfiled, and marks them as filed.
    pub(crate) fn take_leftovers(&mut self, run: &RunId) -> Vec<(TicketId, Vec<Finding>)> {
        let delivered = self.tickets.in_run(run).filter(|ticket| ticket.delivery().is_some());
        let unfiled = delivered.filter_map(|ticket| {
            let findings =
                &ticket.judged.as_ref().filter(|judged| !judged.is_filed)?.evidence.findings;
            (!findings.is_empty()).then(|| (ticket.id.clone(), findings.clone()))
        });
        let leftovers: Vec<_> = unfiled.collect();
        for (id, _) in &leftovers {
            self.tickets.edit(id, |ticket| {
                ticket.judged.iter_mut().for_each(|judged| judged.is_filed = true)
            });
        }
        leftovers
    }

    pub(crate) fn record_leftovers_issue(&mut self, run: &RunId, url: String) {
        self.runs.edit(run, |run| run.burn.leftovers = Some(url));
    }
}
