//! The core alone: one step settles a ticket and grants the next, however many are queued.

use std::path::PathBuf;
use std::time::Duration;

use agb_core::{Core, Input, Submission};
use agb_model::settings::Settings;
use agb_model::{
    AgentName, Brief, Destination, FromAgent, Identity, Merge, Needs, Reading, RunSpec, Source,
    TicketId, TicketSpec, Timestamp, ToAgent, TreeGuard,
};

use crate::figures::{median, report_ratio, timed};
use crate::puppet;
use crate::support::ONE_CHANCE;

const STEPS: usize = 500;

struct Queue {
    core: Core,
    agent: AgentName,
    answers: Vec<FromAgent>,
}

pub(crate) fn measure() {
    let [mut short, mut long] = [1000, 100_000].map(Queue::of);
    let (short, long): (Vec<_>, Vec<_>) = (0..STEPS).map(|_| (short.step(), long.step())).unzip();
    report_ratio("a decision at 100,000 tickets and at 1,000", median(long), median(short), 2.0);
}

impl Queue {
    fn of(tickets: usize) -> Self {
        let provider = "providers.script.command = ['builder']\npools.flash.provider = 'script'";
        let settings = Settings::parse(&format!("{ONE_CHANCE}{provider}")).unwrap();
        let submission = plan(&settings, tickets);
        let mut core = Core::load(Vec::new(), settings, Timestamp(1_800_000_000_000));
        let agent: AgentName = "puppet".parse().unwrap();
        core.apply(Input::Connect(puppet::hello(agent.clone()))).unwrap();
        core.apply(Input::Submit(Box::new(submission))).unwrap();
        Self { core, agent, answers: vec![puppet::heartbeat(1)] }
    }

    fn step(&mut self) -> Duration {
        let mut messages = Vec::new();
        let time = timed(|| {
            for message in self.answers.drain(..) {
                self.core.apply(Input::Receive { from: self.agent.clone(), message }).unwrap();
            }
            messages = self.core.decide().messages;
        });
        self.answers.extend(messages.into_iter().filter_map(|(_, message)| match message {
            ToAgent::Grant { fence, task } => Some(puppet::failure(&task, fence)),
            ToAgent::Probe { callee, .. } => Some(FromAgent::Probed {
                provider: callee.provider.name,
                reading: Ok(Reading::Unmetered),
            }),
            _ => None,
        }));
        assert_eq!(self.answers.len(), 1);
        time
    }
}

fn plan(settings: &Settings, tickets: usize) -> Submission {
    let source = Source::Plan(PathBuf::from("/plan.json"));
    let pipeline = &settings.pipeline;
    let guard = TreeGuard { allow_dirty: false, excused: Default::default() };
    let spec = RunSpec {
        policy: pipeline.policy(&source),
        check_policy: pipeline.check_policy(&source),
        source,
        destination: Destination::Checkout { path: PathBuf::from("/shop"), guard },
        base: "main".parse().unwrap(),
        gates: pipeline.test_gate("true"),
        author: Identity::of_agb(),
        signs_off: false,
        signs: None,
        caps: Default::default(),
        max_parallel: None,
        max_in_project: None,
        assumed_processes: None,
        set_up: Vec::new(),
        needs: Needs::default(),
        merge: Merge::Never,
        stays: false,
    };
    let run = spec.source.run_id(&spec.destination.repo_id());
    let ticket = |number| {
        let name = format!("t{number}");
        let id = TicketId::Entry { run: run.clone(), id: name.parse().unwrap() };
        let title = name.clone();
        let scope = vec![format!("{name}.txt")];
        let (target, body, comments, rails) = Default::default();
        TicketSpec::new(id, Brief { name, title, scope, target, body, comments, rails })
    };
    Submission::new(spec, (0..tickets).map(ticket).collect())
}
