//! A burn: a project's queue as it stood at one moment, until nothing more can move without a person.
//!
//! Scans keep its tickets' blockers current, and add no ticket to it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use agb_layout::Clump;
use agb_model::{Approval, Finding, Rank, RepoId, RunId, Source, TicketId, TicketSpec, Tier};
use serde::{Deserialize, Serialize};

use crate::scan::Bar;
use crate::ticket::State;
use crate::{Core, Effect, Refusal, Run, RunState, Submission, Trigger};

/// With no landing between them.
const MAX_PARKS: u32 = 2;

/// What only a burn keeps.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Burn {
    /// The tickets that an earlier burn parked. They are kept for their work and their holds.
    pub carried: BTreeSet<TicketId>,
    /// The issue that has its leftover findings.
    pub leftovers: Option<String>,
    hubs: BTreeSet<String>,
    /// Whether a hub has changed since its order was worked out.
    is_stale: bool,
    /// Since its last landing.
    parks: u32,
}

/// Where a tracker has an issue.
pub struct Listing {
    pub rank: Rank,
    /// What it waits for.
    pub blocked: Option<String>,
    /// If its ready label was checked.
    pub approval: Option<Approval>,
}

impl Run {
    pub fn is_burn(&self) -> bool {
        self.spec.source == Source::Burn
    }
}

impl Core {
    /// The burn that is running on a repository.
    pub fn burn_of(&self, repo: &RepoId) -> Option<&Run> {
        self.runs.get(&Source::Burn.run_id(repo)).filter(|run| run.state == RunState::Running)
    }

    /// Adds a late ticket to the burn that `unblocked` is in. It goes first, and waits for no hold.
    pub fn admit_late(
        &mut self,
        spec: TicketSpec,
        mut listing: Listing,
        unblocked: &TicketId,
    ) -> Result<(), Refusal> {
        let (id, run) = (spec.id.clone(), self.burn_to_unblock(unblocked)?.id.clone());
        if self.tickets.get(&id).is_some_and(|ticket| ticket.runs.contains_key(&run)) {
            return Err(Refusal::InBurn(id.short()));
        }
        listing.rank.is_new = false;
        self.admit(spec, None, &run, listing.rank);
        self.list(&id, &self.runs[&run].repo.clone(), listing);
        self.tickets.edit(&id, |ticket| ticket.hold.is_admitted = true);
        self.tickets.ready_if_unblocked(&id);
        self.note(&id, format!("admitted to the burn, to unblock {}", unblocked.cited()));
        self.runs.get_mut(&run).map(|run| run.left_out.remove(&id.short()));
        Ok(())
    }

    pub fn burn_to_unblock(&self, id: &TicketId) -> Result<&Run, Refusal> {
        let open = self.tickets.get(id).filter(|ticket| !ticket.has_merged());
        let mut runs = open.into_iter().flat_map(|it| it.runs.keys()).map(|run| &self.runs[run]);
        let burn = runs.find(|run| run.is_burn() && run.state == RunState::Running);
        burn.ok_or_else(|| Refusal::NotInBurn(id.short()))
    }

    /// Keeps a burn that was stopped with work to do to the tickets that it had. Returns the members from before
    /// that stay, though the tracker's queue no longer has them.
    pub(crate) fn freeze(&self, id: &RunId, submission: &mut Submission) -> Vec<TicketId> {
        let Some(earlier) = self.runs.get(id).filter(|run| run.is_burn()) else {
            return Vec::new();
        };
        let member =
            |ticket: &TicketId| self.tickets.get(ticket).filter(|it| it.runs.contains_key(id));
        let is_resumed = earlier.state != RunState::Finished
            && submission
                .tickets
                .iter()
                .filter_map(|it| member(&it.id))
                .any(|it| !it.state.is_settled());
        let queue: Vec<_> = submission.tickets.iter().map(|it| it.id.clone()).collect();
        for ticket in queue.iter().filter(|ticket| is_resumed && member(ticket).is_none()) {
            let why =
                "it came after this burn began, and waits for the next, or for `agbctl admit`";
            submission.left_out.insert(ticket.short(), why.to_owned());
            submission.tickets.retain(|spec| spec.id != *ticket);
        }
        let staying = self.tickets_of(id).filter(|ticket| {
            let is_kept = ticket.is_watched_while_parked()
                || self.may_owe_audit(ticket)
                || (is_resumed && ticket.has_merged());
            is_kept && !queue.contains(&ticket.id)
        });
        staying.map(|ticket| ticket.id.clone()).collect()
    }

    pub(crate) fn list(&mut self, id: &TicketId, repo: &RepoId, listing: Listing) {
        self.touch(repo, id);
        self.tickets.edit(id, |ticket| {
            let tracking = &mut ticket.tracking;
            tracking.approval = tracking.approval.take().or(listing.approval);
            tracking.bar = listing.blocked.map(|reason| Bar::new(repo, reason));
            tracking.is_listed = true;
        });
    }

    pub(crate) fn begin_burn(&mut self, run: &RunId, staying: Vec<TicketId>) {
        let carried = staying.into_iter().filter(|id| self.tickets[id].state.is_parked()).collect();
        let Some(run) = self.runs.get_mut(run) else { return };
        run.burn.carried = carried;
        let (id, repo) = (run.id.clone(), run.repo.clone());
        self.explore(&id);
        self.want_scans(Trigger::Finish, |it| *it == repo);
    }

    /// The clumps that a burn's unfinished tickets would make, were they all ready.
    fn clumps_of(&self, run: &RunId) -> Vec<Clump<TicketId>> {
        let layout = self.layout_of(&self.runs[run]);
        agb_layout::clumps::<_, Tier>(self.tickets.unsettled(run).map(|id| {
            (id.clone(), self.declared_closure(id, &layout), self.tickets.spec(id).route.tier)
        }))
    }

    /// Finds the hubs, and orders the tickets: the widest closure of a priority first, and a spec's
    /// slices in their own order, in the places that they have between them.
    fn explore(&mut self, run: &RunId) {
        let clumps = self.clumps_of(run);
        let mut ranks = BTreeMap::new();
        for Clump { tickets, closure } in &clumps {
            let width = Reverse(closure.len() as u32);
            ranks.extend(
                tickets.iter().map(|id| (id, Rank { width, ..self.tickets[id].runs[run] })),
            );
        }
        let mut specs = BTreeMap::<_, Vec<_>>::new();
        for (slice, id) in ranks.keys().filter_map(|id| Some((self.tickets.spec(id).slice?, *id))) {
            specs.entry(slice.of).or_default().push((slice.position, id));
        }
        for mut slices in specs.into_values() {
            let places: BTreeSet<_> = slices.iter().map(|(_, id)| ranks[id]).collect();
            slices.sort();
            ranks.extend(slices.into_iter().map(|(_, id)| id).zip(places));
        }
        ranks.retain(|id, rank| self.tickets[id].runs[run] != *rank);
        for (id, rank) in ranks {
            self.tickets.edit(id, |ticket| _ = ticket.runs.insert(run.clone(), rank));
        }
        if let Some(run) = self.runs.get_mut(run) {
            (run.burn.hubs, run.burn.is_stale) = (agb_layout::hubs(&clumps), false);
        }
    }

    /// For when the layout of the base is known anew.
    pub(crate) fn explore_if_stale(&mut self, repo: &RepoId) {
        if let Some(run) = self.burn_of(repo).filter(|run| run.burn.is_stale) {
            self.explore(&run.id.clone());
        }
    }

    /// An opened pull request is a landing, unless the burn is to merge it.
    pub(crate) fn count_landing(&mut self, repo: &RepoId, id: &TicketId) {
        let ticket = &self.tickets[id];
        let Some(run) = self.burn_of(repo).filter(|run| ticket.runs.contains_key(&run.id)) else {
            return;
        };
        if !ticket.has_merged() && run.spec.merge == agb_model::Merge::Auto {
            return;
        }
        let hubs = self.layout_of(run).footprint(&run.burn.hubs, &BTreeSet::new());
        let landed = self.layout_of(run).exactly(&ticket.hold.diff);
        let hub = landed.shared(&hubs).filter(|_| ticket.has_merged()).map(str::to_owned);
        if let Some(run) = self.runs.get_mut(&run.id.clone()) {
            run.burn.parks = 0;
            run.burn.is_stale |= hub.is_some();
        }
        if let Some(hub) = hub {
            self.note(id, format!("has changed the hub {hub}, so the burn is explored again"));
        }
    }

    pub(crate) fn count_park(&mut self, id: &TicketId) {
        for run in self.tickets[id].runs.keys() {
            if self.is_running(run) && self.runs[run].is_burn() {
                self.runs.get_mut(run).into_iter().for_each(|run| run.burn.parks += 1);
            }
        }
    }

    pub(crate) fn stop_parked_burns(&mut self) {
        for run in self.running_runs() {
            if self.runs[&run].burn.parks >= MAX_PARKS {
                self.stop_run(&run, "two tickets were parked with no landing between them");
            }
        }
    }

    /// Has the findings that a burn's reviewers left become an issue, and says whether there were any.
    pub(crate) fn file_leftovers(&mut self, run: &RunId) -> bool {
        let delivered = self.tickets_of(run).filter(|it| matches!(it.state, State::Delivered(_)));
        let unfiled = delivered.filter_map(|ticket| {
            let judged = ticket.judged.as_ref().filter(|judged| !judged.is_filed)?;
            let findings = Some(&judged.evidence.findings).filter(|it| !it.is_empty())?;
            Some((ticket.id.clone(), findings.clone()))
        });
        let findings: Vec<(TicketId, Vec<Finding>)> = unfiled.collect();
        let Some((first, _)) = findings.first().cloned() else { return false };
        for (id, _) in &findings {
            self.tickets.edit(id, |it| it.judged.iter_mut().for_each(|it| it.is_filed = true));
        }
        let key = format!("{run}/{}", self.now.0);
        self.enqueue(run, &first, Effect::FileLeftovers { key, findings });
        true
    }
}
