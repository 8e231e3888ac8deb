//! An attempt is one lease's try at a ticket: how it starts, what it reports, and how it ends.

use agb_model::{
    AgentName, Brief, Build, Cause, Commit, Failure, Intent, Offer, Outcome, Progress, Remark,
    Role, RunId, Stage, StartKind, TaskId, TicketId, Tier, Work,
};

use super::state::Transition;
use super::{Call, Env, Event, Run, State, Workload, blame};
use crate::context::Context;
use crate::explain::{HostsSetting, LeaseLoss, TicketEnd, TicketEvent, TierChoice};
use crate::fleet::{Agent, Grant, Lease, Place};
use crate::mutant::Mutant;

impl Workload {
    /// The role of the call that a ticket's next attempt starts with. There is none if that attempt
    /// starts by judging a checkpoint.
    pub(crate) fn first_role(&self, id: &TicketId, run: &Run) -> Option<Role> {
        let ticket = &self.tickets[id];
        let plans = run.spec.check_policy.plans && !self.tickets.spec(id).waivers.skips_planner;
        let role = if plans && ticket.design.is_none() { Role::Plan } else { Role::Build };
        ticket.needs_call().then_some(role)
    }

    /// Why a ticket that is about to make a call is to be parked instead.
    pub(crate) fn over_budget(&self, id: &TicketId, run: &RunId) -> Option<TicketEnd> {
        let cost = self.tickets[id].tally.cost;
        let limit = self.runs[run].spec.policy.max_ticket_cost?;
        (cost >= limit).then_some(TicketEnd::TooCostly { cost, limit })
    }

    /// The next attempt at `lead`'s clump, as `agent` is to get it.
    pub(crate) fn build_grant(
        &self,
        lead: &TicketId,
        run: &RunId,
        agent: &Agent,
        cx: &Context,
    ) -> Grant {
        let ticket = &self.tickets[lead];
        let run = &self.runs[run];
        let conversation = ticket.conversation();
        let points = if ticket.needs_call() {
            conversation.next_points()
        } else {
            conversation.points().into()
        };
        let round = ticket.issue.pull_state.fix_round.as_ref();
        let earlier = ticket.judged.as_ref().filter(|_| ticket.start.is_some());
        let ready = self.tickets.count_ready(&run.id, &self.tickets.route(lead));
        let build = Build {
            clump: self.briefs_beside(lead, &points),
            waivers: self.tickets.waivers_of_clump(lead),
            attempt: ticket.attempts + 1,
            needs_design: self.first_role(lead, run) == Some(Role::Plan),
            design: ticket.design.as_deref().cloned(),
            start: ticket.start.clone(),
            start_kind: StartKind {
                is_accepted: ticket.start.is_some() && conversation.accepted == ticket.start,
                is_fix_round: round.is_some(),
                has_others_commits: round.is_some_and(|round| round.has_others_commits),
            },
            write_up: conversation.write_up().clone(),
            points,
            left_out: earlier.map(|judged| judged.evidence.left_out.clone()).unwrap_or_default(),
            consent: ticket.consent.as_deref().cloned(),
            feedback: ticket.next_feedback(),
            session: ticket.session_on(&agent.name).cloned(),
            has_tickets_waiting: ready > agent.slots as usize,
            has_outside_text: self.has_outside_text(lead),
            rounds: run.spec.policy.rounds,
            call_timeout: run.spec.policy.call_timeout,
        };
        run.grant(lead, Work::Build(Box::new(build)), cx)
    }

    fn has_outside_text(&self, lead: &TicketId) -> bool {
        let is_outsiders =
            |id: &TicketId| id.issue_number().is_some() && !self.tickets.spec(id).is_by_maintainers;
        self.tickets.clump_of(lead).iter().any(is_outsiders)
            || self.tickets[lead].remarks().any(|remark| remark.intent == Intent::Finding)
    }

    /// Whether a clump's kind is known by now, no builder has had it, and no label names its tier.
    pub(crate) fn needs_tier(&self, lead: &TicketId, run: &Run) -> bool {
        self.tickets.get(lead).is_some_and(|ticket| {
            ticket.tier_choice.is_none() && ticket.latest_call(Role::Build).is_none()
        }) && self.first_role(lead, run) == Some(Role::Build)
            && self.tickets.clump_of(lead).iter().all(|id| self.tickets.spec(id).has_open_tier)
    }

    pub(crate) fn set_tier(&mut self, id: &TicketId, choice: TierChoice, cx: &Context) {
        if choice.tier > Tier::Cheap || choice.is_retrial {
            self.note(id, &TicketEvent::TierChosen(choice.clone()), cx);
        }
        self.tickets.edit(id, |ticket| ticket.tier_choice = Some(Box::new(choice)));
    }

    /// The texts of a clump, and the points that its present attempt has.
    pub(crate) fn texts_of(&self, lead: &TicketId) -> Option<(Vec<Brief>, Vec<Remark>)> {
        let points = self.tickets.get(lead)?.conversation().points();
        Some((self.briefs_beside(lead, points), points.to_vec()))
    }

    /// The briefs of a clump with all that was said earlier. No comment is both there and in `points`.
    fn briefs_beside(&self, lead: &TicketId, points: &[Remark]) -> Vec<Brief> {
        let remarks = &self.tickets[lead].remarks;
        let mut briefs = self.briefs_of(lead);
        for brief in &mut briefs {
            let later = || remarks.iter().chain(points);
            brief.comments.retain(|comment| !later().any(|remark| remark.is_same_as(comment)));
        }
        briefs[0].comments.extend(remarks.iter().cloned());
        briefs
    }

    fn briefs_of(&self, lead: &TicketId) -> Vec<Brief> {
        self.tickets.clump_of(lead).iter().map(|id| self.tickets.spec(id).brief.clone()).collect()
    }

    /// Records that a builder has all that has been said about its clump.
    fn hand_remarks_to_builder(&mut self, id: &TicketId) {
        let briefs = self.briefs_of(id);
        self.tickets.edit(id, |ticket| {
            ticket.feedback = ticket.next_feedback();
            ticket.conversation_mut().hand_to_builder(&briefs);
        });
        self.drop_requests_in_hand(id);
    }

    /// The attempt that [`Self::build_grant`] described has been granted, as `task`.
    pub(crate) fn start_build(
        &mut self,
        id: &TicketId,
        run: &RunId,
        task: TaskId,
        place: Place,
        footing: Vec<TicketId>,
        cx: &Context,
    ) {
        if !self.runs[run].has_built || self.runs[run].burn.carried.contains(id) {
            self.runs.edit(run, |run| {
                run.has_built = true;
                run.burn.carried.remove(id);
            });
        }
        let Place { agent, is_on_credit, .. } = place;
        if self.tickets[id].needs_call() {
            self.hand_remarks_to_builder(id);
        }
        let attempt = self.tickets[id].attempts + 1;
        let has_earlier_work = self.tickets[id].start.is_some();
        self.note(
            id,
            &TicketEvent::AttemptStarted {
                attempt,
                agent: agent.clone(),
                is_on_credit,
                has_earlier_work,
            },
            cx,
        );
        self.tickets.edit(id, |ticket| {
            ticket.issue.builder = Some((agent.clone(), run.clone()));
            ticket.attempts = attempt;
            ticket.hold.has_built |= has_earlier_work;
            if !has_earlier_work && ticket.issue.pull.is_none() {
                ticket.hold.diff.clear();
            }
            ticket.issue.footing = footing;
            ticket.transition(Transition::StartBuild(task));
        });
        let lowers: Vec<_> = self.tickets.rests_on(id).into_iter().cloned().collect();
        if !lowers.is_empty() {
            self.note(id, &TicketEvent::BuiltOn(lowers), cx);
        }
        self.events.push(Event::BuildStarted { run: run.clone(), agent });
    }

    /// Hands a ticket back to its expired lease, unless anything has happened to it since. It says
    /// whether it did.
    pub(crate) fn readopt_build(&mut self, lease: &Lease, attempt: u32) -> bool {
        let Some(ticket) = self.tickets.get(&lease.ticket) else { return false };
        let is_untouched = *ticket.state() == State::Ready && ticket.attempts == attempt;
        let is_free = is_untouched
            || (Mutant::RegrantedTaskAdopted.is_active() && !ticket.state().is_settled());
        if is_free {
            self.tickets.edit(&lease.ticket, |ticket| {
                ticket.transition(Transition::StartBuild(lease.task));
                ticket.tally.setbacks = ticket.tally.setbacks.saturating_sub(1);
            });
        }
        is_free
    }

    /// The ticket and run for which an agent's offer is of use. It is of use if this coordinator
    /// missed its grant, or if only that agent may have the ticket's candidate.
    pub(crate) fn ticket_for_offer(&self, offer: &Offer, env: Env) -> Option<(TicketId, RunId)> {
        let run = self.runs.get(&offer.run.parse().ok()?).filter(|run| run.is_running())?;
        let id = self.tickets.unsettled(&run.id).find(|id| id.to_string() == offer.ticket)?;
        let is_wanted = match self.tickets[id].state() {
            State::Ready | State::Backoff { .. } => offer.attempt > self.tickets[id].attempts,
            State::Candidate { commit } => offer.candidate.as_ref() == Some(commit),
            _ => false,
        };
        let leases = env.fleet.leases();
        let is_elsewhere = run.is_away(env.fleet) && run.home.is_some();
        let is_free = leases.get(&offer.task).is_none()
            && !leases.is_leased(id)
            && !self.is_in_flight(id, env)
            && !is_elsewhere;
        let clump = self.tickets.clump_of(id);
        let has_same_text = offer.digest
            == Offer::digest(clump.iter().map(|member| &self.tickets.spec(member).brief));
        (is_wanted && is_free && has_same_text).then(|| (id.clone(), run.id.clone()))
    }

    pub(crate) fn adopt_offer(
        &mut self,
        id: &TicketId,
        run: &RunId,
        agent: &AgentName,
        offer: &Offer,
        env: Env,
    ) {
        // The earlier primary will have chosen much the same footing. If it chose more, the work
        // does not apply, and goes back to its builder.
        self.index_holds();
        let footing = self.footing_for(id, &self.runs[run], env).ok();
        self.tickets.edit(id, |ticket| {
            ticket.attempts = offer.attempt;
            ticket.issue.builder = Some((agent.clone(), run.clone()));
            if let Some(footing) = footing {
                ticket.issue.footing = footing;
            }
            ticket.hold.has_built = true;
            ticket.transition(Transition::AdoptBuild(offer.task));
        });
        self.note(
            id,
            &TicketEvent::AttemptTakenOver { attempt: offer.attempt, agent: agent.clone() },
            env.cx,
        );
    }

    /// Charges a call to its ticket and its run.
    pub(crate) fn charge(&mut self, id: &TicketId, run: &RunId, call: Call) {
        for member in self.tickets.clump_of(id) {
            self.tickets.edit(&member, |ticket| ticket.stage_times.add_model(call.callee()));
        }
        self.runs.edit(run, |run| {
            *run.requests.entry(call.pool.clone()).or_default() += 1;
            run.usage += call.usage;
        });
        self.tickets.edit(id, |ticket| ticket.charge(call));
    }

    /// Records what is new in `progress`. `lease` still has the report before it.
    pub(crate) fn record_progress(&mut self, lease: &Lease, progress: Progress, env: Env) {
        self.note_refused_hosts(lease, &progress, env.cx);
        if !self.is_building_under(lease) {
            return;
        }
        let id = &lease.ticket;
        let before = &lease.progress;
        if progress.checkpoint != before.checkpoint {
            self.tickets.edit(id, |ticket| {
                ticket.start.clone_from(&progress.checkpoint);
                ticket.last_work = progress.checkpoint;
                ticket.feedback = None;
            });
        }
        if progress.files != before.files {
            self.grow_hold(id, &lease.run, progress.files, env);
        }
        if progress.session != before.session {
            let session = progress.session.map(|session| Box::new((lease.agent.clone(), session)));
            self.tickets.edit(id, |ticket| ticket.session = session);
        }
        if progress.design != before.design {
            self.tickets.edit(id, |ticket| ticket.design = progress.design.map(Box::new));
            self.note(id, &TicketEvent::Planned, env.cx);
        }
        if progress.write_up != before.write_up
            && let Some(write_up) = progress.write_up
        {
            self.tickets.edit(id, |ticket| ticket.conversation_mut().write_up = *write_up);
        }
        if progress.evidence != before.evidence
            && let Some(evidence) = progress.evidence
        {
            self.tickets.edit(id, |ticket| ticket.keep_evidence(*evidence, lease.agent.clone()));
        }
        if progress.round != before.round
            && let Some(rejection) = progress.rejection
        {
            self.note(
                id,
                &TicketEvent::RoundRejected {
                    rejection: rejection.to_string(),
                    next_round: progress.round,
                },
                env.cx,
            );
        }
    }

    pub(crate) fn record_work(&mut self, id: &TicketId, commit: Commit) {
        self.tickets.edit(id, |ticket| ticket.last_work = Some(commit));
    }

    /// A build's lease has ended.
    pub(crate) fn end_build(&mut self, lease: &Lease, outcome: Outcome, cx: &Context) {
        if !self.is_building_under(lease) {
            return;
        }
        let failure = match outcome {
            Outcome::Candidate(commit) => return self.accept_candidate(&lease.ticket, commit, cx),
            Outcome::Passed { .. } => Failure::new(Cause::Machine, LeaseLoss::NoCommit.to_string()),
            Outcome::Failed { failure, rescued: Some(commit) }
                if failure.cause == Cause::NeedsConsent =>
            {
                return self.await_consent(&lease.ticket, commit, cx);
            }
            Outcome::Failed { failure, rescued } => {
                if blame::keeps_work(failure.cause) && rescued.is_some() {
                    self.tickets.edit(&lease.ticket, |ticket| {
                        ticket.start = rescued;
                        // Half-done work must go to a builder and not to the gates. Feedback is
                        // what makes an attempt start with a builder.
                        let feedback = ticket.feedback.take().unwrap_or_else(|| failure.clone());
                        ticket.feedback =
                            (lease.progress.stage == Stage::Building).then_some(feedback);
                    });
                }
                failure
            }
        };
        self.events.push(Event::BuildFailed {
            ticket: lease.ticket.clone(),
            run: lease.run.clone(),
            failure,
            granted_at: lease.granted_at,
        });
    }

    fn accept_candidate(&mut self, id: &TicketId, commit: Commit, cx: &Context) {
        let has_more_to_hear = self.tickets[id].conversation().is_urgent();
        if !has_more_to_hear && self.is_answer_only(id, &commit) {
            return self.end_round_with_answer(id, cx);
        }
        self.tickets.edit(id, |ticket| {
            ticket.keep_finished(commit.clone());
            ticket.transition(Transition::PassChecks(commit));
        });
        self.note(id, &TicketEvent::PassedChecks, cx);
        if has_more_to_hear {
            self.return_to_builder(id, cx);
        }
    }

    fn is_building_under(&self, lease: &Lease) -> bool {
        let building = State::Building { task: lease.task };
        self.tickets.get(&lease.ticket).is_some_and(|ticket| *ticket.state() == building)
    }

    /// Says which hosts a job was kept from, and gives the line that allows them.
    fn note_refused_hosts(&mut self, lease: &Lease, progress: &Progress, cx: &Context) {
        let refused = &progress.refused_hosts;
        if refused.is_subset(&lease.progress.refused_hosts) {
            return;
        }
        let Some(run) = self.runs.get(&lease.run) else { return };
        let allowed = run.check_policy(cx).hosts;
        let new = refused.iter().filter(|host| !allowed.contains(host));
        let project = cx
            .settings
            .projects
            .iter()
            .find(|(_, project)| project.repo_id().as_ref() == Some(&run.repo));
        let setting = match project {
            Some((name, _)) => HostsSetting::Project(name.to_string()),
            None if run.has_checkout() => HostsSetting::Plan,
            None => HostsSetting::NewProject,
        };
        let event = TicketEvent::HostsRefused {
            refused: refused.iter().cloned().collect(),
            to_allow: allowed.iter().chain(new).cloned().collect(),
            setting,
        };
        self.note(&lease.ticket, &event, cx);
    }
}
