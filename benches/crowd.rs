//! A real coordinator with many tickets, served by fake agents that do no work.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use agb_model::ToAgent;
use agb_proto::v1::operator_service_client::OperatorServiceClient;
use agb_proto::v1::{RetryRequest, SubmitPlanRequest};
use tokio::runtime::Runtime;
use tonic::transport::Channel;

use crate::figures::{Target, median, report, report_ratio, timed};
use crate::puppet;
use crate::support::{Machine, ONE_CHANCE, Running, ticket, wait_until};

const PATIENCE: Duration = Duration::from_secs(60);

struct Crowd {
    coordinator: Running,
    operator: OperatorServiceClient<Channel>,
    runtime: Runtime,
    machine: Machine,
}

impl Crowd {
    /// Starts the fleet. Each agent has `slots` slots and its own clone of `watch`.
    fn gather(
        agents: usize,
        slots: u32,
        watch: impl FnMut(&ToAgent) -> bool + Clone + Send + 'static,
    ) -> Self {
        let (machine, _) = Machine::with_builder("");
        machine.configure(&format!("{ONE_CHANCE}pools.flash.cap = 1000"));
        let coordinator = machine.start_coordinator();
        let home = machine.dir.join("agb");
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).enable_all().build().unwrap();
        for number in 0..agents {
            let name = format!("puppet-{number}");
            runtime.spawn(puppet::serve(home.clone(), name, slots, watch.clone()));
        }
        wait_until("the agents", || {
            let status = machine.status();
            status["agents"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|agent| agent["slots"] == slots)
                .count()
                == agents
        });
        let channel = runtime.block_on(agb_proto::local::connect(&home)).unwrap();
        Self { coordinator, operator: OperatorServiceClient::new(channel), runtime, machine }
    }

    fn submit(&mut self, tickets: usize) {
        self.machine.plan("true", (0..tickets).map(|number| ticket(&format!("t{number}"), &[])));
        let request = SubmitPlanRequest {
            path: self.machine.dir.join("plan.json").display().to_string(),
            text: self.machine.read("plan.json"),
            ..SubmitPlanRequest::default()
        };
        self.runtime.block_on(self.operator.submit_plan(request)).unwrap();
    }
}

/// Measures the time from retrying a failed ticket until its stored lease reaches the agent.
pub(crate) fn latency() {
    let (grants, granted) = mpsc::channel();
    // The other ticket keeps the run going.
    let mut crowd = Crowd::gather(1, 2, move |message| {
        matches!(message, ToAgent::Grant { task, .. } if task.ticket.ends_with("t0"))
            && grants.send(Instant::now()).is_ok()
    });
    crowd.submit(2);
    granted.recv_timeout(PATIENCE).unwrap();

    let mut hyperqueue = crowd.machine.command(std::env::var("AGB_HYPERQUEUE_PYTHON").unwrap());
    hyperqueue.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/submit_to_start.py"));
    hyperqueue.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut hyperqueue = hyperqueue.spawn().unwrap();
    let lines = BufReader::new(hyperqueue.stdout.take().unwrap()).lines();
    let mut answers = lines.filter_map(|line| line.unwrap().strip_prefix("took ")?.parse().ok());
    let mut log = std::fs::File::create(crowd.machine.dir.join("log")).unwrap();
    let store = sled::open(crowd.machine.dir.join("bare")).unwrap();
    let store_log = std::fs::File::open(crowd.machine.dir.join("bare/db")).unwrap();
    let round = |_| {
        writeln!(hyperqueue.stdin.as_mut().unwrap()).unwrap();
        let other = Duration::from_micros(answers.next().unwrap());
        let asked = Instant::now();
        let retry =
            crowd.operator.retry(RetryRequest { ticket: "t0".to_owned(), ..Default::default() });
        crowd.runtime.block_on(retry).unwrap();
        let own = granted.recv_timeout(PATIENCE).unwrap() - asked;
        std::thread::sleep(Duration::from_millis(50));
        let sync = timed(|| log.write_all(&[0; 4096]).and_then(|()| log.sync_data()).unwrap());
        std::thread::sleep(Duration::from_millis(50));
        let commit = timed(|| {
            store.insert("lease", vec![0; 1024]).and_then(|_| store.flush()).unwrap();
            store_log.sync_data().unwrap();
        });
        (own, other, sync, commit)
    };
    let (own, other, sync, commit): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
        (0..200).map(round).collect();
    hyperqueue.wait().unwrap();
    report_ratio("ready to leased, beside HyperQueue", median(own), median(other), 0.5);
    println!("a bare write and sync on this disk takes {:.2?}", median(sync));
    println!("a bare synced write to sled takes {:.2?}", median(commit));
}

pub(crate) fn throughput() {
    const TICKETS: usize = 100_000;
    let (acknowledgements, acknowledged) = mpsc::channel();
    let mut crowd = Crowd::gather(1000, 1, move |message| {
        !matches!(message, ToAgent::Acknowledge(_)) || acknowledgements.send(()).is_ok()
    });
    crowd.submit(TICKETS);
    // What was settled while the plan was being admitted does not count.
    let left = TICKETS - acknowledged.try_iter().count();
    let cpu_before = crowd.coordinator.cpu_time();
    let time = timed(|| (0..left).for_each(|_| acknowledged.recv_timeout(PATIENCE).unwrap()));
    let cpu = (crowd.coordinator.cpu_time() - cpu_before) / left as u32;
    let what = format!("1,000 agents, at {cpu:.0?} of the coordinator's CPU each");
    let rate = left as f64 / time.as_secs_f64();
    report(&what, rate, " cycles a second", Target::AtLeast(5000.0));
    let last = crowd.coordinator.resident_mb();
    let peak = crowd.coordinator.peak_resident_mb();
    report("the coordinator, with 100,000 tickets", last, " MB", Target::AtMost(500.0));
    report("its peak, as it takes them in", peak, " MB", Target::AtMost(500.0));
}

pub(crate) fn status() {
    let mut crowd = Crowd::gather(4, 4, |_| false);
    crowd.submit(10_000);
    for line in ["status", "status --json"] {
        let once =
            |_| timed(|| assert!(crowd.machine.agbctl(line).output().unwrap().status.success()));
        let time = median((0..21).map(once)).as_secs_f64() * 1000.0;
        report(&format!("`agbctl {line}` with 10,000 tickets"), time, " ms", Target::AtMost(50.0));
    }
}
