//! Starting a run, and resuming one: the same submission does both.
//!
//! What has been delivered is not taken from the core's memory. The submission says what the base
//! or the forge really has, so a lost store repeats no work, and work that the owner has thrown
//! away is done again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use agb_layout::Layout;
use agb_model::{Rank, RepoId, RunId, RunSpec, Source, TicketId, TicketSpec, Timestamp};

use super::issue::Bar;
use super::state::Transition;
use super::ticket::Tally;
use super::{Delivery, Env, Event, Listing, Run, RunState, State, Ticket, Workload};
use crate::explain::{BreakUp, Refusal, RunRemark, TicketEvent};

pub struct Submission {
    pub spec: RunSpec,
    /// These are in order of preference. Their `needs` are among them, with no cycle.
    pub tickets: Vec<TicketSpec>,
    /// The tickets whose work is at the destination already.
    pub delivered: BTreeMap<TicketId, Delivery>,
    /// The issues that were left out, with the reasons.
    pub left_out: BTreeMap<String, String>,
    /// Where the tracker has each ticket of a burn.
    pub listings: BTreeMap<TicketId, Listing>,
    /// The layout of the base, for a run of issues.
    pub layout: Option<Arc<Layout>>,
}

#[derive(Debug, PartialEq)]
pub struct Admission {
    pub run: RunId,
    /// What the submitter might not expect.
    pub remarks: Vec<String>,
}

impl Submission {
    pub fn new(spec: RunSpec, tickets: Vec<TicketSpec>) -> Self {
        Self {
            spec,
            tickets,
            delivered: BTreeMap::new(),
            left_out: BTreeMap::new(),
            listings: BTreeMap::new(),
            layout: None,
        }
    }

    pub(crate) fn run_id(&self) -> RunId {
        self.spec.source.run_id(&self.spec.destination.repo_id())
    }
}

impl Workload {
    /// The answer to submitting a run that is under way, if this one is.
    pub(crate) fn attach(&self, id: &RunId) -> Option<Admission> {
        self.runs.is_running(id).then(|| Admission {
            run: id.clone(),
            remarks: vec![RunRemark::UnderWayAlready.to_string()],
        })
    }

    /// Refuses a submission while its run or one of its tickets is still stopping.
    pub(crate) fn check_not_busy(&self, submission: &Submission, env: Env) -> Result<(), Refusal> {
        let is_stopping = |spec: &TicketSpec| {
            self.tickets.get(&spec.id).is_some_and(|ticket| ticket.state().is_settled())
                && env.fleet.leases().is_leased(&spec.id)
        };
        let is_busy = self.runs.is_active(&submission.run_id())
            || env.fleet.mode().is_draining()
            || submission.tickets.iter().any(is_stopping);
        if is_busy { Err(Refusal::Busy) } else { Ok(()) }
    }

    pub(crate) fn remarks_on(&self, submission: &Submission) -> Vec<String> {
        let mut edited = Vec::new();
        let mut gone = Vec::new();
        for spec in &submission.tickets {
            let Some(known) = self.tickets.get(&spec.id) else { continue };
            let is_delivered = submission.delivered.contains_key(&spec.id);
            if is_delivered && self.tickets.is_edited(spec) {
                edited.push(spec.id.short());
            } else if !is_delivered && known.delivery().is_some() {
                gone.push(spec.id.short());
            }
        }
        let mut remarks = Vec::new();
        if !edited.is_empty() {
            remarks.push(RunRemark::EditedButDelivered(edited).to_string());
        }
        if !gone.is_empty() {
            remarks.push(RunRemark::WorkIsGone(gone).to_string());
        }
        remarks
    }

    /// Keeps a burn that was stopped with work to do to the tickets that it had. It returns the
    /// earlier members that stay in the burn, although the tracker's queue no longer has them.
    pub(crate) fn limit_to_earlier_burn(
        &self,
        submission: &mut Submission,
        env: Env,
    ) -> Vec<TicketId> {
        let id = submission.run_id();
        let Some(earlier) = self.runs.get(&id).filter(|run| run.is_burn()) else {
            return Vec::new();
        };
        let member = |ticket: &TicketId| {
            self.tickets.get(ticket).filter(|ticket| ticket.runs.contains_key(&id))
        };
        let queue: Vec<_> = submission.tickets.iter().map(|spec| spec.id.clone()).collect();
        let mut states = queue.iter().filter_map(member).map(Ticket::state);
        let has_work_left = states.any(|state| !state.is_settled() && !state.awaits_consent());
        let is_resumed = earlier.state != RunState::Finished && has_work_left;
        for late in queue.iter().filter(|ticket| is_resumed && member(ticket).is_none()) {
            submission.left_out.insert(late.short(), RunRemark::TooLateForBurn.to_string());
            submission.tickets.retain(|spec| spec.id != *late);
        }
        let staying = self.tickets.in_run(&id).filter(|ticket| {
            let is_kept = ticket.is_watched_while_parked()
                || env.landings.owes_audit(&ticket.id)
                || (is_resumed && ticket.is_done());
            is_kept && !queue.contains(&ticket.id)
        });
        staying.map(|ticket| ticket.id.clone()).collect()
    }

    /// Empties a run but for the tickets `staying`. Of the rest, it forgets those that are not
    /// `returning` to the run and that no other run wants.
    pub(crate) fn dismiss_members(
        &mut self,
        run: &RunId,
        returning: &[TicketSpec],
        staying: &[TicketId],
        env: Env,
    ) {
        let returning: BTreeSet<_> = returning.iter().map(|spec| &spec.id).collect();
        let members = self.tickets.members(run).filter(|id| !staying.contains(id)).cloned();
        let (back, gone): (Vec<_>, Vec<_>) = members.partition(|id| returning.contains(id));
        for id in &gone {
            self.dismiss(id, run, env);
        }
        for id in &back {
            self.tickets.edit(id, |ticket| _ = ticket.runs.remove(run));
        }
    }

    /// Admits a submission's tickets and starts its run, whose earlier members have been dismissed.
    pub(crate) fn admit_run(&mut self, submission: Submission, env: Env) {
        let Submission { spec, tickets, mut delivered, left_out, mut listings, .. } = submission;
        let run = Run { left_out, ..Run::new(spec, env.cx.now) };
        let members: Vec<_> = tickets.iter().map(|ticket| ticket.id.clone()).collect();
        for (position, ticket) in (0..).zip(tickets) {
            let id = ticket.id.clone();
            let listing = listings.remove(&id);
            if run.spec.source != Source::Burn && !self.is_in_use(&id, env) {
                self.break_up(&id, &BreakUp::SubmittedAlone, env);
            }
            let rank = listing.as_ref().map_or(Rank::nth(position), |listing| listing.rank);
            self.admit(ticket, delivered.remove(&id), &run.id, rank, env);
            if let Some(listing) = listing {
                self.record_listing(&id, &run.repo, listing);
            }
        }
        for id in &members {
            let state = self.tickets[id].state();
            let is_built = matches!(state, State::Candidate { .. } | State::AwaitingConsent { .. });
            if is_built && self.tickets.unmet_needs(id).next().is_some() {
                self.tickets.transition(id, Transition::AwaitPredecessor);
            }
            self.tickets.ready_if_unblocked(id);
        }
        self.start_run(run, env);
    }

    /// Adds a late ticket to the burn that `unblocks` is in. It goes first, and waits for no hold.
    pub(crate) fn admit_late(
        &mut self,
        spec: TicketSpec,
        mut listing: Listing,
        unblocks: &TicketId,
        env: Env,
    ) -> Result<(), Refusal> {
        let id = spec.id.clone();
        let burn = self.burn_to_unblock(unblocks)?;
        let run = burn.id.clone();
        let repo = burn.repo.clone();
        if self.tickets.get(&id).is_some_and(|ticket| ticket.runs.contains_key(&run)) {
            return Err(Refusal::InBurn(id.short()));
        }
        listing.rank.is_new = false;
        self.admit(spec, None, &run, listing.rank, env);
        self.record_listing(&id, &repo, listing);
        self.tickets.edit(&id, |ticket| ticket.hold.is_admitted = true);
        self.tickets.ready_if_unblocked(&id);
        self.note(&id, &TicketEvent::AdmittedLate { unblocks: unblocks.clone() }, env.cx);
        self.runs.edit(&run, |run| _ = run.left_out.remove(&id.short()));
        Ok(())
    }

    /// Takes a ticket out of a run, and forgets it if no other run wants it.
    pub(super) fn dismiss(&mut self, id: &TicketId, run: &RunId, env: Env) {
        if self.tickets[id].runs.len() == 1 {
            self.break_up(id, &BreakUp::Left(id.clone()), env);
        }
        self.tickets.edit(id, |ticket| {
            ticket.runs.remove(run);
            let applies = |bar: &Bar| bar.runs.iter().any(|run| ticket.runs.contains_key(run));
            ticket.issue.bar.take_if(|bar| !applies(bar));
        });
        if self.tickets[id].runs.is_empty() {
            self.tickets.forget(id);
        }
    }

    /// Whether a ticket's text and state must be left alone. They must while it is being built or
    /// landed, and while a run that was given that text has yet to settle it.
    pub(super) fn is_in_use(&self, id: &TicketId, env: Env) -> bool {
        let keeps_text = |run: &RunId| self.runs.is_active(run) && !self.runs[run].follows_scans();
        let is_wanted =
            |ticket: &Ticket| !ticket.state().is_settled() && ticket.runs.keys().any(keeps_text);
        self.is_in_flight(id, env) || self.tickets.get(id).is_some_and(is_wanted)
    }

    fn admit(
        &mut self,
        mut spec: TicketSpec,
        delivery: Option<Delivery>,
        run: &RunId,
        rank: Rank,
        env: Env,
    ) {
        let id = spec.id.clone();
        if !self.is_in_use(&id, env) {
            let is_edited = self.tickets.is_edited(&spec);
            if is_edited && delivery.is_some() {
                spec.brief = self.tickets.spec(&id).brief.clone();
            }
            if is_edited {
                // An agent that has fallen silent may still come back with the old text.
                self.events.push(Event::RevokeLeases(id.clone()));
            }
            if is_edited || delivery.is_some() {
                self.break_up(&id, &BreakUp::Changed(id.clone()), env);
            }
            let waivers = spec.waivers;
            self.tickets.define(spec);
            self.tickets.edit(&id, |ticket| resubmit(ticket, is_edited, delivery, env.cx.now));
            self.follow_waivers(&id, waivers, env.cx);
        }
        self.tickets.edit(&id, |ticket| _ = ticket.runs.insert(run.clone(), rank));
    }

    fn record_listing(&mut self, id: &TicketId, repo: &RepoId, listing: Listing) {
        self.events.push(Event::Touched { repo: repo.clone(), ticket: id.clone() });
        self.tickets.edit(id, |ticket| {
            let issue = &mut ticket.issue;
            issue.approval = issue.approval.take().or(listing.approval);
            issue.bar = listing.blocked.map(|reason| Bar::new(repo, reason));
            issue.is_listed = true;
        });
    }
}

/// Brings a ticket into line with a submission, which says that its work is at `delivery`.
fn resubmit(ticket: &mut Ticket, is_edited: bool, delivery: Option<Delivery>, now: Timestamp) {
    // To submit a ticket that has stopped is to retry it. A ticket with an open pull request has
    // not stopped, and neither has one whose question has been answered.
    let is_retried = ticket.state().is_dead_end() && !ticket.stage_times.is_answered;
    let is_new_work = is_edited && matches!(ticket.id, TicketId::Entry { .. });
    if is_new_work || is_retried || ticket.has_merged() {
        ticket.renew_budget();
    }
    if is_edited || ticket.state().is_settled() {
        ticket.start_afresh();
        ticket.hold.has_built &= ticket.is_asking();
        ticket.hold.misses.clear();
    }
    let Tally { strikes, cost, .. } = ticket.tally;
    ticket.tally = Tally { strikes, cost, ..Tally::default() };
    if is_edited && delivery.is_none() {
        ticket.drop_design_and_work();
    }

    let pull = match &delivery {
        Some(Delivery::PullRequest(pull)) => Some(pull.clone()),
        _ => None,
    };
    ticket.set_pull(pull);
    // A known pull request that is being built again does not count as delivered.
    let is_rework = ticket.issue.pull.is_some()
        && ticket.issue.pull_state.head().is_some()
        && ticket.delivery().is_none();
    match (delivery.filter(|_| !is_rework), ticket.state()) {
        (Some(delivery), _) => {
            ticket.deliver(delivery);
            ticket.begin_idle_hold(now);
        }
        (None, State::Candidate { .. } | State::AwaitingConsent { .. } | State::Joined)
            if !is_edited => {}
        // An issue is submitted again only if a person has asked for that.
        (None, State::NothingToDo { .. })
            if !is_edited && matches!(ticket.id, TicketId::Entry { .. }) => {}
        (None, _) => ticket.transition(Transition::Resubmit),
    }
}
