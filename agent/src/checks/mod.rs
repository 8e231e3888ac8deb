//! The mechanical checks that a commit must pass to become a candidate. The cheap checks come
//! first. What a builder can mend is a failure, and what only a person can allow needs consent.
//!
//! All that is used here comes from the coordinator, the planner, the base or the commit. None of it
//! is what a builder says.

mod alteration;
mod base_gates;
mod base_tests;
mod change;
mod cosmetic;
mod exercise;
mod kinds;
mod measure;
mod mentions;
mod narrowing;
mod outline;
mod proof;
mod protected;
mod red_green;
mod rules;
mod syntax;
mod weakening;

use std::collections::BTreeMap;

use agb_model::text::listing;
use agb_model::{
    Build, Cause, ChangeKind, Consent, ConsentItem, Evidence, Failure, Lane, TestChange,
};
use tokio::task::block_in_place;

pub(crate) use self::change::Change;
pub(crate) use self::exercise::BROKEN;
pub(crate) use self::kinds::{FileKinds, is_media};
use self::measure::Measures;
pub(crate) use self::mentions::names_file;
use self::narrowing::Narrowing;
use self::protected::Protection;
pub(crate) use self::protected::{gate_scripts, is_cli_settings};
pub(crate) use self::rules::{Bounds, refuse_bulk, review_parts};
pub(crate) use self::weakening::own_name;
use self::weakening::{Kind, Sources, Weakening};
use crate::fault::Result;
use crate::gates::{BaselineScope, GateOutcome, GateRun, GateRunner};
use crate::job::artifacts::Harvest;

const MAX_TEST_CHANGES: usize = 100;

/// What the checks have made of one commit.
#[derive(Clone)]
pub(crate) struct Checked {
    /// It is filled in as far as the checks got. Its `consent` is left to the caller.
    pub(crate) evidence: Evidence,
    pub(crate) failure: Option<Failure>,
    /// What only a person can allow. The list is complete only if there is no failure.
    pub(crate) consent_items: Vec<ConsentItem>,
    /// The output that shows a builder why those things need consent.
    pub(crate) consent_detail: String,
    /// What the gates have left in `$AGB_ARTIFACTS`, in their run on the commit itself.
    pub(crate) artifacts: Harvest,
}

struct CandidateCheck<'a, 'b> {
    runner: &'a mut GateRunner<'b>,
    build: &'a Build,
    change: &'a Change,
    /// The protected files that it changes.
    protected: BTreeMap<String, Protection>,
    checked: Checked,
}

/// How a commit's runs of the gates compare with its base's.
#[derive(Default)]
struct Comparison {
    baseline: Vec<GateRun>,
    measures: Measures,
    losses: Vec<Weakening>,
}

/// Returns from the enclosing function with the failure, if there is one.
macro_rules! stop_at {
    ($failure:expr) => {
        if let Some(failure) = $failure {
            return Ok(Some(failure));
        }
    };
}

/// Checks `change`, which is to be of the `kind` that its labels or its planner have named.
pub(crate) async fn check(
    runner: &mut GateRunner<'_>,
    build: &Build,
    kind: Option<ChangeKind>,
    change: &Change,
) -> Result<Checked> {
    let evidence = Evidence {
        commit: change.commit.clone(),
        base: runner.base.clone(),
        platform: GateRunner::platform(),
        sandbox: runner.agent.sandbox()?.map(|sandbox| sandbox.name().to_owned()),
        lane: change.lane(),
        round: 1,
        gates: Vec::new(),
        verdict: None,
        metrics: Vec::new(),
        proof: None,
        test_changes: Vec::new(),
        reviews: 0,
        findings: Vec::new(),
        left_out: Vec::new(),
        kind,
        changes_no_code: false,
        unexercised: Vec::new(),
        consent: None,
        artifacts: None,
    };
    let checked = Checked {
        evidence,
        failure: None,
        consent_items: Vec::new(),
        consent_detail: String::new(),
        artifacts: Harvest::default(),
    };
    let protected =
        protected::touched(runner.mirror(), &runner.base, &runner.task.gates, change).await?;
    let mut check = CandidateCheck { runner, build, change, protected, checked };
    let failure = Box::pin(check.find_failure()).await?;
    check.checked.consent_items.truncate(Consent::MAX_ITEMS);
    Ok(Checked { failure, ..check.checked })
}

impl CandidateCheck<'_, '_> {
    async fn find_failure(&mut self) -> Result<Option<Failure>> {
        let change = self.change;
        let waivers = self.build.waivers;
        stop_at!(rules::check(self.runner, self.build, change).await?);
        let mentioned = self.mentioned_files();
        self.record_weakenings(self.protected_files(&mentioned));
        let mut sources = block_in_place(|| weakening::in_sources(change, waivers));
        self.record_weakenings(std::mem::take(&mut sources.weakenings));
        if self.runner.task.check_policy.allows_altered_tests() {
            self.record_weakenings(
                weakening::in_settings(self.runner.mirror(), change, waivers).await?,
            );
        }

        let GateOutcome { runs, results, failure } =
            self.runner.try_gates(&change.commit, BaselineScope::ThisMachine).await?;
        self.checked.evidence.gates = results;
        for run in &runs {
            self.checked.artifacts.absorb("gates", run.artifacts.clone());
        }
        stop_at!(failure);

        let Comparison { baseline, measures, losses } = self.compare(&runs, &sources).await?;
        self.checked.evidence.metrics = measures.metrics();
        let has_counted = baseline.iter().any(|run| run.tests.is_some());
        stop_at!(self.try_base_gates(&runs, &mentioned, has_counted && losses.is_empty()).await?);
        self.record_weakenings(losses);
        let may_need_scripts =
            measures.fixes_failure() || !self.checked.evidence.test_changes.is_empty();
        let narrowing =
            &mut Narrowing::new(change, change.test_files(), &runs, self.changes_gates());
        let altered =
            base_tests::run(self.runner, change, narrowing, &runs, waivers, may_need_scripts)
                .await?;
        self.record_weakenings(altered);
        self.prove(narrowing, &runs, &baseline, &measures).await
    }

    fn changes_gates(&self) -> bool {
        self.protected.values().any(|protection| protection.can_affect_gates())
    }

    /// Returns the changed protected files that an issue's own text names.
    fn mentioned_files(&self) -> Vec<String> {
        if !self.runner.task.check_policy.waives_by_label() {
            return Vec::new();
        }
        let briefs = self.build.clump.iter();
        let text: String =
            briefs.map(|brief| format!("{}\n\n{}\n\n", brief.title, brief.body)).collect();
        self.protected.keys().filter(|path| names_file(&text, path)).cloned().collect()
    }

    fn protected_files(&self, mentioned: &[String]) -> Vec<Weakening> {
        let weakening = |file: &change::File| {
            let path = &file.path;
            let what = format!(
                "changed {path}, which is protected as {}",
                self.protected.get(path)?.as_str()
            );
            let is_named = file.is_named || mentioned.contains(path);
            let version = file.versions.new.map(|version| version.hash()).unwrap_or_default();
            Some(Weakening {
                version,
                ..Weakening::new(Kind::Gate, what, is_named, self.build.waivers)
            })
        };
        self.change.files.iter().filter_map(weakening).collect()
    }

    /// Checks that a change does not pass only by what it does to its own gates. `keeps_tests` says
    /// that its own gates are seen to run every test that the base's did.
    async fn try_base_gates(
        &mut self,
        runs: &[GateRun],
        mentioned: &[String],
        keeps_tests: bool,
    ) -> Result<Option<Failure>> {
        let waivers = self.build.waivers;
        let unwaived =
            self.change.files.iter().filter(|file| !file.is_named && !waivers.changes_gates);
        let files = unwaived.filter_map(|file| Some((file, *self.protected.get(&file.path)?)));
        let files: Vec<_> = files.filter(|(_, protection)| protection.can_affect_gates()).collect();
        let Some(run) = base_gates::find_failure(self.runner, self.change, &files, runs).await?
        else {
            return Ok(None);
        };
        let paths: Vec<_> = files.iter().map(|(file, _)| &file.path).collect();
        let what = format!("passes the gates only with its change to {}", listing(&paths));
        // No builder can make the old gates pass if the ticket is to replace them, as in a move to
        // another test runner.
        let is_replacement = paths.iter().all(|path| mentioned.contains(path))
            || keeps_tests && run.failed_tests().next().is_none();
        let Some(Failure { summary, evidence: detail, .. }) = run.failure else { return Ok(None) };
        if !is_replacement {
            let summary = format!("it {what}; as the base has that, {summary}");
            return Ok(Some(Failure::new(Cause::GateFailed, summary).with_evidence(&detail)));
        }
        self.record_weakenings([Weakening {
            detail,
            ..Weakening::new(Kind::Gate, what, false, waivers)
        }]);
        Ok(None)
    }

    /// Compares `runs` with the baseline. Another machine may have other tools, so its baseline is
    /// enough to pass a change, but only this machine's can fail one.
    async fn compare(&mut self, runs: &[GateRun], sources: &Sources) -> Result<Comparison> {
        let is_measured = runs.iter().any(|run| run.tests.is_some() || !run.numbers.is_empty());
        let mut comparison = Comparison::default();
        for scope in [BaselineScope::SamePlatform, BaselineScope::ThisMachine] {
            if !is_measured && self.checked.evidence.lane == Lane::Light {
                break;
            }
            let baseline = self.runner.baseline(scope).await?;
            let measures = Measures::new(self.change, &self.runner.task.gates.0, runs, &baseline);
            let losses =
                weakening::in_runs(self.change, runs, &baseline, sources, self.build.waivers);
            let is_clean = losses.is_empty() && !measures.has_regression();
            comparison = Comparison { baseline, measures, losses };
            if is_clean {
                break;
            }
        }
        Ok(comparison)
    }

    /// Records the weakenings in the evidence, and notes those that need consent.
    fn record_weakenings(&mut self, found: impl IntoIterator<Item = Weakening>) {
        let Checked { evidence, consent_items, consent_detail, .. } = &mut self.checked;
        let changes = &mut evidence.test_changes;
        for weakening in found {
            if let Some(item) = weakening.consent_item(&self.runner.task.check_policy) {
                consent_items.push(item);
                *consent_detail += &weakening.detail;
            }
            let Weakening { what, is_declared, .. } = weakening;
            match changes.len() {
                ..MAX_TEST_CHANGES => changes.push(TestChange { what, is_declared }),
                MAX_TEST_CHANGES => {
                    changes.push(TestChange { what: "and more".to_owned(), is_declared })
                }
                _ => {}
            }
        }
    }
}
