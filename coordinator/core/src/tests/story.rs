//! The verbs that stories are told in. The test speaks for every agent and for the repository.
//!
//! Tickets and agents go by their short names, and each verb is one step or a few.

use std::collections::BTreeMap;

use agb_model::{
    AgentName, Build, Cause, Command, Commit, Fence, FromAgent, Hello, Machine, Merge, Offer,
    Outcome, Progress, Reading, RunId, Source, Span, TaskId, TicketId, Timestamp, ToAgent, Work,
};

use super::driver::Driver;
use super::fixtures::{self, agent, commit, failed, hello, machine, passed, secs, tree};
use super::tracker::Tracker;
use crate::{
    Composition, Core, Delivery, Effect, EffectId, EffectResult, Fact, Findings, LeaseEvent,
    Notification, PullSight, RunState, ScanId, ScanReport, Submission, Ticket, Trigger,
};

pub(super) struct Story {
    pub(super) driver: Driver,
    /// The agents that send a heartbeat every second.
    beating: BTreeMap<AgentName, Machine>,
    /// Every grant so far, with its ticket's name.
    grants: Vec<(String, Granted)>,
    /// The effects that were handed out and have no result yet.
    effects: Vec<EffectId>,
    messages: Vec<(AgentName, ToAgent)>,
    pub(super) hang_ups: Vec<AgentName>,
    pub(super) events: Vec<LeaseEvent>,
    /// What agents answer to a probe, at once. With `None`, they never do.
    pub(super) quota: Option<Result<Reading, String>>,
    /// Every probe so far, as `provider on agent`.
    pub(super) probes: Vec<String>,
    pub(super) alarms: Vec<String>,
    pub(super) history: Vec<Fact>,
    /// Those that were handed out.
    pub(super) notifications: Vec<Notification>,
    /// It answers scans and takes posts at once.
    pub(super) tracker: Tracker,
    /// While this is `Some`, a scan that has read the tracker waits here.
    pub(super) slow_scans: Option<Vec<(ScanId, ScanReport, Option<Findings>)>>,
    /// The same for posts.
    pub(super) slow_posts: Option<Vec<TicketId>>,
}

/// A task, as the agent that was given it knows it.
#[derive(Debug, Clone)]
pub(super) struct Granted {
    pub(super) agent: AgentName,
    pub(super) task: TaskId,
    pub(super) fence: Fence,
    pub(super) work: Work,
    pub(super) offer: Option<Offer>,
    pub(super) progress: Progress,
}

impl Granted {
    pub(super) fn build(&self) -> &Build {
        let Work::Build(build) = &self.work else { panic!("{self:?} is no build") };
        build
    }
}

/// A plan with the usual settings.
pub(super) fn plan(entries: &[&str]) -> Submission {
    fixtures::plan("plan.json", entries)
}

impl Story {
    pub(super) fn new(settings: &str) -> Self {
        Self {
            driver: Driver::new(fixtures::settings(settings)),
            beating: BTreeMap::new(),
            grants: Vec::new(),
            effects: Vec::new(),
            messages: Vec::new(),
            hang_ups: Vec::new(),
            events: Vec::new(),
            quota: Some(Ok(Reading::Unmetered)),
            probes: Vec::new(),
            alarms: Vec::new(),
            history: Vec::new(),
            notifications: Vec::new(),
            tracker: Tracker::default(),
            slow_scans: None,
            slow_posts: None,
        }
    }

    /// The usual opening: the agent `mini` has `slots`, and a plan has been submitted.
    pub(super) fn running(slots: u32, entries: &[&str]) -> (Self, RunId) {
        let mut story = Self::new("");
        story.join("mini", slots);
        let run = story.submit(plan(entries));
        (story, run)
    }

    /// `mini` has `slots`, and a burn of these issues has been submitted.
    pub(super) fn burning(slots: u32, merge: Merge, entries: &[&str]) -> (Self, RunId) {
        let mut story = Self::new("");
        story.join("mini", slots);
        let mut burn = fixtures::issues(Source::Burn, entries);
        burn.spec.merge = merge;
        let run = story.submit(burn);
        (story, run)
    }

    /// A daemon scans the project, `mini` has `slots`, and the issues from 1 to `issues` are ready.
    pub(super) fn standing_by(settings: &str, slots: u32, issues: u64) -> Self {
        let mut story = Self::new(&(fixtures::project(true) + settings));
        (1..=issues).for_each(|number| story.tracker.label(number));
        story.step(Core::stand);
        story.join("mini", slots);
        story
    }

    pub(super) fn scan(&mut self) {
        self.step(|core| core.want_scans(Trigger::Command, |_| true));
    }

    pub(super) fn end_slow_scans(&mut self) {
        let repo = self.tracker.spec.destination.repo_id();
        for (id, report, findings) in self.slow_scans.take().unwrap() {
            self.step(|core| core.finish_scan(&repo, id, report, findings));
        }
    }

    pub(super) fn end_slow_posts(&mut self) {
        self.slow_posts.take().unwrap().iter().for_each(|ticket| self.make_post(ticket));
    }

    fn make_post(&mut self, ticket: &TicketId) {
        let post = self.core().post(ticket).unwrap().clone();
        let failure = self.tracker.take(&post);
        self.step(|core| core.finish_post(ticket, post.revision, failure));
    }

    /// Takes an issue from its build to its pull request, whose number is 100 higher.
    pub(super) fn open_pull(&mut self, number: u64) {
        let mut granted = self.granted(&number.to_string());
        let candidate = commit((number.to_string(), granted.build().attempt));
        granted.progress = self.core().leases[&granted.task].progress.clone();
        granted
            .progress
            .evidence
            .get_or_insert(fixtures::evidence(candidate.clone()).into())
            .commit = candidate.clone();
        self.finish(&granted, Outcome::Candidate(candidate.clone()));
        let head = self.compose(self.tracker.base).commit;
        self.pass_check(&number.to_string());

        let (lead, pull) =
            (self.ticket(&number.to_string()).id.clone(), fixtures::pull(100 + number));
        let mut sight = fixtures::sight(pull.number, head, granted.progress.files);
        sight.same_as.insert(candidate);
        self.tracker.issue(number).sight = Some(sight);
        for member in self.core().clump_of(&lead) {
            let issue = self.tracker.issue(member.short().parse().unwrap());
            (issue.pull, issue.is_follower) = (Some(pull.clone()), member != lead);
        }
        self.answer(EffectResult::Delivered(Delivery::PullRequest(pull)));
    }

    /// Changes what the forge has on an issue's pull request, and scans.
    pub(super) fn see(&mut self, number: u64, change: impl FnOnce(&mut PullSight)) {
        change(self.tracker.issue(number).sight.as_mut().unwrap());
        self.scan();
    }

    pub(super) fn comment(&mut self, number: u64, command: Command) {
        self.tracker.commands.push((number, command));
        self.scan();
    }

    /// Takes a pull request that may merge through its gates.
    pub(super) fn gate_pull(&mut self, name: &str) {
        self.compose("base");
        if self.effects.is_empty() {
            self.pass_check(name);
        }
    }

    /// The forge merges the pull request that it has just been asked to, and closes its issues.
    pub(super) fn merge_pull(&mut self, result: fn(Composition) -> EffectResult) {
        let effects = self.effects();
        let [Effect::Merge { composition, number, .. }] = &effects[..] else {
            panic!("{effects:?}")
        };
        for issue in self.tracker.issues.values_mut() {
            if issue.pull.take_if(|pull| pull.number == *number).is_some() {
                (issue.ready, issue.merged_as) = (None, Some(composition.commit.clone()));
            }
        }
        self.answer(result(composition.clone()));
    }

    /// A ticket's builder has changed these files so far.
    pub(super) fn touch(&mut self, name: &str, files: &str) {
        let mut granted = self.granted(name);
        granted.progress = self.core().leases[&granted.task].progress.clone();
        self.report(&mut granted, |it| it.files = files.split(' ').map(Into::into).collect());
    }

    pub(super) fn retry(&mut self, name: &str) -> Result<(), String> {
        let id = self.ticket(name).id.clone();
        self.step(|core| core.retry(&id)).map_err(|refusal| refusal.to_string())
    }

    pub(super) fn step<T>(&mut self, inputs: impl FnOnce(&mut Core) -> T) -> T {
        self.driver.advance();
        let answer = inputs(&mut self.driver.core);
        self.settle();
        answer
    }

    /// Commits a step, and takes what it hands out.
    fn settle(&mut self) {
        let output = self.driver.commit();
        if !output.changes.is_empty() {
            self.driver.check_durable();
        }
        for (agent, message) in &output.messages {
            if let ToAgent::Grant { fence, task } = message {
                let name = self.core().lease_of(agent, task.id).unwrap().ticket.short();
                let (agent, work, progress) =
                    (agent.clone(), task.work.clone(), Progress::default());
                let offer = Offer::of(task);
                let granted =
                    Granted { agent, task: task.id, fence: *fence, work, offer, progress };
                self.grants.push((name, granted));
            }
        }
        self.effects.extend(output.effects.iter().map(|(_, effect)| *effect));
        self.effects.retain(|&effect| self.driver.core.job(effect).is_some());
        self.hang_ups.extend(output.hang_ups);
        self.events.extend(output.events);
        self.alarms.extend(output.alarms);
        self.history.extend(output.history.into_iter().map(|entry| entry.fact));
        self.notifications.extend(output.notifications);
        let mut probes = Vec::new();
        for (agent, message) in output.messages {
            match message {
                ToAgent::Probe { callee, .. } => probes.push((agent, callee.provider.name)),
                message => self.messages.push((agent, message)),
            }
        }
        for (_, ticket) in output.posts {
            match &mut self.slow_posts {
                Some(posts) => posts.push(ticket),
                None => self.make_post(&ticket),
            }
        }
        for (repo, id) in output.scans {
            let (report, findings) = self.tracker.scan(&self.driver.core);
            match &mut self.slow_scans {
                Some(slow) => slow.push((id, report, findings)),
                None => self.step(|core| core.finish_scan(&repo, id, report, findings)),
            }
        }
        for (agent, provider) in probes {
            self.probes.push(format!("{provider} on {agent}"));
            if let Some(reading) = self.quota.clone() {
                self.step(|core| core.receive(&agent, FromAgent::Probed { provider, reading }));
            }
        }
    }

    pub(super) fn wait(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.driver.now = self.driver.now + secs(1);
            let beating = self.beating.clone();
            self.step(|core| {
                for (name, machine) in beating {
                    core.receive(&name, FromAgent::Heartbeat(machine.into()));
                }
            });
        }
    }

    /// The coordinator crashes, and is back after `seconds`. No agent has reconnected yet.
    pub(super) fn restart(&mut self, seconds: u64) {
        self.driver.now = self.driver.now + secs(seconds);
        self.driver.crash();
        self.beating.clear();
        self.effects.clear();
        self.step(|_| {});
    }

    pub(super) fn submit(&mut self, mut submission: Submission) -> RunId {
        if submission.spec.source == Source::Burn {
            self.tracker.mirror(&mut submission);
        }
        self.step(|core| core.submit(submission)).unwrap().run
    }

    pub(super) fn cancel(&mut self, name: &str) -> Result<(), String> {
        let id = self.ticket(name).id.clone();
        self.step(|core| core.cancel_ticket(&id)).map_err(|refusal| refusal.to_string())
    }

    /// Stops a run, and lets the grace pass with no answer from any agent.
    pub(super) fn stop(&mut self, run: &RunId) {
        self.step(|core| core.stop_run(run, "interrupted"));
        self.wait(5);
    }

    pub(super) fn join(&mut self, name: &str, slots: u32) {
        self.connect(name, machine(slots, &["claude"]), &[]);
    }

    /// An agent with one slot connects again, and learns the fences of the tasks that it keeps.
    pub(super) fn rejoin(&mut self, name: &str, tasks: &[&Granted]) -> BTreeMap<TaskId, Fence> {
        self.connect(name, machine(1, &["claude"]), tasks)
    }

    pub(super) fn connect(
        &mut self,
        name: &str,
        machine: Machine,
        tasks: &[&Granted],
    ) -> BTreeMap<TaskId, Fence> {
        self.inbox(name);
        let (name, offers) =
            (agent(name), tasks.iter().filter_map(|it| it.offer.clone()).collect());
        let hello = Hello { offers, ..hello(&name, tasks.iter().map(|it| it.task)) };
        self.step(|core| core.connect(hello));
        let first = self.messages.iter().find(|(to, _)| *to == name).cloned();
        let Some((_, ToAgent::Welcome { fences, .. })) = first else {
            panic!("no welcome: {first:?}")
        };
        self.beating.insert(name.clone(), machine.clone());
        self.step(|core| core.receive(&name, FromAgent::Heartbeat(machine.into())));
        fences
    }

    /// An agent's next heartbeat says something else.
    pub(super) fn change(&mut self, name: &str, change: impl FnOnce(&mut Machine)) {
        change(self.beating.get_mut(&agent(name)).unwrap());
        self.wait(1);
    }

    pub(super) fn silence(&mut self, name: &str) {
        self.beating.remove(&agent(name));
    }

    /// What an agent has been sent since it connected, or since this was last asked.
    pub(super) fn inbox(&mut self, name: &str) -> Vec<ToAgent> {
        self.messages.extract_if(.., |(to, _)| to.as_str() == name).map(|(_, it)| it).collect()
    }

    /// The latest grant for a ticket.
    pub(super) fn granted(&self, name: &str) -> Granted {
        let latest = self.grants.iter().rfind(|(ticket, _)| ticket == name);
        latest.unwrap_or_else(|| panic!("{name} is {}", self.standing(name))).1.clone()
    }

    pub(super) fn report(&mut self, granted: &mut Granted, change: impl FnOnce(&mut Progress)) {
        change(&mut granted.progress);
        granted.progress.revision += 1;
        let Granted { agent, task, fence, progress, .. } = granted.clone();
        self.step(|core| core.receive(&agent, FromAgent::Progress { task, fence, progress }));
    }

    pub(super) fn finish(&mut self, granted: &Granted, outcome: Outcome) {
        let Granted { agent, task, fence, mut progress, .. } = granted.clone();
        progress.revision += 1;
        let finished = FromAgent::Finished { task, fence, progress, outcome };
        self.step(|core| core.receive(&agent, finished));
    }

    /// A ticket's build ends in a candidate.
    pub(super) fn succeed(&mut self, name: &str) -> Commit {
        let granted = self.granted(name);
        let candidate = commit((name, granted.build().attempt));
        self.finish(&granted, Outcome::Candidate(candidate.clone()));
        candidate
    }

    /// A ticket's build or check fails.
    pub(super) fn fail(&mut self, name: &str, cause: Cause) {
        self.finish(&self.granted(name), failed(cause, None));
    }

    /// A ticket's call gets no answer, and its attempt ends with the work that it had done.
    pub(super) fn miss(&mut self, name: &str, cause: Cause, resets_at: Option<Timestamp>) {
        let mut granted = self.granted(name);
        granted.progress = self.core().leases[&granted.task].progress.clone();
        self.report(&mut granted, |progress| {
            progress.calls_ended += 1;
            progress.miss = Some(fixtures::miss(cause, resets_at));
        });
        self.finish(&granted, failed(cause, Some(commit("half done"))));
    }

    /// The permits that an agent has been sent since this was last asked, as `ticket call pool`.
    pub(super) fn permits(&mut self, agent: &str) -> Vec<String> {
        let permits = self.inbox(agent).into_iter().filter_map(|message| {
            let ToAgent::Permit { task, permit } = message else { return None };
            let (ticket, _) = self.grants.iter().find(|(_, granted)| granted.task == task)?;
            let paid = if permit.is_on_credit { " on credit" } else { "" };
            Some(format!("{ticket} {} {}{paid}", permit.call, permit.callee.pool))
        });
        permits.collect()
    }

    /// Has probes say from now on that this much of a 5-hour window is left.
    pub(super) fn quota_is(&mut self, percent: f64, resets_at: Option<Timestamp>) {
        self.quota =
            Some(Ok(fixtures::reading(&[fixtures::window(Span::FiveHour, percent, resets_at)])));
    }

    pub(super) fn in_secs(&self, seconds: u64) -> Option<Timestamp> {
        Some(self.driver.now + secs(seconds))
    }

    /// Lets a long time pass in one step, as when every machine sleeps.
    pub(super) fn skip(&mut self, seconds: u64) {
        self.driver.now = self.driver.now + secs(seconds - 1);
        self.wait(1);
    }

    /// Each pool's cap, in the order that `pool status` has them.
    pub(super) fn caps(&self) -> Vec<u32> {
        self.core().pool_use().iter().map(|pool| pool.cap).collect()
    }

    pub(super) fn pass_check(&mut self, name: &str) {
        let granted = self.granted(name);
        assert!(matches!(granted.work, Work::Check(_)), "{name} is {}", self.standing(name));
        self.finish(&granted, passed());
    }

    /// The effects that wait for their results, oldest first.
    pub(super) fn effects(&self) -> Vec<Effect> {
        self.effects.iter().map(|&effect| self.core().job(effect).unwrap().effect).collect()
    }

    /// Gives the oldest effect its result.
    pub(super) fn answer(&mut self, result: impl Into<Option<EffectResult>>) {
        let effect = self.effects.remove(0);
        self.step(|core| core.finish_effect(effect, result.into()));
    }

    /// Composes the waiting candidate on a base, whose commit and tree are named by `base`.
    pub(super) fn compose(&mut self, base: &str) -> Composition {
        self.stack(base).remove(0)
    }

    /// The same, returning its riders' commits too.
    pub(super) fn stack(&mut self, base: &str) -> Vec<Composition> {
        let job = self.core().job(self.effects[0]).unwrap();
        let layers = fixtures::stack(&job, &commit(base), &tree(base));
        self.answer(EffectResult::Composed(
            layers[0].clone(),
            layers[1..].iter().cloned().map(Some).collect(),
        ));
        layers
    }

    pub(super) fn deliver(&mut self) {
        let effects = self.effects();
        let [Effect::Deliver(composition), ..] = &effects[..] else { panic!("{effects:?}") };
        let commit = composition.commit.clone();
        self.answer(EffectResult::Delivered(Delivery::Merged { commit }));
    }

    /// Takes a ticket's candidate through its landing.
    pub(super) fn land(&mut self, name: &str) {
        self.compose("base");
        self.pass_check(name);
        self.deliver();
        assert!(self.ticket(name).delivery().is_some(), "{name} is {}", self.standing(name));
    }

    /// Takes a ticket from its build to the base.
    pub(super) fn merge(&mut self, name: &str) {
        self.succeed(name);
        self.land(name);
    }

    pub(super) fn core(&self) -> &Core {
        &self.driver.core
    }

    pub(super) fn ticket(&self, name: &str) -> &Ticket {
        self.core().tickets().find(|ticket| ticket.id.short() == name).unwrap()
    }

    /// A ticket's phase and reason, as `why` has them.
    pub(super) fn standing(&self, name: &str) -> String {
        let standing = self.core().standing(&self.ticket(name).id);
        format!("{}: {}", standing.phase, standing.reason)
    }

    /// The tickets with a live build, in the order of their grants.
    pub(super) fn building(&self) -> Vec<String> {
        let builds = self.core().live_leases().filter(|lease| lease.is_build());
        builds.map(|lease| lease.ticket.short()).collect()
    }

    pub(super) fn state(&self, run: &RunId) -> RunState {
        self.core().run(run).unwrap().state.clone()
    }
}

pub(super) fn merged(Composition { commit, .. }: Composition) -> EffectResult {
    EffectResult::Delivered(Delivery::Merged { commit })
}

pub(super) fn stopped(reason: &str) -> RunState {
    RunState::Stopped { reason: reason.to_owned() }
}
