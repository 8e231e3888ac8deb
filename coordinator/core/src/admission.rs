//! Starting a run, and resuming one: the same submission does both.
//!
//! What has been delivered is not taken from the core's memory. The submission says what the base
//! or the forge really has, so a lost store repeats no work, and work that the owner has thrown
//! away is done again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use agb_layout::Layout;
use agb_model::text::listing;
use agb_model::{Rank, Route, RunId, RunSpec, Source, TicketId, TicketSpec};

use crate::scan::Bar;
use crate::ticket::{Delivery, State, Tally, Ticket};
use crate::{Core, Listing, Refusal, Run};

pub struct Submission {
    pub spec: RunSpec,
    /// In order of preference. Their `needs` are among them, with no cycle.
    pub tickets: Vec<TicketSpec>,
    /// The tickets whose work is at the destination already.
    pub delivered: BTreeMap<TicketId, Delivery>,
    pub left_out: BTreeMap<String, String>,
    /// Of a burn's tickets.
    pub listings: BTreeMap<TicketId, Listing>,
    /// Of the base, for issues.
    pub layout: Option<Arc<Layout>>,
}

impl Submission {
    pub fn new(spec: RunSpec, tickets: Vec<TicketSpec>) -> Self {
        let (delivered, left_out, listings, layout) = Default::default();
        Self { spec, tickets, delivered, left_out, listings, layout }
    }
}

#[derive(Debug, PartialEq)]
pub struct Admission {
    pub run: RunId,
    /// What the submitter might not expect.
    pub remarks: Vec<String>,
}

impl Core {
    pub fn submit(&mut self, mut submission: Submission) -> Result<Admission, Refusal> {
        let id = submission.spec.source.run_id(&submission.spec.destination.repo_id());
        if let Some(admission) = self.attach(&id) {
            return Ok(admission);
        }
        let is_stopping = |spec: &TicketSpec| {
            self.tickets.get(&spec.id).is_some_and(|ticket| ticket.state.is_settled())
                && self.is_leased(&spec.id)
        };
        if self.active_runs.contains(&id)
            || self.meta.mode.is_draining()
            || submission.tickets.iter().any(is_stopping)
        {
            return Err(Refusal::Busy);
        }
        let staying = self.freeze(&id, &mut submission);
        self.check_providers(&submission)?;
        let remarks = self.remarks_on(&submission);

        let Submission { spec, tickets, mut delivered, left_out, mut listings, layout } =
            submission;
        let (repo, is_burn) = (spec.destination.repo_id(), spec.source == Source::Burn);
        let members: Vec<_> = tickets.iter().map(|ticket| ticket.id.clone()).collect();
        self.dismiss_members(&id, &members, &staying);
        for (position, ticket) in (0..).zip(tickets) {
            let (member, delivery) = (ticket.id.clone(), delivered.remove(&ticket.id));
            let listing = listings.remove(&member);
            if !is_burn && !self.is_in_hand(&member) {
                self.break_up(&member, "one of them is to be built by itself");
            }
            self.admit(
                ticket,
                delivery,
                &id,
                listing.as_ref().map_or(Rank::nth(position), |it| it.rank),
            );
            listing.into_iter().for_each(|listing| self.list(&member, &repo, listing));
        }
        for member in &members {
            // A candidate whose predecessor is to be built again must not land before it.
            if self.tickets.unmet_needs(member).next().is_some()
                && matches!(self.tickets[member].state, State::Candidate { .. })
            {
                self.tickets.set_state(member, State::Waiting);
            }
            self.tickets.ready_if_unblocked(member);
        }

        self.start_run(Run { left_out, ..Run::new(spec, self.now) });
        self.enlist_projects();
        layout.into_iter().for_each(|layout| self.take_layout(&repo, layout));
        if is_burn {
            self.begin_burn(&id, staying);
        }
        self.forget_rebuffs();
        self.doubt_bad_readings();
        Ok(Admission { run: id, remarks })
    }

    /// Starts a run, or puts it in the place of the one with its id.
    pub(crate) fn start_run(&mut self, run: Run) {
        let needs_new_tool = !run.spec.needs.tools.is_subset(&self.programs_of_interest());
        self.active_runs.insert(run.id.clone());
        self.runs.insert(Run { home: self.leader().cloned(), ..run });
        if needs_new_tool {
            self.brief_agents();
        }
    }

    /// The answer to submitting a run that is under way, if this one is.
    pub fn attach(&self, id: &RunId) -> Option<Admission> {
        let remark = "this run is under way already, as it was submitted; following it";
        self.is_running(id).then(|| Admission { run: id.clone(), remarks: vec![remark.to_owned()] })
    }

    /// Refuses a run that could only wait for ever.
    fn check_providers(&self, submission: &Submission) -> Result<(), Refusal> {
        let mut checked = BTreeSet::<&Route>::new();
        for ticket in &submission.tickets {
            if !submission.delivered.contains_key(&ticket.id)
                && checked.insert(&ticket.route)
                && let Some(why) = self.never_served(&ticket.route, &submission.spec)
            {
                return Err(Refusal::NoProvider { ticket: ticket.id.short(), why });
            }
        }
        Ok(())
    }

    fn remarks_on(&self, submission: &Submission) -> Vec<String> {
        let (mut edited, mut gone) = (Vec::new(), Vec::new());
        for spec in &submission.tickets {
            let Some(known) = self.tickets.get(&spec.id) else { continue };
            if !submission.delivered.contains_key(&spec.id) {
                gone.extend(known.delivery().map(|_| spec.id.short()));
            } else if self.is_edited(spec) {
                edited.push(spec.id.short());
            }
        }
        let remarks = [
            (edited, "edited since being built, and skipped all the same"),
            (gone, "built before, but that work is no longer there, so building again"),
        ];
        let remarks = remarks.into_iter().filter(|(tickets, _)| !tickets.is_empty());
        remarks.map(|(tickets, what)| format!("{what}: {}", listing(&tickets))).collect()
    }

    /// Empties a run but for those `staying`, and forgets the tickets that are not `returning` to it
    /// and that no other run wants.
    pub(crate) fn dismiss_members(
        &mut self,
        run: &RunId,
        returning: &[TicketId],
        staying: &[TicketId],
    ) {
        let returning: BTreeSet<_> = returning.iter().collect();
        let members = self.tickets.members(run).filter(|id| !staying.contains(id)).cloned();
        let (back, gone): (Vec<_>, Vec<_>) = members.partition(|id| returning.contains(id));
        gone.iter().for_each(|id| self.dismiss(id, run));
        back.iter().for_each(|id| self.tickets.edit(id, |ticket| _ = ticket.runs.remove(run)));
    }

    pub(crate) fn dismiss(&mut self, id: &TicketId, run: &RunId) {
        if self.tickets[id].runs.len() == 1 {
            self.break_up(id, &format!("{} has left it", id.cited()));
        }
        self.tickets.edit(id, |ticket| {
            ticket.runs.remove(run);
            let is_queued = |bar: &Bar| bar.runs.iter().any(|run| ticket.runs.contains_key(run));
            ticket.tracking.bar.take_if(|bar| !is_queued(bar));
        });
        if self.tickets[id].runs.is_empty() {
            self.tickets.forget(id);
        }
    }

    /// Whether `spec` asks for something other than its ticket did.
    pub(crate) fn is_edited(&self, spec: &TicketSpec) -> bool {
        self.tickets.get(&spec.id).is_some()
            && !self.tickets.spec(&spec.id).brief.asks_the_same_as(&spec.brief)
    }

    /// Whether a ticket's text and state must be left alone: it is being built or landed, or a
    /// run that was given that text has yet to settle it.
    pub(crate) fn is_in_hand(&self, id: &TicketId) -> bool {
        let holds_it =
            |run: &RunId| self.active_runs.contains(run) && !self.runs[run].follows_scans();
        let is_wanted = |it: &Ticket| !it.state.is_settled() && it.runs.keys().any(holds_it);
        self.is_in_flight(id) || self.tickets.get(id).is_some_and(is_wanted)
    }

    pub(crate) fn is_in_flight(&self, id: &TicketId) -> bool {
        let id = &self.lead_of(id);
        self.tickets.get(id).is_some_and(|it| matches!(it.state, State::Building { .. }))
            || self.landing_of(id).is_some()
    }

    pub(crate) fn admit(
        &mut self,
        mut spec: TicketSpec,
        delivery: Option<Delivery>,
        run: &RunId,
        rank: Rank,
    ) {
        let id = spec.id.clone();
        if !self.is_in_hand(&id) {
            let is_edited = self.is_edited(&spec);
            if is_edited && delivery.is_some() {
                spec.brief = self.tickets.spec(&id).brief.clone();
            }
            if is_edited {
                // An agent that has fallen silent may still come back with the old text.
                self.revoke_leases_of(&id);
            }
            if is_edited || delivery.is_some() {
                self.break_up(&id, &format!("{} has changed", id.cited()));
            }
            let now = self.now;
            self.tickets.define(spec);
            self.tickets.edit(&id, |ticket| {
                // To submit a ticket that has stopped is to retry it. Its open pull request is no such
                // case, and neither is a question that has been answered.
                let is_retried = ticket.state.is_dead_end() && !ticket.stage_times.is_answered;
                let is_new_work = is_edited && matches!(id, TicketId::Entry { .. });
                if is_new_work || is_retried || ticket.has_merged() {
                    ticket.renew_budget();
                }
                if is_edited || ticket.state.is_settled() {
                    ticket.start_afresh();
                    ticket.hold.has_built &= ticket.is_asking();
                    ticket.hold.misses.clear();
                }
                let Tally { strikes, cost, .. } = ticket.tally;
                ticket.tally = Tally { strikes, cost, ..Tally::default() };
                if is_edited && delivery.is_none() {
                    ticket.drop_design_and_work();
                }
                let pull = if let Some(Delivery::PullRequest(pull)) = &delivery {
                    Some(pull)
                } else {
                    None
                };
                ticket.set_pull(pull.cloned());
                let is_rework = pull.is_some()
                    && ticket.tracking.proposal.is_known()
                    && ticket.delivery().is_none();
                match (delivery.filter(|_| !is_rework), &ticket.state) {
                    (Some(delivery), _) => {
                        ticket.set_delivered(delivery);
                        ticket.rest(now);
                    }
                    (None, State::Candidate { .. } | State::Joined) if !is_edited => {}
                    (None, _) => ticket.state = State::Waiting,
                }
            });
        }
        self.tickets.edit(&id, |ticket| _ = ticket.runs.insert(run.clone(), rank));
    }
}
