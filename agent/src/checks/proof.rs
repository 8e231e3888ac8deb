//! The proof that fits a change. The diff speaks first: one that changes no code needs none. Code
//! that is to behave as before must be run by a gate, and other code needs a test that shows its
//! effect.

use agb_model::text::{digest, listing};
use agb_model::{Cause, ChangeKind, ConsentItem, ConsentTopic, Evidence, Failure, Lane, Verdict};

use super::change::File;
use super::measure::Measures;
use super::narrowing::Narrowing;
use super::{CandidateCheck, exercise, red_green};
use crate::fault::Result;
use crate::gates::GateRun;

impl CandidateCheck<'_, '_> {
    /// Gives a change whose gates have passed its proof and its verdict.
    pub(super) async fn prove(
        &mut self,
        narrowing: &mut Narrowing<'_>,
        runs: &[GateRun],
        baseline: &[GateRun],
        measures: &Measures,
    ) -> Result<Option<Failure>> {
        let change = self.change;
        let is_code = |file: &&File| file.changes_code && !self.protected.contains_key(&file.path);
        let code: Vec<_> = change.files.iter().filter(is_code).collect();
        let changes_gates = self.changes_gates();
        let evidence = &mut self.checked.evidence;
        let is_neutral = evidence.kind.is_some_and(ChangeKind::is_neutral);
        let needs_proof =
            self.runner.task.check_policy.requires_tests() && evidence.lane == Lane::Heavy;
        if needs_proof {
            evidence.changes_no_code = code.is_empty();
            if is_neutral {
                evidence.unexercised =
                    exercise::unexercised(self.runner, change, &code, runs).await?;
            } else {
                evidence.proof =
                    red_green::of_test_files(self.runner, change, narrowing, runs, baseline)
                        .await?;
            }
        }
        evidence.verdict = measures.verdict(evidence.proof.as_ref());
        let must_show_effect = needs_proof && !is_neutral && !code.is_empty();
        let narrowing =
            &mut Narrowing::new(change, change.files_with_changed_tests(), runs, changes_gates);
        // More inline tests or assertions are proof enough, so this run is made only without those.
        if must_show_effect
            && evidence.verdict == Some(Verdict::Unchanged)
            && let Some(proof) =
                red_green::of_inline_tests(self.runner, change, narrowing, runs, baseline).await?
        {
            evidence.verdict = measures.verdict(Some(&proof));
            evidence.proof = Some(proof);
        }
        if let Some(failure) = regression(evidence) {
            return Ok(Some(failure));
        }
        Ok(if must_show_effect { self.demand_test(&code, measures) } else { None })
    }

    /// Notes that changed `code` needs consent, unless a test shows its effect.
    fn demand_test(&mut self, code: &[&File], measures: &Measures) -> Option<Failure> {
        let evidence = &self.checked.evidence;
        let paths: Vec<_> = code.iter().map(|file| &file.path).collect();
        let files = listing(&paths);
        let has_test =
            self.change.files_with_changed_tests().any(|file| file.versions.new.is_some());
        // A file of an unknown kind is asked only for a verdict.
        let is_known_code = paths.iter().any(|path| self.change.kinds.is_code(path));
        let is_unchanged = evidence.verdict == Some(Verdict::Unchanged)
            && self.runner.task.check_policy.needs_improvement;
        // What goes away together with its tests leaves no test to show that.
        let retires_tests = self.build.waivers.changes_tests && !evidence.test_changes.is_empty();
        let what = match evidence.gates.iter().find(|gate| !gate.has_passed) {
            _ if retires_tests => return None,
            _ if is_known_code && !has_test && !measures.fixes_failure() => {
                format!("changed code and no test: {files}")
            }
            _ if !is_unchanged => return None,
            // The runner may have stopped before it came to the ticket's own test.
            Some(red) if self.change.adds_tests() && !measures.has_more_passes() => {
                let tests = listing(&red.inherited_failures);
                let summary =
                    format!("nothing shows an improvement while the base fails in {tests}");
                return Some(Failure::new(Cause::BaseRed, summary));
            }
            _ => format!("changed {files}, and no test shows an effect: it measures unchanged"),
        };
        let key = digest(&[&files]);
        self.checked.consent_items.push(ConsentItem { topic: ConsentTopic::Behaviour, what, key });
        None
    }
}

fn regression(evidence: &Evidence) -> Option<Failure> {
    let verdict = evidence
        .verdict
        .filter(|verdict| matches!(verdict, Verdict::Mixed | Verdict::Regressed))?;
    let figure =
        |number: Option<f64>| number.map_or("nothing".to_owned(), |number| number.to_string());
    let worse = evidence.metrics.iter().filter(|metric| metric.verdict == Verdict::Regressed);
    let worse: Vec<_> = worse
        .map(|metric| {
            let [base, now] = [metric.base, metric.candidate].map(figure);
            format!("{} went from {base} to {now}", metric.name)
        })
        .collect();
    let summary = format!("measured against its base it is {verdict}: {}", listing(&worse));
    Some(Failure::new(Cause::NotImproved, summary))
}
