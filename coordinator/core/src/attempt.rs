//! One lease's try at a ticket: how it starts, and what its end means for the ticket.

use agb_model::settings::Occasion;
use agb_model::{
    Build, Cause, Commit, Destination, Failure, Outcome, Progress, Role, RunId, Stage, TaskId,
    TicketId, Work,
};

use crate::blame;
use crate::placement::Place;
use crate::ticket::State;
use crate::{Core, Lease};

impl Core {
    pub(crate) fn start_build(&mut self, id: &TicketId, run: &RunId, place: Place) -> TaskId {
        let (ticket, policy) = (&self.tickets[id], self.runs[run].spec.policy);
        let specs: Vec<_> = self.clump_of(id).iter().map(|id| self.tickets.spec(id)).collect();
        let mut clump: Vec<_> = specs.iter().map(|spec| spec.brief.clone()).collect();
        clump[0].comments.extend(ticket.remarks.iter().cloned());
        let earlier = ticket.judged.as_ref().filter(|_| ticket.start.is_some());
        let build = Build {
            clump,
            waivers: specs.iter().fold(specs[0].waivers, |all, it| all.shared_with(it.waivers)),
            attempt: ticket.attempts + 1,
            needs_design: self.first_role(id, &self.runs[run]) == Some(Role::Plan),
            design: ticket.design.clone(),
            start: ticket.start.clone(),
            left_out: earlier.map(|judged| judged.evidence.left_out.clone()).unwrap_or_default(),
            feedback: ticket.feedback.clone(),
            session: ticket.session_on(&place.agent).cloned(),
            has_tickets_waiting: self.tickets.count_ready(run, &self.tickets.route(id))
                > self.agents[&place.agent].slots as usize,
            rounds: policy.rounds,
            call_timeout: policy.call_timeout,
        };
        if !self.runs[run].has_built
            && let Some(run) = self.runs.get_mut(run)
        {
            run.has_built = true;
        }
        if self.runs[run].burn.carried.contains(id) {
            self.runs.get_mut(run).map(|run| run.burn.carried.remove(id));
        }
        let attempt = build.attempt;
        let from = if build.start.is_some() { ", from its earlier work" } else { "" };
        let paid = if place.is_on_credit { ", on credit" } else { "" };
        self.note(id, format!("attempt {attempt} started on {}{paid}{from}", place.agent));
        self.count_trial(run, &place.agent);
        let builder = (place.agent.clone(), run.clone());
        let task = self.grant(place, id, run, Work::Build(Box::new(build)));
        self.tickets.edit(id, |ticket| {
            ticket.tracking.builder = Some(builder);
            ticket.attempts = attempt;
            ticket.hold.has_built |= ticket.start.is_some();
            if ticket.start.is_none() && ticket.tracking.pull.is_none() {
                ticket.hold.diff.clear();
            }
            ticket.state = State::Building { task };
        });
        task
    }

    /// Hands a ticket back to its expired lease, unless anything has happened to it since.
    pub(crate) fn readopt_build(&mut self, lease: &Lease, attempt: u32) -> bool {
        let ticket = self.tickets.get(&lease.ticket);
        let is_free = ticket.is_some_and(|it| it.state == State::Ready && it.attempts == attempt);
        if is_free {
            self.tickets.edit(&lease.ticket, |ticket| {
                ticket.state = State::Building { task: lease.task };
                ticket.tally.setbacks = ticket.tally.setbacks.saturating_sub(1);
            });
        }
        is_free
    }

    /// Takes in what is new in `progress`, against the lease's last report.
    pub(crate) fn follow_build(&mut self, lease: &Lease, progress: &Progress) {
        if !self.is_building_under(lease) {
            return;
        }
        if progress.checkpoint != lease.progress.checkpoint {
            self.tickets.edit(&lease.ticket, |ticket| {
                ticket.start.clone_from(&progress.checkpoint);
                ticket.last_work.clone_from(&progress.checkpoint);
                ticket.feedback = None;
            });
        }
        if progress.files != lease.progress.files {
            self.grow_hold(&lease.ticket, &lease.run, progress.files.clone());
        }
        if progress.session != lease.progress.session {
            let session = progress.session.clone().map(|session| (lease.agent.clone(), session));
            self.tickets.edit(&lease.ticket, |ticket| ticket.session = session);
        }
        if progress.design != lease.progress.design {
            self.tickets.edit(&lease.ticket, |ticket| ticket.design.clone_from(&progress.design));
            self.note(&lease.ticket, "planned".to_owned());
        }
        if progress.evidence != lease.progress.evidence
            && let Some(evidence) = progress.evidence.clone()
        {
            self.tickets.edit(&lease.ticket, |it| it.keep_evidence(*evidence, lease.agent.clone()));
        }
        if progress.round != lease.progress.round
            && let Some(rejection) = &progress.rejection
        {
            self.note(
                &lease.ticket,
                format!("{rejection}; back to the builder for round {}", progress.round),
            );
        }
    }

    /// Says which hosts a job was kept from, and gives the line that allows them.
    pub(crate) fn note_refused_hosts(&mut self, lease: &Lease, progress: &Progress) {
        let refused = &progress.refused_hosts;
        if refused.is_subset(&lease.progress.refused_hosts) {
            return;
        }
        let Some(run) = self.runs.get(&lease.run) else { return };
        let mut projects = self.settings.projects.iter();
        let project = projects.find(|(_, project)| project.repo_id().as_ref() == Some(&run.repo));
        let check_policy = run.spec.check_policy.clone();
        let check_policy =
            project.map_or(check_policy.clone(), |(_, project)| project.with_access(check_policy));
        let new = refused.iter().filter(|host| !check_policy.hosts.contains(host));
        let allowed: Vec<_> = check_policy.hosts.iter().chain(new).collect();
        let line = match (project, &run.spec.destination) {
            (Some((name, _)), _) => {
                format!("under [projects.{name}] in agb.toml: hosts = {allowed:?}")
            }
            (None, Destination::Forge(_)) => {
                format!("in the table that `agbctl project add` makes: hosts = {allowed:?}")
            }
            (None, Destination::Checkout { .. }) => format!("in the plan: \"hosts\": {allowed:?}"),
        };
        let refused = refused.iter().cloned().collect::<Vec<_>>().join(", ");
        self.note(
            &lease.ticket,
            format!("the sandbox refused {refused}; to allow that, put {line}"),
        );
    }

    pub(crate) fn settle_build(&mut self, lease: &Lease, outcome: Outcome) {
        if !self.is_building_under(lease) {
            return;
        }
        match outcome {
            Outcome::Candidate(commit) => self.take_candidate(&lease.ticket, commit),
            Outcome::Failed { failure, rescued } => {
                let cause = failure.cause;
                if blame::keeps_work(cause) && rescued.is_some() {
                    self.tickets.edit(&lease.ticket, |ticket| {
                        ticket.start = rescued;
                        // With feedback, half-done work goes to a builder and not to the gates.
                        let earlier = ticket.feedback.take().unwrap_or_else(|| failure.clone());
                        ticket.feedback =
                            (lease.progress.stage == Stage::Building).then_some(earlier);
                    });
                }
                self.fail_attempt(&lease.ticket, &lease.run, failure);
                let has_moved = self.runs[&lease.run].base_moved_at >= Some(lease.granted_at);
                if cause == Cause::BaseRed && has_moved {
                    self.judge_again(&lease.run);
                }
            }
            Outcome::Passed { .. } => {
                let failure = Failure::new(Cause::Machine, "the agent's build gave no commit");
                self.fail_attempt(&lease.ticket, &lease.run, failure);
            }
        }
    }

    fn is_building_under(&self, lease: &Lease) -> bool {
        let building = State::Building { task: lease.task };
        self.tickets.get(&lease.ticket).is_some_and(|ticket| ticket.state == building)
    }

    fn take_candidate(&mut self, id: &TicketId, commit: Commit) {
        self.tickets.edit(id, |ticket| {
            (ticket.tally.outages, ticket.tally.pauses) = (0, 0);
            (ticket.start, ticket.feedback) = (Some(commit.clone()), None);
            (ticket.state, ticket.hold.has_built) = (State::Candidate { commit }, true);
        });
        self.note(id, "passed its checks".to_owned());
    }

    pub(crate) fn park(&mut self, id: &TicketId, reason: String) {
        self.abandon_ticket(
            id,
            State::Parked { reason: reason.clone() },
            format!("{reason}; parked"),
        );
    }

    /// Puts a ticket in a dead end, and with it everything downstream.
    pub(crate) fn abandon_ticket(&mut self, id: &TicketId, state: State, note: String) {
        // Its expired leases too: it may be started afresh, with another text.
        self.revoke_leases_of(id);
        self.note(id, note.clone());
        let (now, was_at_work) = (self.now, !self.tickets[id].state.is_settled());
        for blocked in self.tickets.abandon(id, state) {
            self.note(&blocked, format!("blocked, since {} will not merge", id.short()));
        }
        if was_at_work && self.tickets[id].state.is_parked() {
            self.tickets.edit(id, |ticket| ticket.rest(now));
            self.count_park(id);
            self.notify_of_ticket(Occasion::Parked, id, &note);
        }
    }
}
