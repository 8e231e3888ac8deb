//! A model agent. It keeps to the protocol, works on without a connection, and spools its results.
//!
//! It calls a model only with a permit, so one that the core never sends is a run that never ends.

use std::collections::BTreeMap;

use agb_model::{
    AgentName, Cause, Design, Fence, FromAgent, Hello, Machine, Offer, Outcome, Progress,
    ProviderName, Reading, Span, Stage, Task, TaskId, Term, ToAgent, Usd, Work,
};

use super::dice::{Dice, Tick};
use super::network::{LinkId, Network};
use crate::tests::fixtures::{
    commit, design, evidence, failed, gb, hello, miss, passed, reading, window,
};

/// The ways in which a call can end an attempt, the common ones more than once.
const MISHAPS: [Cause; 12] = [
    Cause::BuilderBlocked,
    Cause::BuilderBlocked,
    Cause::BuilderQuestion,
    Cause::NothingToDo,
    Cause::CallTimedOut,
    Cause::CallTimedOut,
    Cause::ProviderUnavailable,
    Cause::ProviderUnavailable,
    Cause::Machine,
    Cause::UsageLimit,
    Cause::UsageLimit,
    Cause::ProviderRefused,
];

pub(super) struct ModelAgent {
    name: AgentName,
    machine: Machine,
    link: Option<LinkId>,
    is_welcome: bool,
    connects_at: Tick,
    wakes_at: Tick,
    jobs: BTreeMap<TaskId, Job>,
    /// The tasks whose candidates have been acknowledged.
    kept: BTreeMap<TaskId, Job>,
    /// The highest term that the agent has seen since it started.
    term: Term,
    /// The providers that it has been asked about on this connection.
    probes: Vec<ProviderName>,
}

struct Job {
    id: TaskId,
    fence: Fence,
    work: Work,
    offer: Option<Offer>,
    progress: Progress,
    /// The number of the latest call that the job has a permit for.
    permitted: u32,
    is_reviewed: bool,
    is_stopping: bool,
    outcome: Option<Outcome>,
    is_reported: bool,
}

impl ModelAgent {
    pub(super) fn new(name: AgentName, machine: Machine) -> Self {
        let jobs = BTreeMap::new();
        let probes = Vec::new();
        Self {
            name,
            machine,
            link: None,
            is_welcome: false,
            connects_at: 0,
            wakes_at: 0,
            jobs,
            kept: BTreeMap::new(),
            term: Term::FIRST,
            probes,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.is_welcome && self.jobs.is_empty()
    }

    pub(super) fn is_linked(&self) -> bool {
        self.link.is_some()
    }

    pub(super) fn tick(&mut self, network: &mut Network, dice: &mut Dice) {
        if dice.fault(4) {
            self.wakes_at = dice.within(15);
        } else if dice.fault(4) {
            self.crash(network, dice);
        }
        if dice.tick < self.wakes_at {
            return;
        }
        self.machine.headroom.disk_free = Some(gb(if dice.fault(50) { 1.0 } else { 100.0 }));
        self.machine.headroom.coding_processes = (!dice.fault(20)).then(|| dice.roll(0..=2));
        self.listen(network, dice);
        for job in self.jobs.values_mut() {
            if job.outcome.is_none() && dice.chance(75) {
                job.outcome = job.work(dice);
                job.progress.revision += 1;
                job.is_reported = false;
            }
        }
        match self.link {
            Some(link) if self.is_welcome => self.report(link, network, dice),
            None if self.connects_at <= dice.tick => {
                let offers =
                    self.kept.values().chain(self.jobs.values()).filter_map(Job::offer).collect();
                let hello = Hello { offers, ..hello(&self.name, self.jobs.keys().copied()) };
                self.link = Some(network.open(hello));
            }
            _ => {}
        }
    }

    /// The spool survives. A running task is rescued, or leaves no trace.
    fn crash(&mut self, network: &mut Network, dice: &mut Dice) {
        self.jobs.retain(|_, job| job.outcome.is_some() || dice.chance(50));
        self.kept = BTreeMap::new();
        self.term = Term::FIRST;
        for job in self.jobs.values_mut() {
            job.offer = None;
            job.outcome.get_or_insert_with(|| failed(Cause::LeaseLost, Some(commit(job.id))));
        }
        if let Some(link) = self.link.take() {
            network.cut(link, dice);
        }
        self.is_welcome = false;
        self.wakes_at = dice.within(10);
    }

    fn listen(&mut self, network: &mut Network, dice: &mut Dice) {
        let Some(link) = self.link else { return };
        while let Some(message) = network.receive_down(link, dice) {
            if matches!(message, ToAgent::Welcome { term, .. } if term < self.term) {
                network.cut(link, dice);
                break;
            }
            self.obey(message);
        }
        if !network.is_open(link) {
            let delay = if dice.fault(100) { 10 } else { 1 };
            self.link = None;
            self.is_welcome = false;
            self.connects_at = dice.within(delay);
        }
    }

    fn obey(&mut self, message: ToAgent) {
        let is_welcome = matches!(message, ToAgent::Welcome { .. });
        assert_ne!(is_welcome, self.is_welcome, "a connection has one welcome, at its start");
        match message {
            ToAgent::Welcome { term, fences } => {
                self.is_welcome = true;
                self.term = term;
                self.jobs.extend(self.kept.extract_if(.., |id, _| fences.contains_key(id)));
                self.probes.clear();
                for job in self.jobs.values_mut() {
                    job.is_reported = false;
                    match fences.get(&job.id) {
                        Some(&fence) => {
                            assert_eq!(fence.term(), term, "a fence is of another term");
                            job.fence = fence;
                            job.offer.iter_mut().for_each(|offer| offer.term = term);
                        }
                        None => job.is_stopping = true,
                    }
                }
            }
            ToAgent::Briefing(_) | ToAgent::AdHocTask { .. } | ToAgent::CancelAdHoc(_) => {}
            ToAgent::Probe { callee, .. } => self.probes.push(callee.provider.name),
            ToAgent::Grant { fence, task } => {
                let earlier = self.jobs.insert(task.id, Job::new(*task.clone(), fence));
                assert!(earlier.is_none(), "task {} was granted twice", task.id);
            }
            ToAgent::Permit { task, permit } => {
                self.jobs
                    .entry(task)
                    .and_modify(|job| job.permitted = job.permitted.max(permit.call));
            }
            ToAgent::Revoke(task) => {
                _ = self.jobs.entry(task).and_modify(|job| job.is_stopping = true)
            }
            ToAgent::Acknowledge(task) => {
                let Some(job) = self.jobs.remove(&task) else { return };
                assert!(job.outcome.is_some(), "task {task} was acknowledged before it ended");
                self.kept.extend(job.offer().map(|_| (task, job)));
            }
        }
    }

    fn report(&mut self, link: LinkId, network: &mut Network, dice: &mut Dice) {
        network.send_up(link, FromAgent::Heartbeat(self.machine.clone().into()));
        for provider in std::mem::take(&mut self.probes) {
            let reading =
                if dice.fault(40) { Err("garbage".to_owned()) } else { Ok(read_quota(dice)) };
            network.send_up(link, FromAgent::Probed { provider, reading });
        }
        if dice.fault(20) {
            let provider = "claude".parse().unwrap();
            network.send_up(link, FromAgent::QuotaReported { provider, reading: read_quota(dice) });
        }
        for job in self.jobs.values_mut().filter(|job| !job.is_reported || dice.fault(30)) {
            job.is_reported = true;
            let task = job.id;
            let fence = job.fence;
            let progress = job.progress.clone();
            let report = match job.outcome.clone() {
                Some(outcome) => FromAgent::Finished { task, fence, progress, outcome },
                None => FromAgent::Progress { task, fence, progress },
            };
            network.send_up(link, report);
        }
    }
}

/// Once the faults have stopped, there is always quota for one call.
fn read_quota(dice: &mut Dice) -> Reading {
    let percent = if dice.fault(60) { 5.0 } else { dice.pick(&[15.0, 30.0, 80.0, 80.0]) };
    let resets_at = dice.chance(70).then(|| dice.time_within(30));
    reading(&[window(Span::FiveHour, percent, resets_at)])
}

impl Job {
    fn new(task: Task, fence: Fence) -> Self {
        let offer = Offer::of(&task);
        let Task { id, work, check_policy, .. } = task;
        let mut progress = Progress { round: 1, ..Progress::default() };
        match &work {
            Work::Build(build) if build.needs_design => {
                progress.stage = Stage::Planning;
                progress.calls_asked = 1;
            }
            Work::Build(build) if !build.resumes_checkpoint() => progress.calls_asked = 1,
            _ => progress.stage = Stage::Gating,
        }
        let is_reviewed = check_policy.reviews > 0;
        let is_stopping = false;
        let is_reported = false;
        Self {
            id,
            fence,
            work,
            offer,
            progress,
            permitted: 0,
            is_reviewed,
            is_stopping,
            outcome: None,
            is_reported,
        }
    }

    fn offer(&self) -> Option<Offer> {
        let candidate = match &self.outcome {
            Some(Outcome::Candidate(commit)) => Some(commit.clone()),
            Some(_) => return None,
            None => None,
        };
        Some(Offer { candidate, ..self.offer.clone().filter(|_| !self.is_stopping)? })
    }

    /// Does the next piece of work, and gives the outcome if that was the last.
    fn work(&mut self, dice: &mut Dice) -> Option<Outcome> {
        let progress = &mut self.progress;
        let work = commit((self.id, progress.round));
        // A task may finish before it notices that it was told to stop.
        if self.is_stopping && dice.chance(60) {
            return Some(failed(Cause::Revoked, Some(work)));
        }
        match (&self.work, progress.stage) {
            (Work::Check(_), _) if dice.fault(25) => Some(failed(Cause::Machine, None)),
            (Work::Check(_), _) if dice.chance(10) => Some(failed(Cause::GateFailed, None)),
            (Work::Check(_), _) => Some(passed()),

            (Work::Build(_), _) if self.permitted < progress.calls_asked => None,
            (
                Work::Build(build),
                stage @ (Stage::Planning | Stage::Building | Stage::Reviewing),
            ) => {
                progress.calls_ended += 1;
                progress.usage.cost += Usd(1000);
                let mishap = dice.fault(50).then(|| dice.pick(&MISHAPS));
                progress.miss = mishap.map(|cause| miss(cause, Some(dice.time_within(30))));
                if let Some(cause) = mishap {
                    return Some(failed(cause, Some(work)));
                }
                match stage {
                    Stage::Reviewing => return Some(Outcome::Candidate(work)),
                    // The builder only answers.
                    Stage::Building if build.start_kind.is_accepted && dice.chance(40) => {
                        return build.start.clone().map(Outcome::Candidate);
                    }
                    Stage::Planning => {
                        let design = Design { files: dice.files(), ..design() };
                        progress.stage = Stage::Building;
                        progress.design = Some(design);
                        progress.calls_asked += 1;
                    }
                    _ => {
                        progress.files = dice.files();
                        progress.evidence = Some(evidence(work.clone()).into());
                        progress.stage = Stage::Gating;
                        progress.checkpoint = Some(work);
                    }
                }
                None
            }

            (Work::Build(_), Stage::Gating) if dice.fault(20) => {
                Some(failed(dice.pick(&[Cause::BaseRed, Cause::GateTimedOut]), Some(work)))
            }
            (Work::Build(_), Stage::Gating) if self.is_reviewed && dice.chance(50) => {
                progress.stage = Stage::Reviewing;
                progress.calls_asked += 1;
                None
            }
            (Work::Build(_), Stage::Gating) if dice.fault(60) => {
                Some(failed(Cause::NeedsConsent, Some(work)))
            }
            (Work::Build(_), Stage::Gating) if dice.chance(70) => Some(Outcome::Candidate(work)),
            (Work::Build(build), Stage::Gating) if progress.round >= build.rounds => {
                Some(failed(Cause::GateFailed, Some(work)))
            }
            (Work::Build(_), Stage::Gating) => {
                progress.stage = Stage::Building;
                progress.round += 1;
                progress.calls_asked += 1;
                progress.rejection = Some("the test gate failed".to_owned());
                None
            }
        }
    }
}
