//! Starting a run, and resuming one: the same submission does both.
//!
//! What has been delivered is not taken from the core's memory. The submission says what the base
//! or the forge really has, so a lost store repeats no work, and work that the owner has thrown
//! away is done again.

use std::collections::{BTreeMap, BTreeSet};

use agb_model::text::listing;
use agb_model::{Route, RunId, RunSpec, TicketId, TicketSpec, Usage};

use crate::ticket::{Delivery, State, Tally};
use crate::{Core, Refusal, Run, RunState};

pub struct Submission {
    pub spec: RunSpec,
    /// In order of preference. Their `needs` are among them, with no cycle.
    pub tickets: Vec<TicketSpec>,
    /// The tickets whose work is at the destination already.
    pub delivered: BTreeMap<TicketId, Delivery>,
    pub left_out: BTreeMap<String, String>,
}

#[derive(Debug, PartialEq)]
pub struct Admission {
    pub run: RunId,
    /// What the submitter might not expect.
    pub remarks: Vec<String>,
}

impl Core {
    pub fn submit(&mut self, submission: Submission) -> Result<Admission, Refusal> {
        let repo = submission.spec.destination.repo_id();
        let id = submission.spec.source.run_id(&repo);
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
        self.check_providers(&submission)?;
        let remarks = self.remarks_on(&submission);
        let needs_new_tool = !submission.spec.needs.tools.is_subset(&self.programs_of_interest());

        let Submission { spec, tickets, mut delivered, left_out } = submission;
        let members: Vec<_> = tickets.iter().map(|ticket| ticket.id.clone()).collect();
        self.dismiss_members(&id, &members);
        for (position, ticket) in (0..).zip(tickets) {
            let delivery = delivered.remove(&ticket.id);
            self.admit(ticket, delivery, &id, position);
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

        self.runs.insert(Run {
            id: id.clone(),
            repo,
            spec,
            state: RunState::Running,
            started_at: self.now,
            requests: BTreeMap::new(),
            usage: Usage::default(),
            left_out,
            has_built: false,
            base_moved_at: None,
            starvation: None,
        });
        self.forget_rebuffs();
        self.doubt_bad_readings();
        self.active_runs.insert(id.clone());
        if needs_new_tool {
            self.brief_agents();
        }
        Ok(Admission { run: id, remarks })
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
            } else if self.tickets.spec(&spec.id).brief != spec.brief {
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

    /// Empties a run, and forgets the tickets that neither it nor any other still wants.
    pub(crate) fn dismiss_members(&mut self, run: &RunId, staying: &[TicketId]) {
        let staying: BTreeSet<_> = staying.iter().collect();
        for id in self.tickets.members(run).cloned().collect::<Vec<_>>() {
            self.tickets.edit(&id, |ticket| _ = ticket.runs.remove(run));
            if self.tickets[&id].runs.is_empty() && !staying.contains(&id) {
                self.tickets.forget(&id);
            }
        }
    }

    fn admit(
        &mut self,
        mut spec: TicketSpec,
        delivery: Option<Delivery>,
        run: &RunId,
        position: u32,
    ) {
        let id = spec.id.clone();
        let known = self.tickets.get(&id);
        if !self.is_under_way(&id) {
            let is_edited = known.is_some() && self.tickets.spec(&id).brief != spec.brief;
            if is_edited && delivery.is_some() {
                spec.brief = self.tickets.spec(&id).brief.clone();
            }
            self.tickets.define(spec);
            self.tickets.edit(&id, |ticket| {
                let is_afresh = is_edited || ticket.state.is_settled();
                let Tally { strikes, cost, .. } =
                    if is_afresh { Tally::default() } else { ticket.tally };
                ticket.tally = Tally { strikes, cost, ..Tally::default() };
                if is_edited {
                    ticket.drop_work();
                    (ticket.design, ticket.judged) = (None, None);
                }
                ticket.state = match (delivery, &ticket.state) {
                    (Some(delivery), _) => State::Delivered(delivery),
                    (None, kept @ State::Candidate { .. }) if !is_edited => kept.clone(),
                    (None, _) => State::Waiting,
                };
            });
        }
        self.tickets.edit(&id, |ticket| _ = ticket.runs.insert(run.clone(), position));
    }
}
