//! How the gates do on a tree. That is found out once for each tree and kind of machine, and shared
//! through the coordinator. Before a ticket is blamed, its base is gated on the machine that blames.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, Weak};
use std::time::{Duration, SystemTime};

use agb_model::text::digest;
use agb_model::{AgentName, Commit, Task};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Mutex;

use super::{Bench, Company, GateRun};
use crate::fault::Result;
use crate::link::transfer;

/// How long a red baseline is trusted. Its cause may be temporary, such as a database that is down.
const RED_LIFETIME: Duration = Duration::from_mins(10);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Baseline {
    agent: AgentName,
    taken_at: SystemTime,
    /// The runs end with the first gate that failed and named no test.
    runs: Vec<GateRun>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    AnyOfItsKind,
    ThisMachine,
}

/// One lock for each key. Tasks that need the same result wait for the first of them to work it
/// out.
#[derive(Default)]
pub(crate) struct Turns(std::sync::Mutex<BTreeMap<String, Weak<Mutex<()>>>>);

impl Turns {
    pub(crate) fn of(&self, key: &str) -> Arc<Mutex<()>> {
        let mut turns = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(key).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(key.to_owned(), Arc::downgrade(&turn));
        turn
    }
}

impl Baseline {
    fn is_current(&self) -> bool {
        are_green(&self.runs) || self.taken_at.elapsed().is_ok_and(|age| age < RED_LIFETIME)
    }
}

impl Bench<'_> {
    pub(crate) async fn baseline(&mut self, origin: Origin) -> Result<Vec<GateRun>> {
        let (site, assignment, base) = (self.site, self.assignment, self.base.clone());
        let will_do = |it: &Baseline| origin == Origin::AnyOfItsKind || it.agent == site.name;
        if let Some(baseline) = self.baseline.as_ref().filter(|it| will_do(it)) {
            return Ok(baseline.runs.clone());
        }
        let turn = site.baseline_turns.of(&self.key(&base, Origin::AnyOfItsKind).await?);
        let _turn = assignment.unless_stopped(turn.lock()).await?;
        let baseline = match self.recall(&base, origin).await?.filter(Baseline::is_current) {
            Some(baseline) => baseline,
            None => {
                assignment.say(format_args!("taking the baseline of {}", base.short()));
                let runs = self.measure_base().await?;
                self.share(&base, runs).await?
            }
        };
        Ok(self.baseline.insert(baseline).runs.clone())
    }

    /// Runs the gates up to the first failure. A tree that has passed them is not gated again.
    pub(crate) async fn gate_once(
        &mut self,
        commit: &Commit,
        origin: Origin,
    ) -> Result<Vec<GateRun>> {
        if let Some(known) = self.recall(commit, origin).await?.filter(|it| are_green(&it.runs)) {
            self.assignment.say(format_args!("this tree has passed its gates on {}", known.agent));
            return Ok(known.runs);
        }
        let runs = self.run_gates(commit, Company::Any, |_, _| false).await?;
        if are_green(&runs) {
            self.share(commit, runs.clone()).await?;
        }
        Ok(runs)
    }

    async fn recall(&self, commit: &Commit, origin: Origin) -> Result<Option<Baseline>> {
        let key = self.key(commit, origin).await?;
        let ask = transfer::share_baseline(self.site, self.assignment.id, key, None);
        let shared = self.assignment.unless_stopped(ask).await?;
        Ok(shared.and_then(|json| serde_json::from_slice(&json).ok()))
    }

    /// Keeps `runs` for the tree's landing, and for the tickets that will have it as their base.
    pub(super) async fn share(&self, commit: &Commit, runs: Vec<GateRun>) -> Result<Baseline> {
        let baseline =
            Baseline { agent: self.site.name.clone(), taken_at: SystemTime::now(), runs };
        for origin in [Origin::AnyOfItsKind, Origin::ThisMachine] {
            let (key, json) = (self.key(commit, origin).await?, serde_json::to_vec(&baseline)?);
            let give = transfer::share_baseline(self.site, self.assignment.id, key, Some(json));
            self.assignment.unless_stopped(give).await?;
        }
        Ok(baseline)
    }

    /// A flake in a baseline would excuse a real failure, so a red base gets a second run, alone.
    async fn measure_base(&mut self) -> Result<Vec<GateRun>> {
        let (base, names_tests) =
            (self.base.clone(), |_, run: &GateRun| run.failed_tests().next().is_some());
        let first = self.run_gates(&base, Company::Any, names_tests).await?;
        let is_in_doubt =
            |run: &GateRun| run.failure.is_some() && (run.was_crowded || !run.has_timed_out);
        if !first.iter().any(is_in_doubt) {
            return Ok(first);
        }
        let mut second = self.confirm(&base, &first, names_tests).await?;
        // A flake on the base must not be reported for a change that later has the same tree.
        second.iter_mut().for_each(|run| run.was_flaky = false);
        Ok(second)
    }

    async fn key(&self, commit: &Commit, origin: Origin) -> Result<String> {
        let tree = self.mirror().tree_of(commit).await?;
        let agent = (origin == Origin::ThisMachine).then_some(&self.site.name);
        let Task { set_up, gates, check_policy, .. } = self.task;
        let all = json!([tree, set_up, gates, check_policy.keep, Self::platform(), agent]);
        Ok(digest(&[&all.to_string()]))
    }
}

fn are_green(runs: &[GateRun]) -> bool {
    runs.iter().all(|run| run.failure.is_none())
}
