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

use super::{Concurrency, GateRun, GateRunner, concurrency};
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
    #[serde(default)]
    kind: BaselineKind,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum BaselineKind {
    #[default]
    OfBase,
    /// It is a change's result. Any failure in it was excused by that change's base.
    OfChange,
    /// It failed while a builder was at work, whose own tests may have been the cause. It counts only
    /// as the first of the two runs that a red base gets.
    Unconfirmed,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BaselineScope {
    SamePlatform,
    ThisMachine,
}

/// One lock for each key. Tasks that need the same result wait for the first of them to work it
/// out.
#[derive(Default)]
pub(crate) struct KeyedLocks(std::sync::Mutex<BTreeMap<String, Weak<Mutex<()>>>>);

impl KeyedLocks {
    pub(crate) fn of(&self, key: &str) -> Arc<Mutex<()>> {
        let mut turns = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(key).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(key.to_owned(), Arc::downgrade(&turn));
        turn
    }
}

/// The results of the last two changes that were rehearsed on this machine, by their keys. The earlier
/// one is the baseline of the change that is being judged, once that has its own.
#[derive(Default)]
pub(crate) struct LastRehearsed(std::sync::Mutex<Vec<(String, Baseline)>>);

impl LastRehearsed {
    fn get(&self, key: &str) -> Option<Baseline> {
        let kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.iter().rfind(|(own, _)| own == key).map(|(_, baseline)| baseline.clone())
    }

    fn push(&self, key: String, baseline: Baseline) {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let last = kept.pop();
        *kept = last.into_iter().chain([(key, baseline)]).collect();
    }
}

impl Baseline {
    fn is_current(&self) -> bool {
        are_green(&self.runs) || self.taken_at.elapsed().is_ok_and(|age| age < RED_LIFETIME)
    }
}

impl GateRunner<'_> {
    pub(crate) async fn baseline(&mut self, scope: BaselineScope) -> Result<Vec<GateRun>> {
        let agent = self.agent;
        let assignment = self.assignment;
        let base = self.base.clone();
        let is_usable = |baseline: &Baseline| {
            scope == BaselineScope::SamePlatform || baseline.agent == agent.name
        };
        if let Some(baseline) = self.baseline.as_ref().filter(|baseline| is_usable(baseline)) {
            return Ok(baseline.runs.clone());
        }
        let turn = agent.baseline_locks.of(&self.key(&base, BaselineScope::SamePlatform).await?);
        let _turn = assignment.unless_stopped(turn.lock()).await?;
        let baseline = match self.fetch_baseline(&base, scope).await?.filter(Baseline::is_current) {
            Some(baseline) if baseline.kind != BaselineKind::Unconfirmed => baseline,
            early => {
                assignment.log_note(format_args!("taking the baseline of {}", base.short()));
                let first = early.filter(|early| early.agent == agent.name).map(|early| early.runs);
                let runs = self.measure_base(first).await?;
                self.share(&base, runs, BaselineKind::OfBase).await?
            }
        };
        Ok(self.baseline.insert(baseline).runs.clone())
    }

    /// Runs the gates on the base while a builder is at work, and returns those runs. It does not if
    /// the result is known or on its way, or if the project's tests need the machine to themselves.
    pub(crate) async fn take_early_baseline(&mut self) -> Result<Option<Vec<GateRun>>> {
        let base = self.base.clone();
        let scope = BaselineScope::SamePlatform;
        let turn = self.agent.baseline_locks.of(&self.key(&base, scope).await?);
        let Ok(_turn) = turn.try_lock() else { return Ok(None) };
        let known = self.fetch_baseline(&base, scope).await?.filter(Baseline::is_current);
        if known.is_some() || concurrency::must_run_alone(self.mirror()) {
            return Ok(None);
        }
        let mut runs = self.run_once(&base, None, Concurrency::Any, &names_tests).await?;
        // Such tests may have talked to the builder's server, even if they passed.
        if runs.iter().any(|run| run.errors.has_port_clash) {
            self.remember_to_run_alone()?;
            return Ok(None);
        }
        runs.iter_mut().for_each(|run| run.ran_concurrently = true);
        let kind = if are_green(&runs) { BaselineKind::OfBase } else { BaselineKind::Unconfirmed };
        Ok(Some(self.share(&base, runs, kind).await?.runs))
    }

    /// Runs the gates up to the first failure. A tree that has passed them is not gated again.
    pub(crate) async fn gate_once(
        &mut self,
        commit: &Commit,
        scope: BaselineScope,
    ) -> Result<Vec<GateRun>> {
        let has_passed = |known: &Baseline| {
            are_green(&known.runs) || known.kind == BaselineKind::OfChange && known.is_current()
        };
        if let Some(known) = self.fetch_baseline(commit, scope).await?.filter(has_passed) {
            self.assignment
                .log_note(format_args!("this tree has passed its gates on {}", known.agent));
            return Ok(known.runs);
        }
        let runs = self.run_gates(commit, Concurrency::Any, |_, _| false).await?;
        if are_green(&runs) {
            self.share(commit, runs.clone(), BaselineKind::OfChange).await?;
        }
        Ok(runs)
    }

    async fn fetch_baseline(
        &self,
        commit: &Commit,
        scope: BaselineScope,
    ) -> Result<Option<Baseline>> {
        if self.is_rehearsal {
            let key = self.key(commit, BaselineScope::ThisMachine).await?;
            return Ok(self.agent.last_rehearsed.get(&key).filter(|_| *commit == self.base));
        }
        let key = self.key(commit, scope).await?;
        let ask = transfer::share_baseline(self.agent, self.assignment.id, key, None);
        let shared = self.assignment.unless_stopped(ask).await?;
        Ok(shared.and_then(|json| serde_json::from_slice(&json).ok()))
    }

    /// Keeps `runs` for the tree's landing, and for the tickets that will have it as their base.
    pub(super) async fn share(
        &self,
        commit: &Commit,
        runs: Vec<GateRun>,
        kind: BaselineKind,
    ) -> Result<Baseline> {
        let baseline =
            Baseline { agent: self.agent.name.clone(), taken_at: SystemTime::now(), runs, kind };
        if self.is_rehearsal {
            if *commit != self.base {
                let key = self.key(commit, BaselineScope::ThisMachine).await?;
                self.agent.last_rehearsed.push(key, baseline.clone());
            }
            return Ok(baseline);
        }
        for scope in [BaselineScope::SamePlatform, BaselineScope::ThisMachine] {
            let key = self.key(commit, scope).await?;
            let json = serde_json::to_vec(&baseline)?;
            let give = transfer::share_baseline(self.agent, self.assignment.id, key, Some(json));
            self.assignment.unless_stopped(give).await?;
        }
        Ok(baseline)
    }

    /// A flake in a baseline would excuse a real failure, so a red base gets a second run, alone.
    async fn measure_base(&mut self, first: Option<Vec<GateRun>>) -> Result<Vec<GateRun>> {
        let base = self.base.clone();
        let first = match first {
            Some(first) => first,
            None => self.run_gates(&base, Concurrency::Any, names_tests).await?,
        };
        let is_in_doubt =
            |run: &GateRun| run.failure.is_some() && (run.ran_concurrently || !run.has_timed_out);
        if !first.iter().any(is_in_doubt) {
            return Ok(first);
        }
        let mut second = self.confirm(&base, &first, names_tests).await?;
        // A flake on the base must not be reported for a change that later has the same tree.
        second.iter_mut().for_each(|run| run.was_flaky = false);
        Ok(second)
    }

    async fn key(&self, commit: &Commit, scope: BaselineScope) -> Result<String> {
        let tree = self.mirror().tree_of(commit).await?;
        let machine = (scope == BaselineScope::ThisMachine).then_some(&self.agent.name);
        let Task { set_up, gates, check_policy, .. } = self.task;
        let mut all = json!([tree, set_up, gates, check_policy.keep, Self::platform(), machine]);
        all.sort_all_objects();
        Ok(digest(&[&all.to_string()]))
    }
}

fn names_tests(_: usize, run: &GateRun) -> bool {
    run.failed_tests().next().is_some()
}

fn are_green(runs: &[GateRun]) -> bool {
    runs.iter().all(|run| run.failure.is_none())
}
