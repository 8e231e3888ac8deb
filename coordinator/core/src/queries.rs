//! Everything that can be read from the core. Each query asks the part that knows.

use std::collections::BTreeSet;

use agb_model::settings::Settings;
use agb_model::{
    AdHocId, AdHocTask, Address, AgentName, Brief, Budget, Commit, KeyId, Remark, RepoId, RepoName,
    RunId, Source, TaskId, Term, TicketId, Usd,
};

use crate::quota::Quota;
use crate::tracker::{self, Scans};
use crate::{
    AdHocReport, Admission, Agent, Attention, AutoStop, Breaker, Core, Counts, CreditStanding,
    EffectId, EffectInput, Forecast, Inbox, KnownIssues, Layer, LeaderClaim, Lease, Lesson, Member,
    Mode, Notification, OpenPull, PoolUse, Post, ProjectScans, ProjectUsage, Refusal, Room, Run,
    ScanResult, Scanner, Standing, Ticket, TierChoice, Witness, status,
};

/// A forecast dispatches this often, since each dispatch gets only one login's quota read.
const FORECAST_PASSES: usize = 8;

/// The coordinator.
impl Core {
    pub fn settings(&self) -> &Settings {
        &self.cx.settings
    }

    /// Whether no run or ad-hoc task is under way, and nobody waits for an effect, post or scan.
    pub fn is_idle(&self) -> bool {
        !self.work.runs().has_active()
            && self.schedule.ad_hoc().is_idle()
            && !self.merge.outbox().is_busy()
            && self.tracker.is_idle()
    }

    /// Whether work may start at any moment, so that this machine should not sleep.
    pub fn expects_work(&self) -> bool {
        self.fleet.expects_work()
    }

    /// Whether a repository's source may be asked for. An ad-hoc task may be about any repository.
    pub fn has_use_for(&self, repo: &RepoId) -> bool {
        self.work.knows_repo(repo, &self.cx) || !self.schedule.ad_hoc().is_idle()
    }

    /// The effect with all that it takes to perform it, if it is still wanted. Ask just before
    /// performing it.
    pub fn effect_input(&self, id: EffectId) -> Option<EffectInput> {
        self.merge.effect_input(id, &self.work)
    }

    /// Returns `None` while the task is under way.
    pub fn ad_hoc_report(&self, id: AdHocId) -> Option<Result<AdHocReport, String>> {
        Some(self.schedule.ad_hoc().report(id)?.map_err(|failure| failure.to_string()))
    }

    pub fn ad_hoc_task_of(&self, agent: &AgentName, id: AdHocId) -> Option<&AdHocTask> {
        self.schedule.ad_hoc().task_on(agent, id)
    }
}

/// Runs and tickets.
impl Core {
    pub fn run(&self, id: &RunId) -> Option<&Run> {
        self.work.runs().get(id)
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.work.runs().iter()
    }

    /// The answer to submitting a run that is under way, if this one is.
    pub fn attach(&self, id: &RunId) -> Option<Admission> {
        self.work.attach(id)
    }

    /// The burn that is running on a repository.
    pub fn burn_of(&self, repo: &RepoId) -> Option<&Run> {
        self.work.runs().burn_of(repo)
    }

    /// The running burn in which a ticket has yet to merge.
    pub fn burn_to_unblock(&self, id: &TicketId) -> Result<&Run, Refusal> {
        self.work.burn_to_unblock(id)
    }

    pub fn counts(&self, run: &RunId) -> Counts {
        self.work.counts(run)
    }

    pub fn ticket(&self, id: &TicketId) -> Option<&Ticket> {
        self.work.tickets().get(id)
    }

    pub fn tickets(&self) -> impl Iterator<Item = &Ticket> {
        self.work.tickets().iter()
    }

    /// A run's tickets, in its order.
    pub fn tickets_of(&self, run: &RunId) -> impl Iterator<Item = &Ticket> + use<'_> {
        self.work.tickets().in_run(run)
    }

    /// The tickets of a run that are being worked on or are next, in its order.
    pub fn foreground(&self, run: &RunId) -> Vec<&Ticket> {
        status::foreground(run, self.env())
    }

    /// The ticket that stands for `id`'s clump. That is `id` itself, unless it follows another.
    pub fn lead_of(&self, id: &TicketId) -> TicketId {
        self.work.tickets().lead_of(id).clone()
    }

    pub fn brief_of(&self, ticket: &Ticket) -> &Brief {
        &self.work.tickets().spec(&ticket.id).brief
    }

    /// The page of a ticket's issue.
    pub fn url_of(&self, ticket: &Ticket) -> Option<&str> {
        self.work.tickets().spec(&ticket.id).url.as_deref()
    }

    /// The known tickets that must merge before this one does.
    pub fn predecessors_of<'a>(&'a self, ticket: &'a Ticket) -> Vec<&'a TicketId> {
        let blockers = ticket.issue.blockers.iter().filter(|id| self.ticket(id).is_some());
        let of_issue: BTreeSet<_> = blockers.chain(self.rests_on(&ticket.id)).collect();
        self.work.tickets().spec(&ticket.id).needs.iter().chain(of_issue).collect()
    }

    /// The number of the spec that a ticket is a slice of.
    pub fn spec_of(&self, ticket: &Ticket) -> Option<u64> {
        self.work.tickets().spec(&ticket.id).slice.map(|slice| slice.of)
    }

    pub fn standing(&self, id: &TicketId) -> Standing {
        status::standing(id, &self.schedule, self.env())
    }

    /// Whether more may happen to a ticket without anybody asking for it.
    pub fn is_under_way(&self, id: &TicketId) -> bool {
        self.ticket(id).is_some_and(|ticket| {
            (!ticket.state().is_settled() || self.work.is_in_flight(id, self.env().for_work()))
                && !ticket.state().awaits_consent()
                && ticket.runs.keys().any(|run| self.work.runs().is_active(run))
        })
    }

    /// Whether a ticket's turn has come, and something stands in its way.
    pub fn is_ticket_held_up(&self, ticket: &Ticket) -> bool {
        status::is_held_up(ticket, &self.schedule, self.env())
    }

    /// Whether a ticket should be getting on by itself, and nothing has been heard of it for long.
    pub fn is_stalled(&self, ticket: &Ticket) -> bool {
        status::is_stalled(ticket, self.env())
    }

    /// What a ticket needs of its owner.
    pub fn attention_for(&self, ticket: &Ticket) -> Option<Attention> {
        status::attention_for(ticket, self.env())
    }

    pub fn inbox(&self) -> Inbox<'_> {
        status::inbox(self.env())
    }

    /// Whether [`Input::TakeBack`](crate::Input::TakeBack) would undo something.
    pub fn can_take_back(&self, ticket: &Ticket) -> bool {
        let lead = || self.work.tickets().lead_of(&ticket.id);
        (ticket.is_closing() || ticket.issue.pull.is_some())
            && self.work.reason_not_to_take_back(lead(), self.env().for_work()).is_none()
    }

    /// Why work that is due does not get done, in words, each with whether that needs a repair.
    pub fn stoppages(&self) -> Vec<(String, bool)> {
        let found = status::stoppages(&self.schedule, self.env());
        found.iter().map(|stoppage| (stoppage.to_string(), stoppage.needs_repair())).collect()
    }

    /// How many issues the owner has decided on, with no burn or scan there to act on that.
    pub fn count_awaiting_run(&self) -> usize {
        status::count_awaiting_run(self.env())
    }

    /// Whether an approval could lead to a merge.
    pub fn may_merge(&self, ticket: &Ticket) -> bool {
        status::may_merge(ticket, self.env())
    }

    pub fn pull_of(&self, ticket: &Ticket) -> Option<OpenPull<'_>> {
        status::pull_of(ticket, self.env())
    }

    /// The tickets whose open pull requests a ticket's work rests on directly.
    pub fn rests_on(&self, id: &TicketId) -> Vec<&TicketId> {
        self.work.tickets().rests_on(id)
    }

    /// The briefs of a ticket's clump, and the points that its present attempt has.
    pub fn texts_of(&self, lead: &TicketId) -> Option<(Vec<Brief>, Vec<Remark>)> {
        self.work.texts_of(lead)
    }

    /// The open pull requests that a ticket's work is to go on top of, lowest first.
    pub fn layers_under(&self, id: &TicketId) -> Vec<Layer> {
        self.work.tickets().layers_under(id)
    }

    /// The tickets that [`Input::ApproveStack`](crate::Input::ApproveStack) approves, lowest first.
    pub fn stack_to_approve(&self, id: &TicketId) -> Result<Vec<TicketId>, Refusal> {
        self.work.stack_to_approve(id)
    }

    /// Why nothing would be built on the pull request of a known ticket, in words.
    pub fn reason_not_to_build_on(&self, id: &TicketId, max_depth: u32) -> Option<String> {
        let lead = self.ticket(self.work.tickets().lead_of(id))?;
        self.work.check_fit(&lead.id, Some(max_depth)).err().map(|unready| unready.to_string())
    }

    /// How many ready tickets lack nothing but a machine.
    pub fn startable(&self) -> usize {
        let queues = self.schedule.waits().filter(|(.., wait)| wait.is_for_machine());
        queues.map(|(run, route, _)| self.work.tickets().count_ready(run, route)).sum()
    }
}

/// Agents and their leases.
impl Core {
    pub fn agents(&self) -> impl Iterator<Item = &Agent> {
        self.fleet.agents().iter()
    }

    /// The mode of one agent, or with `None`, of the whole pool.
    pub fn mode(&self, agent: Option<&AgentName>) -> Option<Mode> {
        match agent {
            Some(name) => self.fleet.agents().get(name).map(|agent| agent.mode),
            None => Some(self.fleet.mode()),
        }
    }

    pub fn is_parallel(&self) -> bool {
        !self.fleet.is_serial()
    }

    /// An online agent's machine, with the jobs that it has now.
    pub fn room<'a>(&self, agent: &'a Agent) -> Option<Room<'a>> {
        status::room_on(agent, &self.schedule, self.env())
    }

    /// Why an online agent would leave a free slot empty, whatever the project.
    pub fn hindrance_on(&self, agent: &Agent) -> Option<String> {
        status::hindrance_on(agent, &self.schedule, self.env()).map(|wait| wait.to_string())
    }

    pub fn credit_of<'a>(&self, agent: &'a Agent) -> Option<CreditStanding<'a>> {
        agent.credit_standing(&self.cx)
    }

    pub fn live_leases(&self) -> impl Iterator<Item = &Lease> {
        self.fleet.leases().live()
    }

    pub fn live_leases_of(&self, ticket: &TicketId) -> impl Iterator<Item = &Lease> + use<'_> {
        self.fleet.leases().live_of(ticket)
    }

    /// The lease, live or lingering, under which `agent` was given `task`.
    pub fn lease_of(&self, agent: &AgentName, task: TaskId) -> Option<&Lease> {
        self.fleet.leases().of_agent(agent, task)
    }

    /// The position of the latest entry in the lease stream.
    pub fn last_event(&self) -> u64 {
        self.fleet.leases().last_event()
    }
}

/// Members and failover.
impl Core {
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.fleet.members().iter()
    }

    pub fn member(&self, key: &KeyId) -> Option<&Member> {
        self.fleet.members().get(key)
    }

    pub fn member_named(&self, name: &AgentName) -> Option<&Member> {
        self.fleet.members().named(name)
    }

    /// The coordinators that do not lead.
    pub fn standbys(&self) -> impl Iterator<Item = &Member> {
        self.fleet.standbys()
    }

    pub fn coordinator_addresses(&self) -> Vec<Address> {
        self.fleet.members().addresses()
    }

    pub fn term(&self) -> Term {
        self.fleet.leadership().term()
    }

    pub fn leader(&self) -> Option<&AgentName> {
        self.fleet.leadership().leader()
    }

    pub fn witness(&self) -> Option<&Witness> {
        self.fleet.leadership().witness()
    }

    /// The term that the witness must show as this primary's own, or `None` if another leads.
    pub fn term_to_hold(&self, claim: Option<&LeaderClaim>) -> Option<Term> {
        self.fleet.leadership().term_to_hold(claim)
    }

    /// The term that the standby `name`, which has this copy, may bid for.
    pub fn term_to_bid(&self, name: &AgentName, claim: Option<&LeaderClaim>) -> Option<Term> {
        self.member_named(name)?;
        self.fleet.leadership().term_to_bid(name, claim)
    }

    /// The commits that a standby needs of each forge's repository, besides those that refs name.
    pub fn commits_in_use(&self) -> Vec<(RepoId, BTreeSet<Commit>)> {
        let repos: BTreeSet<_> =
            self.runs().filter(|run| !run.has_checkout()).map(|run| &run.repo).collect();
        repos.into_iter().map(|repo| (repo.clone(), self.work.commits_of_pulls(repo))).collect()
    }
}

/// Quota and spending.
impl Core {
    pub fn pool_use(&self) -> Vec<PoolUse<'_>> {
        status::pool_use(&self.schedule, self.env())
    }

    /// One line for each login whose quota cannot be read.
    pub fn quota_alarms(&self) -> impl Iterator<Item = String> {
        self.quota.meters().alarms(self.env().for_quota()).map(|alarm| alarm.to_string())
    }

    pub fn spent_today(&self) -> Usd {
        self.quota.spending().today(&self.cx)
    }

    pub fn project_usage(&self) -> impl Iterator<Item = &ProjectUsage> {
        self.quota.spending().projects()
    }

    pub fn breaker_of(&self, repo: &RepoId) -> Option<&Breaker> {
        self.quota.breakers().get(repo)
    }
}

/// Scans, posts and notifications.
impl Core {
    pub fn scanner(&self) -> Scanner {
        self.tracker.scans().scanner()
    }

    pub fn scans_of(&self, repo: &RepoId) -> Option<&ProjectScans> {
        self.tracker.scans().get(repo)
    }

    /// Whether scans of a repository are of use to a run.
    pub fn scans_feed_a_run(&self, repo: &RepoId) -> bool {
        Scans::feed_a_run(repo, self.env().for_tracker())
    }

    /// One line for each project whose base has failed an audit.
    pub fn base_alarms(&self) -> impl Iterator<Item = &String> {
        self.tracker.scans().base_alarms()
    }

    /// What is left of the hourly requests of a project's forge.
    pub fn budget_of(&self, repo: &RepoId) -> Option<Budget> {
        self.tracker.scans().budget_of(repo, &self.cx)
    }

    /// Why a project starts nothing for want of requests, in words.
    pub fn lack_of_budget(&self, repo: &RepoId) -> Option<String> {
        self.tracker.scans().check_budget(repo, &self.cx).err().map(|wait| wait.to_string())
    }

    pub fn known_issues(&self, repo: &RepoId, name: &RepoName) -> KnownIssues {
        let issues = self.tickets().filter_map(|ticket| match &ticket.id {
            TicketId::Issue { project, number } if project == name => {
                Some((*number, tracker::known_issue(ticket, &self.work, self.env().for_work())))
            }
            _ => None,
        });
        let scans = self.scans_of(repo);
        KnownIssues {
            machines: self.machines(),
            bookmark: scans.and_then(|scans| scans.bookmark.clone()),
            base: scans.and_then(|scans| scans.base.clone()),
            issues: issues.collect(),
            merges: self.learn.reverts.watched_in(repo).into_iter().cloned().collect(),
        }
    }

    /// The lessons of every repository, the weightiest first.
    pub fn lessons(&self) -> Vec<&Lesson> {
        self.learn.lessons.current(self.cx.now)
    }

    /// Whether a lesson's ticket may yet land, and bring the files that the lesson is about.
    pub fn awaits_landing(&self, lesson: &Lesson) -> bool {
        let ticket = lesson.source.ticket().and_then(|id| self.ticket(id));
        ticket.is_some_and(|ticket| {
            !ticket.is_done() && (ticket.issue.pull.is_some() || !ticket.state().is_dead_end())
        })
    }

    /// How a ticket's first tier was chosen, unless a label has overruled that since.
    pub fn tier_choice_of<'a>(&self, ticket: &'a Ticket) -> Option<&'a TierChoice> {
        ticket.tier_choice.as_deref().filter(|_| self.work.tickets().spec(&ticket.id).has_open_tier)
    }

    pub fn auto_stops(&self) -> impl Iterator<Item = &AutoStop> {
        self.learn.reverts.stops()
    }

    /// The machines whose claim labels are agb's own.
    pub fn machines(&self) -> BTreeSet<AgentName> {
        tracker::known_machines(&self.fleet, self.tracker.posts())
    }

    /// The machine whose claim a ticket's issue shows, or is about to.
    pub fn claim_on(&self, id: &TicketId) -> Option<&AgentName> {
        self.work.claim_on(id)
    }

    pub fn posts(&self) -> impl Iterator<Item = &Post> {
        self.tracker.posts().iter()
    }

    /// What an issue is owed. Ask just before making the post.
    pub fn post(&self, ticket: &TicketId) -> Option<&Post> {
        self.tracker.posts().get(ticket)
    }

    pub fn notifications(&self) -> impl Iterator<Item = &Notification> {
        self.tracker.notifications().iter()
    }

    /// What would become of every issue in `results`, in their order. A copy of the core acts on
    /// them and dispatches, with quota taken to be as it was last read.
    pub fn forecast(&self, results: Vec<ScanResult>) -> Vec<Forecast> {
        let mut copy = self.clone();
        let mut scanned = Vec::new();
        for result in results {
            let Some(repo) = result.spec.as_ref().map(|spec| spec.destination.repo_id()) else {
                continue;
            };
            if copy.tracker.scans_mut().prepare_forecast(&repo) {
                let issues: Vec<_> = result
                    .issues
                    .iter()
                    .map(|issue| (issue.ticket.id.clone(), issue.ticket.brief.title.clone()))
                    .collect();
                scanned.push((
                    Source::Scan.run_id(&repo),
                    issues,
                    copy.act_on_scan(&repo, result).err(),
                ));
            }
        }
        for _ in 0..FORECAST_PASSES {
            copy.dispatch();
            copy.start_probes();
            copy.with_quota(Quota::repeat_last_answers);
        }
        let mut forecasts = Vec::new();
        for (run, issues, deferral) in scanned {
            for issue in issues {
                forecasts.push(status::forecast_of(
                    issue,
                    &run,
                    deferral.as_ref(),
                    self.fleet.leases(),
                    &copy.schedule,
                    copy.env(),
                ));
            }
        }
        forecasts
    }
}
