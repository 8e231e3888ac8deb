//! The standing pipeline, on a fake GitHub.

mod approvals;
mod burning;
mod ci;
mod consent;
mod faults;
mod handover;
mod inbox;
mod learning;
mod listening;
mod long_queues;
mod merging;
mod pictures;
mod pipeline;
mod proof;
mod queue;
mod reaching;
mod rehearsal;
mod restacking;
mod reverts;
mod reviewing;
mod rights;
mod rules;
mod stacking;
mod standby;
mod starting;
mod ticket_commands;
mod triage;
mod trust;
mod upkeep;
mod views;
mod waking;

use serde_json::Value;

use crate::support::github::GitHub;
use crate::support::{Machine, Repo, Running, backlog, find_tool, wait_for};

const AUTO: &str = "projects.shop.merge = 'auto'\n";

struct Shop {
    daemons: Vec<Running>,
    github: GitHub,
    checkout: Repo,
    machine: Machine,
}

impl Shop {
    /// Its builder leaves its prompt as the mark `prompt-N`, and then runs `script`.
    fn new(script: &str, settings: &str) -> Self {
        let builder = format!(r#"mark prompt-$AGB_TICKET "$(cat)"; {script}"#);
        let (mut machine, checkout) = Machine::with_builder(&builder);
        let github = GitHub::start(&mut machine, &checkout);
        machine.configure(&github.settings(settings));
        Self { daemons: Vec::new(), github, checkout, machine }
    }

    /// A shop that is only burnt, whose issues are filed with [`Self::file`].
    fn with_backlog(settings: &str) -> Self {
        let settings = format!("projects.shop.dispatch = false\n{settings}");
        let shop = Self::new(backlog::BUILDER, &settings);
        shop.machine.install("sed", &find_tool("sed"));
        shop
    }

    /// Files a ready issue, whose planner names `files` and whose builder runs `job`.
    fn file(&self, body: &str, files: &str, job: &str) -> u64 {
        let issue = self.github.hub().ready("Work", body);
        self.machine.assign(issue, files, job);
        issue
    }

    /// Burns the queue one ticket at a time, and returns the report.
    #[track_caller]
    fn burn(&self) -> Value {
        self.machine.run("burn --slots 1 --json").json(0)
    }

    /// The number of an issue's one open pull request, with its target and the files in its diff.
    #[track_caller]
    fn open_pull(&self, issue: u64) -> (u64, String, String) {
        let hub = self.github.hub();
        let branch = format!("agb/issue-{issue}");
        let mut open = hub.open_pulls().into_iter();
        let number = open.find(|pull| hub.pull(*pull).head == branch).expect("a pull request");
        let target = hub.pull(number).base.clone();
        let files = self.github.repo.git(&format!("diff --name-only {target}...{branch}"));
        (number, target, files.replace('\n', " "))
    }

    /// How many merges the forge has been asked for.
    fn merges(&self) -> usize {
        self.github.hub().writes().filter(|write| write.url.ends_with("/merge")).count()
    }

    fn branches(&self) -> String {
        self.github.repo.git("branch --format=%(refname:short)").replace('\n', " ")
    }

    fn start(&mut self) {
        self.daemons = vec![self.machine.start_coordinator(), self.machine.start_agent()];
    }

    /// A person pushes a commit to the default branch.
    fn push(&self, name: &str, text: &str) {
        self.checkout.git("pull --ff-only copy trunk");
        self.checkout.commit(name, text);
        self.checkout.git("push copy main:trunk");
    }

    /// Starts the daemons on one ready issue, and returns its pull request.
    fn propose(&mut self) -> u64 {
        let issue = self.github.hub().ready("Work", "");
        self.start();
        self.github.await_pull(issue)
    }

    /// Waits until a pull request has a head other than `old`.
    fn await_push(&self, pull: u64, old: &str) {
        self.github.await_state("a push", |hub| hub.head_of(pull) != old);
        self.machine.await_reason("1", "/pull/");
    }

    /// Restarts the coordinator, ending it with `kill -9`.
    fn restart_coordinator(&mut self) {
        self.daemons[0].kill();
        self.daemons[0] = self.machine.start_coordinator();
    }

    /// Waits until a whole scan has begun and ended.
    fn await_scan(&self) {
        let scans = self.github.hub().scans();
        self.github.await_state("another scan", |hub| hub.scans() > scans + 2);
    }

    /// Waits until `status` has `part` in one of the texts under `key`.
    #[track_caller]
    fn await_status(&self, key: &str, part: &str) -> Value {
        wait_for(&format!("{part:?} among the {key}"), || {
            Some(self.machine.status()).filter(|status| status[key].to_string().contains(part))
        })
    }
}
