//! The mechanical checks that a commit must pass to become a candidate. The cheap checks come
//! first.
//!
//! All that is used here comes from the coordinator, the base or the commit. None of it is what a
//! builder says.

mod alteration;
mod base_tests;
mod change;
mod kinds;
mod measure;
mod outline;
mod protected;
mod rules;
mod syntax;
mod weakening;

use agb_model::text::listing;
use agb_model::{Build, Cause, Evidence, Failure, Lane, TestChange, Verdict};
use tokio::task::block_in_place;

pub(crate) use self::change::Change;
pub(crate) use self::kinds::{FileKinds, is_media};
use self::measure::Measures;
pub(crate) use self::protected::gate_scripts;
pub(crate) use self::weakening::own_name;
use self::weakening::{Kind, Sources, Weakening};
use crate::fault::Result;
use crate::gates::{BaselineScope, GateOutcome, GateRun, GateRunner};

const MAX_TEST_CHANGES: usize = 100;

/// The checks of one commit. They fill in `evidence` as far as they get.
pub(crate) struct CandidateCheck<'a, 'b> {
    pub(crate) runner: &'a mut GateRunner<'b>,
    pub(crate) build: &'a Build,
    pub(crate) change: &'a Change,
    pub(crate) evidence: &'a mut Evidence,
}

/// Returns from the enclosing function with the failure, if there is one.
macro_rules! stop_at {
    ($failure:expr) => {
        if let Some(failure) = $failure {
            return Ok(Some(failure));
        }
    };
}

impl CandidateCheck<'_, '_> {
    pub(crate) async fn find_failure(mut self) -> Result<Option<Failure>> {
        let change = self.change;
        let waivers = self.build.waivers;
        let task = self.runner.task;
        stop_at!(rules::check(self.runner, self.build, change).await?);
        stop_at!(self.record_weakenings(self.protected_files().await?));
        let Sources { before_gates, after_gates } =
            block_in_place(|| weakening::in_sources(change, waivers));
        stop_at!(self.record_weakenings(before_gates));

        let GateOutcome { runs, results, failure } =
            self.runner.try_gates(&change.commit, BaselineScope::ThisMachine).await?;
        self.evidence.gates = results;
        stop_at!(failure);

        let (baseline, measures, losses) = self.compare(&runs).await?;
        self.evidence.metrics = measures.metrics();
        stop_at!(self.record_weakenings(losses));
        let may_need_scripts = measures.fixes_failure() || !self.evidence.test_changes.is_empty();
        let altered =
            base_tests::run(self.runner, change, &runs, waivers, may_need_scripts).await?;
        stop_at!(self.record_weakenings(altered.into_iter().chain(after_gates)));

        let is_heavy = self.evidence.lane == Lane::Heavy;
        let is_to_show_effect =
            task.check_policy.requires_tests() && is_heavy && !waivers.is_neutral;
        if is_to_show_effect {
            stop_at!(untested(change).filter(|_| !measures.fixes_failure()));
            self.evidence.proof =
                measure::red_then_green(self.runner, change, &runs, &baseline).await?;
        }
        self.evidence.verdict = measures.verdict(self.evidence.proof.as_ref());
        Ok(not_improved(self.evidence, is_to_show_effect && task.check_policy.needs_improvement))
    }

    async fn protected_files(&self) -> Result<Vec<Weakening>> {
        let GateRunner { task, base, .. } = &*self.runner;
        let touched =
            protected::touched(self.runner.mirror(), base, &task.gates, self.change).await?;
        let weakening = |file: &change::File| {
            let what = format!(
                "changed {}, which is protected as {}",
                file.path,
                touched.get(&file.path)?
            );
            Some(Weakening::new(Kind::Gate, what, file.is_named, self.build.waivers))
        };
        Ok(self.change.files.iter().filter_map(weakening).collect())
    }

    /// Compares `runs` with the baseline. Another machine may have other tools, so its baseline is
    /// enough to pass a change, but only this machine's can fail one.
    async fn compare(
        &mut self,
        runs: &[GateRun],
    ) -> Result<(Vec<GateRun>, Measures, Vec<Weakening>)> {
        let is_measured = runs.iter().any(|run| run.tests.is_some() || !run.numbers.is_empty());
        let mut comparison = Default::default();
        for scope in [BaselineScope::SamePlatform, BaselineScope::ThisMachine] {
            if !is_measured && self.evidence.lane == Lane::Light {
                break;
            }
            let baseline = self.runner.baseline(scope).await?;
            let measures = Measures::new(self.change, &self.runner.task.gates.0, runs, &baseline);
            let losses = weakening::in_runs(self.change, runs, &baseline, self.build.waivers);
            let is_clean = losses.is_empty() && !measures.has_regression();
            comparison = (baseline, measures, losses);
            if is_clean {
                break;
            }
        }
        Ok(comparison)
    }

    /// Records the weakenings in the evidence, and returns a failure for the first that its ticket
    /// does not allow.
    fn record_weakenings(&mut self, found: impl IntoIterator<Item = Weakening>) -> Option<Failure> {
        let changes = &mut self.evidence.test_changes;
        let mut refusal = None;
        for weakening in found {
            refusal = refusal.or(weakening.refusal(&self.runner.task.check_policy));
            let Weakening { what, is_declared, .. } = weakening;
            match changes.len() {
                ..MAX_TEST_CHANGES => changes.push(TestChange { what, is_declared }),
                MAX_TEST_CHANGES => {
                    changes.push(TestChange { what: "and more".to_owned(), is_declared })
                }
                _ => {}
            }
        }
        refusal
    }
}

fn untested(change: &Change) -> Option<Failure> {
    let code = change.changed_code();
    let has_test = change.files_with_changed_tests().any(|file| file.versions.new.is_some());
    let summary = format!("changed code and no test: {}", listing(&code));
    (!code.is_empty() && !has_test).then(|| Failure::new(Cause::Untested, summary))
}

fn not_improved(evidence: &Evidence, needs_improvement: bool) -> Option<Failure> {
    let worse = evidence.metrics.iter().filter(|metric| metric.verdict == Verdict::Regressed);
    let figure =
        |number: Option<f64>| number.map_or("nothing".to_owned(), |number| number.to_string());
    let worse: Vec<_> = worse
        .map(|metric| {
            format!(
                "{} went from {} to {}",
                metric.name,
                figure(metric.base),
                figure(metric.candidate)
            )
        })
        .collect();
    let red = evidence.gates.iter().find(|gate| !gate.has_passed);
    let why = match (evidence.verdict?, red) {
        // The runner may have stopped before it came to the ticket's own test.
        (Verdict::Unchanged, Some(gate)) if needs_improvement => {
            let tests = listing(&gate.inherited_failures);
            let summary = format!("nothing shows an improvement while the base fails in {tests}");
            return Some(Failure::new(Cause::BaseRed, summary));
        }
        (Verdict::Mixed | Verdict::Regressed, _) => listing(&worse),
        (Verdict::Unchanged, _) if needs_improvement => {
            "no test fails without it and passes with it; \
            an issue that is to change no behaviour needs the label refactor or chore"
                .to_owned()
        }
        (Verdict::Improved | Verdict::Unchanged, _) => return None,
    };
    Some(Failure::new(
        Cause::NotImproved,
        format!("measured against its base it is {}: {why}", evidence.verdict?),
    ))
}
