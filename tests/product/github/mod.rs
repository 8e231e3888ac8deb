//! The standing pipeline, on a fake GitHub.

mod approvals;
mod burning;
mod consent;
mod faults;
mod merging;
mod pipeline;
mod proof;
mod rehearsal;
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
use crate::support::{Machine, Repo, Running, wait_for};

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
