//! The helpers that stories are written with. The test plays every agent and the repository.
//!
//! Tickets and agents go by their short names, and each helper takes one step or a few.

mod landing;
mod pulls;

use std::collections::BTreeMap;

use agb_model::{
    AgentName, Build, Cause, Commit, Fence, FromAgent, Hello, Machine, Merge, Offer, Outcome,
    Progress, Reading, RunId, RunSpec, Source, Span, TaskId, TicketId, Timestamp, ToAgent, Work,
};

use crate::tests::driver::Driver;
use crate::tests::fixtures::{self, agent, commit, failed, hello, machine, secs};
use crate::tests::inputs::Inputs;
use crate::tests::tracker::Tracker;
use crate::{
    Composition, Core, Delivery, EffectId, EffectResult, Fact, LeaseEvent, Notification, RunState,
    ScanId, ScanReport, ScanResult, Submission, Ticket, Trigger,
};

pub(crate) struct Story {
    pub(crate) driver: Driver,
    /// The agents that send a heartbeat every second.
    beating: BTreeMap<AgentName, Machine>,
    /// Every grant so far, with its ticket's name.
    grants: Vec<(String, Granted)>,
    /// The effects that were handed out and have no result yet.
    effects: Vec<EffectId>,
    messages: Vec<(AgentName, ToAgent)>,
    pub(crate) hang_ups: Vec<AgentName>,
    pub(crate) events: Vec<LeaseEvent>,
    /// What agents answer to a probe, at once. With `None`, they never do.
    pub(crate) quota: Option<Result<Reading, String>>,
    /// Every probe so far, as `provider on agent`.
    pub(crate) probes: Vec<String>,
    pub(crate) alarms: Vec<String>,
    pub(crate) history: Vec<Fact>,
    /// The notifications that were handed out.
    pub(crate) notifications: Vec<Notification>,
    /// The model tracker, which answers scans and accepts posts at once.
    pub(crate) tracker: Tracker,
    /// While this is `Some`, a scan that has read the tracker waits here.
    pub(crate) slow_scans: Option<Vec<(ScanId, ScanReport, Option<ScanResult>)>>,
    /// While this is `Some`, posts wait here.
    pub(crate) slow_posts: Option<Vec<TicketId>>,
}

/// A task, as the agent that was given it knows it.
#[derive(Debug, Clone)]
pub(crate) struct Granted {
    pub(crate) agent: AgentName,
    pub(crate) task: TaskId,
    pub(crate) fence: Fence,
    pub(crate) work: Work,
    pub(crate) offer: Option<Offer>,
    pub(crate) progress: Progress,
}

impl Granted {
    pub(crate) fn build(&self) -> &Build {
        let Work::Build(build) = &self.work else { panic!("{self:?} is no build") };
        build
    }
}

/// A plan with the usual settings.
pub(crate) fn plan(entries: &[&str]) -> Submission {
    fixtures::plan("plan.json", entries)
}

impl Story {
    pub(crate) fn new(settings: &str) -> Self {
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
    pub(crate) fn running(slots: u32, entries: &[&str]) -> (Self, RunId) {
        let mut story = Self::new("");
        story.join("mini", slots);
        let run = story.submit(plan(entries));
        (story, run)
    }

    /// `mini` has `slots`, and a burn of these issues has been submitted.
    pub(crate) fn burning(slots: u32, merge: Merge, entries: &[&str]) -> (Self, RunId) {
        Self::burning_with(slots, entries, |spec| spec.merge = merge)
    }

    /// The same, in a project that builds on no pull request.
    pub(crate) fn burning_unstacked(slots: u32, merge: Merge, entries: &[&str]) -> (Self, RunId) {
        Self::burning_with(slots, entries, |spec| {
            spec.merge = merge;
            spec.policy.max_stack_depth = 0;
        })
    }

    fn burning_with(slots: u32, entries: &[&str], change: impl Fn(&mut RunSpec)) -> (Self, RunId) {
        let mut story = Self::new("");
        story.join("mini", slots);
        let mut burn = fixtures::issues(Source::Burn, entries);
        change(&mut burn.spec);
        let run = story.submit(burn);
        (story, run)
    }

    /// A daemon scans the project, `mini` has `slots`, and the issues from 1 to `issues` are ready.
    pub(crate) fn standing_by(settings: &str, slots: u32, issues: u64) -> Self {
        let mut story = Self::new(&(fixtures::project(true) + settings));
        (1..=issues).for_each(|number| story.tracker.label(number));
        story.step(Core::run_as_daemon);
        story.join("mini", slots);
        story
    }

    pub(crate) fn scan(&mut self) {
        self.step(|core| core.request_scans(Trigger::Command));
    }

    pub(crate) fn end_slow_scans(&mut self) {
        let repo = self.tracker.spec.destination.repo_id();
        for (id, report, scan_result) in self.slow_scans.take().unwrap() {
            self.step(|core| core.finish_scan(&repo, id, report, scan_result));
        }
    }

    pub(crate) fn end_slow_posts(&mut self) {
        self.slow_posts.take().unwrap().iter().for_each(|ticket| self.make_post(ticket));
    }

    fn make_post(&mut self, ticket: &TicketId) {
        let post = self.core().post(ticket).unwrap().clone();
        let failure = self.tracker.take(&post);
        self.step(|core| core.finish_post(ticket, post.revision, failure));
    }

    /// A ticket's builder has changed these files so far.
    pub(crate) fn touch(&mut self, name: &str, files: &str) {
        let mut granted = self.granted(name);
        granted.progress = self.core().fleet.leases()[&granted.task].progress.clone();
        self.report(&mut granted, |progress| {
            progress.files = files.split(' ').map(Into::into).collect()
        });
    }

    pub(crate) fn retry(&mut self, name: &str) -> Result<(), String> {
        let id = self.ticket(name).id.clone();
        self.step(|core| core.retry(&id)).map_err(|refusal| refusal.to_string())
    }

    pub(crate) fn step<T>(&mut self, inputs: impl FnOnce(&mut Core) -> T) -> T {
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
                let agent = agent.clone();
                let work = task.work.clone();
                let progress = Progress::default();
                let offer = Offer::of(task);
                let granted =
                    Granted { agent, task: task.id, fence: *fence, work, offer, progress };
                self.grants.push((name, granted));
            }
        }
        self.effects.extend(output.effects.iter().map(|(_, effect)| *effect));
        self.effects.retain(|&effect| self.driver.core.effect_input(effect).is_some());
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
            let (report, scan_result) = self.tracker.scan(&self.driver.core);
            match &mut self.slow_scans {
                Some(slow) => slow.push((id, report, scan_result)),
                None => self.step(|core| core.finish_scan(&repo, id, report, scan_result)),
            }
        }
        for (agent, provider) in probes {
            self.probes.push(format!("{provider} on {agent}"));
            if let Some(reading) = self.quota.clone() {
                self.step(|core| core.receive(&agent, FromAgent::Probed { provider, reading }));
            }
        }
    }

    pub(crate) fn wait(&mut self, seconds: u64) {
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
    pub(crate) fn restart(&mut self, seconds: u64) {
        self.driver.now = self.driver.now + secs(seconds);
        self.driver.crash();
        self.beating.clear();
        self.effects.clear();
        self.step(|_| {});
    }

    pub(crate) fn submit(&mut self, mut submission: Submission) -> RunId {
        if submission.spec.source == Source::Burn {
            self.tracker.mirror(&mut submission);
        }
        self.step(|core| core.submit(submission)).unwrap().run
    }

    pub(crate) fn cancel(&mut self, name: &str) -> Result<(), String> {
        let id = self.ticket(name).id.clone();
        self.step(|core| core.cancel_ticket(&id)).map_err(|refusal| refusal.to_string())
    }

    /// Stops a run, and lets the grace pass with no answer from any agent.
    pub(crate) fn stop(&mut self, run: &RunId) {
        self.step(|core| core.stop_run(run, "interrupted"));
        self.wait(5);
    }

    pub(crate) fn join(&mut self, name: &str, slots: u32) {
        self.connect(name, machine(slots, &["claude"]), &[]);
    }

    /// An agent with one slot connects again, and learns the fences of the tasks that it keeps.
    pub(crate) fn rejoin(&mut self, name: &str, tasks: &[&Granted]) -> BTreeMap<TaskId, Fence> {
        self.connect(name, machine(1, &["claude"]), tasks)
    }

    pub(crate) fn connect(
        &mut self,
        name: &str,
        machine: Machine,
        tasks: &[&Granted],
    ) -> BTreeMap<TaskId, Fence> {
        self.inbox(name);
        let name = agent(name);
        let offers = tasks.iter().filter_map(|granted| granted.offer.clone()).collect();
        let hello = Hello { offers, ..hello(&name, tasks.iter().map(|granted| granted.task)) };
        self.step(|core| core.connect(hello));
        let first = self.messages.iter().find(|(to, _)| *to == name).cloned();
        let Some((_, ToAgent::Welcome { fences, .. })) = first else {
            panic!("no welcome: {first:?}")
        };
        self.beating.insert(name.clone(), machine.clone());
        self.step(|core| core.receive(&name, FromAgent::Heartbeat(machine.into())));
        fences
    }

    /// Changes what an agent reports in its next heartbeat.
    pub(crate) fn change(&mut self, name: &str, change: impl FnOnce(&mut Machine)) {
        change(self.beating.get_mut(&agent(name)).unwrap());
        self.wait(1);
    }

    pub(crate) fn silence(&mut self, name: &str) {
        self.beating.remove(&agent(name));
    }

    /// What an agent has been sent since it connected, or since this was last asked.
    pub(crate) fn inbox(&mut self, name: &str) -> Vec<ToAgent> {
        self.messages
            .extract_if(.., |(to, _)| to.as_str() == name)
            .map(|(_, message)| message)
            .collect()
    }

    /// The latest grant for a ticket.
    pub(crate) fn granted(&self, name: &str) -> Granted {
        let latest = self.grants.iter().rfind(|(ticket, _)| ticket == name);
        latest.unwrap_or_else(|| panic!("{name} is {}", self.standing(name))).1.clone()
    }

    pub(crate) fn report(&mut self, granted: &mut Granted, change: impl FnOnce(&mut Progress)) {
        change(&mut granted.progress);
        granted.progress.revision += 1;
        let Granted { agent, task, fence, progress, .. } = granted.clone();
        self.step(|core| core.receive(&agent, FromAgent::Progress { task, fence, progress }));
    }

    pub(crate) fn finish(&mut self, granted: &Granted, outcome: Outcome) {
        let Granted { agent, task, fence, mut progress, .. } = granted.clone();
        progress.revision += 1;
        let finished = FromAgent::Finished { task, fence, progress, outcome };
        self.step(|core| core.receive(&agent, finished));
    }

    /// A ticket's build ends in a candidate.
    pub(crate) fn succeed(&mut self, name: &str) -> Commit {
        let granted = self.granted(name);
        let candidate = commit((name, granted.build().attempt));
        self.finish(&granted, Outcome::Candidate(candidate.clone()));
        candidate
    }

    /// A ticket's build or check fails.
    pub(crate) fn fail(&mut self, name: &str, cause: Cause) {
        self.finish(&self.granted(name), failed(cause, None));
    }

    /// A ticket's call gets no answer, and its attempt ends with the work that it had done.
    pub(crate) fn miss(&mut self, name: &str, cause: Cause, resets_at: Option<Timestamp>) {
        let mut granted = self.granted(name);
        granted.progress = self.core().fleet.leases()[&granted.task].progress.clone();
        self.report(&mut granted, |progress| {
            progress.calls_ended += 1;
            progress.miss = Some(fixtures::miss(cause, resets_at));
        });
        self.finish(&granted, failed(cause, Some(commit("half done"))));
    }

    /// The permits that an agent has been sent since this was last asked, as `ticket call pool`.
    pub(crate) fn permits(&mut self, agent: &str) -> Vec<String> {
        let permits = self.inbox(agent).into_iter().filter_map(|message| {
            let ToAgent::Permit { task, permit } = message else { return None };
            let (ticket, _) = self.grants.iter().find(|(_, granted)| granted.task == task)?;
            let paid = if permit.is_on_credit { " on credit" } else { "" };
            Some(format!("{ticket} {} {}{paid}", permit.call, permit.callee.pool))
        });
        permits.collect()
    }

    /// Makes every later probe report that this much of a 5-hour window is left.
    pub(crate) fn quota_is(&mut self, percent: f64, resets_at: Option<Timestamp>) {
        self.quota =
            Some(Ok(fixtures::reading(&[fixtures::window(Span::FiveHour, percent, resets_at)])));
    }

    pub(crate) fn in_secs(&self, seconds: u64) -> Option<Timestamp> {
        Some(self.driver.now + secs(seconds))
    }

    /// Lets a long time pass in one step, as when every machine sleeps.
    pub(crate) fn skip(&mut self, seconds: u64) {
        self.driver.now = self.driver.now + secs(seconds - 1);
        self.wait(1);
    }

    /// Each pool's cap, in the order that `pool status` has them.
    pub(crate) fn caps(&self) -> Vec<u32> {
        self.core().pool_use().iter().map(|pool| pool.cap).collect()
    }

    pub(crate) fn core(&self) -> &Core {
        &self.driver.core
    }

    pub(crate) fn ticket(&self, name: &str) -> &Ticket {
        self.core().tickets().find(|ticket| ticket.id.short() == name).unwrap()
    }

    /// A ticket's phase and reason, as `why` has them.
    pub(crate) fn standing(&self, name: &str) -> String {
        let standing = self.core().standing(&self.ticket(name).id);
        format!("{}: {}", standing.phase, standing.reason)
    }

    /// The tickets with a live build, in the order of their grants.
    pub(crate) fn building(&self) -> Vec<String> {
        let builds = self.core().live_leases().filter(|lease| lease.is_build());
        builds.map(|lease| lease.ticket.short()).collect()
    }

    pub(crate) fn state(&self, run: &RunId) -> RunState {
        self.core().run(run).unwrap().state.clone()
    }
}

pub(crate) fn merged(Composition { commit, .. }: Composition) -> EffectResult {
    EffectResult::Delivered(Delivery::Merged { commit })
}

pub(crate) fn stopped(reason: &str) -> RunState {
    RunState::Stopped { reason: reason.to_owned() }
}
