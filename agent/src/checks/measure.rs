//! Compares a candidate's test counts and metrics with those of its base.

use std::collections::BTreeSet;

use agb_model::{Better, Gate, Metric, RedThenGreen, Verdict};

use super::Change;
use crate::gates::GateRun;

/// The share by which one of a gate's own numbers may move and be unchanged. Counts are exact.
const TOLERANCE: f64 = 0.001;

#[derive(Default)]
pub(super) struct Measures(Vec<(Metric, MetricKind)>);

/// What a metric counts.
#[derive(Clone, Copy, PartialEq)]
enum MetricKind {
    Failures,
    Passes,
    InlineTests,
    /// A gate's own number.
    Own,
}

impl Measures {
    pub(super) fn new(
        change: &Change,
        gates: &[Gate],
        runs: &[GateRun],
        baseline: &[GateRun],
    ) -> Self {
        let mut this = Self::default();
        let none = GateRun::default();
        for (index, (gate, run)) in gates.iter().zip(runs).enumerate() {
            let name = &gate.name;
            let base = baseline.get(index).unwrap_or(&none);
            if base.failure.is_some() && run.failure.is_none() {
                this.add(
                    format!("{name}: fails"),
                    MetricKind::Failures,
                    Better::Lower,
                    [Some(1.0), Some(0.0)],
                );
            }
            let counts = [base, run].map(|run| run.tests.as_ref().map(|tests| tests.counts));
            let passed = counts.map(|counts| Some(counts?.passed.into()));
            this.add(format!("{name}: tests passed"), MetricKind::Passes, Better::Higher, passed);
            let failed = counts.map(|counts| Some(counts?.failed.into()));
            this.add(format!("{name}: tests failed"), MetricKind::Failures, Better::Lower, failed);
            for number in base.numbers.keys().chain(run.numbers.keys()).collect::<BTreeSet<_>>() {
                let reported = [base, run].map(|run| run.numbers.get(number));
                // The base says which direction is better, since a candidate could otherwise
                // reverse it.
                let better =
                    reported.iter().flatten().next().map_or(Better::Higher, |(_, better)| *better);
                this.add(
                    format!("{name}: {number}"),
                    MetricKind::Own,
                    better,
                    reported.map(|number| Some(number?.0)),
                );
            }
        }
        let inline: Vec<_> =
            change.files_with_changed_tests().filter(|file| !file.is_test).collect();
        if !inline.is_empty() && runs.iter().any(|run| run.tests.is_some()) {
            let assertions = [0, 1].map(|side| {
                Some(inline.iter().map(|file| file.outlines[side].assertions()).sum::<usize>()
                    as f64)
            });
            this.add(
                "inline assertions".to_owned(),
                MetricKind::InlineTests,
                Better::Higher,
                assertions,
            );
        }
        this
    }

    pub(super) fn metrics(&self) -> Vec<Metric> {
        self.0.iter().map(|(metric, _)| metric.clone()).collect()
    }

    pub(super) fn has_regression(&self) -> bool {
        self.0.iter().any(|(metric, _)| metric.verdict == Verdict::Regressed)
    }

    /// Returns whether something passes that failed on the base.
    pub(super) fn fixes_failure(&self) -> bool {
        self.0.iter().any(|(metric, counts)| {
            *counts == MetricKind::Failures && metric.verdict == Verdict::Improved
        })
    }

    pub(super) fn has_more_passes(&self) -> bool {
        self.0.iter().any(|(metric, counts)| {
            *counts == MetricKind::Passes && metric.verdict == Verdict::Improved
        })
    }

    /// Returns `None` if nothing could be compared.
    pub(super) fn verdict(&self, proof: Option<&RedThenGreen>) -> Option<Verdict> {
        let is_red = proof.map(|proof| !proof.failed_on_base.is_empty());
        let has_lost_counts = self.0.iter().any(|(metric, counts)| {
            *counts == MetricKind::Passes && metric.base > Some(0.0) && metric.candidate.is_none()
        });
        let compared = self.0.iter().filter(|(metric, _)| metric.base.is_some());
        let verdicts = compared.map(|(metric, counts)| match (counts, metric.verdict) {
            // A lost test was dealt with earlier: either its ticket allowed the loss, or the
            // change needs consent.
            (MetricKind::Passes | MetricKind::InlineTests, Verdict::Regressed) => {
                Verdict::Unchanged
            }
            (MetricKind::Failures, _) if has_lost_counts && metric.candidate.is_none() => {
                Verdict::Unchanged
            }
            // New tests that also pass without the new code do not show an improvement.
            (MetricKind::Passes, _) if is_red == Some(false) => Verdict::Unchanged,
            (_, verdict) => verdict,
        });
        let verdicts: BTreeSet<_> =
            verdicts.chain((is_red == Some(true)).then_some(Verdict::Improved)).collect();
        match [Verdict::Improved, Verdict::Regressed].map(|verdict| verdicts.contains(&verdict)) {
            [true, true] => Some(Verdict::Mixed),
            [true, false] => Some(Verdict::Improved),
            [false, true] => Some(Verdict::Regressed),
            [false, false] => verdicts.first().copied(),
        }
    }

    fn add(
        &mut self,
        name: String,
        counts: MetricKind,
        better: Better,
        [base, candidate]: [Option<f64>; 2],
    ) {
        let tolerance = if counts == MetricKind::Own { TOLERANCE } else { 0.0 };
        let verdict = match (base, candidate) {
            (None, None) => return,
            (None, Some(_)) => Verdict::Unchanged,
            (Some(_), None) => Verdict::Regressed,
            (Some(base), Some(now)) if (now - base).abs() <= base.abs() * tolerance => {
                Verdict::Unchanged
            }
            (Some(base), Some(now)) if (now > base) == (better == Better::Higher) => {
                Verdict::Improved
            }
            (Some(_), Some(_)) => Verdict::Regressed,
        };
        self.0.push((Metric { name, better, base, candidate, verdict }, counts));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_follows_each_numbers_direction_beyond_a_tenth_of_a_percent() {
        let verdict = |numbers: &[(Better, Option<f64>, Option<f64>)]| {
            let mut measures = Measures::default();
            numbers.iter().for_each(|&(better, base, now)| {
                measures.add(String::new(), MetricKind::Own, better, [base, now])
            });
            measures.verdict(None).map(|verdict| verdict.to_string()).unwrap_or_default()
        };
        let size = |now| (Better::Lower, Some(1000.0), Some(now));
        assert_eq!(
            [1001.0, 999.0, 1001.1, 998.9].map(|now| verdict(&[size(now)])),
            ["unchanged", "unchanged", "regressed", "improved"]
        );
        assert_eq!(verdict(&[size(900.0), (Better::Higher, Some(0.0), Some(-0.1))]), "mixed");
        assert_eq!(verdict(&[(Better::Higher, Some(1.0), None)]), "regressed");
        assert_eq!(verdict(&[(Better::Higher, None, Some(1.0))]), "");
    }
}
