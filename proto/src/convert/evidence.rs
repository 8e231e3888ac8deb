//! Converts evidence. Its texts come from a model or a test runner, so they are made safe to print.

use std::time::Duration;

use agb_model::text::{excerpt, one_line, printable};
use agb_model::{
    Artifacts, Commit, Consent, ConsentItem, Design, Evidence, Finding, GateResult, Metric,
    RedThenGreen, TestChange, plain_file_name,
};

use super::{Malformed, convert_all, into_all, millis, mirror_struct, required};
use crate::v1;

mirror_struct!(TestCounts: passed, failed, skipped);

fn line(text: &str) -> String {
    one_line(text, 1000)
}

fn lines(texts: &[String]) -> Vec<String> {
    texts.iter().map(|text| line(text)).collect()
}

impl From<Evidence> for v1::Evidence {
    fn from(evidence: Evidence) -> Self {
        let change = |TestChange { what, is_declared }| v1::TestChange { what, is_declared };
        Self {
            commit: evidence.commit.into(),
            base: evidence.base.into(),
            platform: evidence.platform,
            sandbox: evidence.sandbox,
            lane: evidence.lane.into(),
            round: evidence.round,
            gates: into_all(evidence.gates),
            verdict: evidence.verdict.map(Into::into),
            metrics: into_all(evidence.metrics),
            proof: evidence.proof.map(|RedThenGreen { files, failed_on_base }| v1::RedThenGreen {
                files,
                failed_on_base,
            }),
            test_changes: evidence.test_changes.into_iter().map(change).collect(),
            reviews: evidence.reviews,
            findings: into_all(evidence.findings),
            left_out: evidence.left_out,
            kind: evidence.kind.map(Into::into),
            changes_no_code: evidence.changes_no_code,
            unexercised: evidence.unexercised,
            consent: evidence.consent.map(Into::into),
            artifacts: evidence.artifacts.map(|artifacts| (*artifacts).into()),
        }
    }
}

impl TryFrom<v1::Evidence> for Evidence {
    type Error = Malformed;

    fn try_from(evidence: v1::Evidence) -> Result<Self, Malformed> {
        let change = |change: &v1::TestChange| TestChange {
            what: line(&change.what),
            is_declared: change.is_declared,
        };
        let verdict = evidence.verdict.map(|word| required(word.known(), "verdict"));
        Ok(Self {
            commit: evidence.commit.try_into()?,
            base: evidence.base.try_into()?,
            platform: line(&evidence.platform),
            sandbox: evidence.sandbox.as_deref().map(line),
            lane: required(evidence.lane.known(), "lane")?,
            round: evidence.round,
            gates: into_all(evidence.gates),
            verdict: verdict.transpose()?,
            metrics: convert_all(evidence.metrics)?,
            proof: evidence.proof.map(|proof| RedThenGreen {
                files: lines(&proof.files),
                failed_on_base: lines(&proof.failed_on_base),
            }),
            test_changes: evidence.test_changes.iter().map(change).collect(),
            reviews: evidence.reviews,
            findings: convert_all(evidence.findings)?,
            left_out: lines(&evidence.left_out),
            kind: evidence.kind.and_then(|word| word.known()),
            changes_no_code: evidence.changes_no_code,
            unexercised: lines(&evidence.unexercised),
            consent: evidence.consent.map(Consent::try_from).transpose()?,
            artifacts: evidence.artifacts.map(Artifacts::try_from).transpose()?.map(Box::new),
        })
    }
}

impl From<Artifacts> for v1::Artifacts {
    fn from(Artifacts { commit, files, left_out }: Artifacts) -> Self {
        Self { commit: commit.map(Into::into), files, left_out }
    }
}

impl TryFrom<v1::Artifacts> for Artifacts {
    type Error = Malformed;

    fn try_from(
        v1::Artifacts { commit, files, left_out }: v1::Artifacts,
    ) -> Result<Self, Malformed> {
        let is_plain = |path: &String| path.split('/').all(|part| plain_file_name(part) == part);
        Ok(Self {
            commit: commit.map(Commit::try_from).transpose()?,
            files: files.into_iter().filter(is_plain).take(Self::MAX_FILES).collect(),
            left_out: lines(&left_out),
        })
    }
}

impl From<Consent> for v1::Consent {
    fn from(Consent { items, reason, diff, given_by }: Consent) -> Self {
        let item =
            |ConsentItem { topic, what, key }| v1::ConsentItem { topic: topic.into(), what, key };
        Self { items: items.into_iter().map(item).collect(), reason, diff, given_by }
    }
}

impl TryFrom<v1::Consent> for Consent {
    type Error = Malformed;

    fn try_from(consent: v1::Consent) -> Result<Self, Malformed> {
        let item = |item: &v1::ConsentItem| {
            let topic = required(item.topic.known(), "topic")?;
            Ok(ConsentItem { topic, what: line(&item.what), key: line(&item.key) })
        };
        Ok(Self {
            items: consent.items.iter().map(item).collect::<Result<_, Malformed>>()?,
            reason: excerpt(&consent.reason, Self::MAX_REASON_BYTES),
            diff: excerpt(&consent.diff, Self::MAX_DIFF_BYTES),
            given_by: consent.given_by.as_deref().map(line),
        })
    }
}

impl From<GateResult> for v1::GateResult {
    fn from(gate: GateResult) -> Self {
        Self {
            name: gate.name,
            command: gate.command,
            has_passed: gate.has_passed,
            time_ms: millis(gate.time),
            tests: gate.tests.map(Into::into),
            was_flaky: gate.was_flaky,
            inherited_failures: gate.inherited_failures,
            withheld_variable: gate.withheld_variable,
        }
    }
}

impl From<v1::GateResult> for GateResult {
    fn from(gate: v1::GateResult) -> Self {
        Self {
            name: line(&gate.name),
            command: line(&gate.command),
            has_passed: gate.has_passed,
            time: Duration::from_millis(gate.time_ms),
            tests: gate.tests.map(Into::into),
            was_flaky: gate.was_flaky,
            inherited_failures: lines(&gate.inherited_failures),
            withheld_variable: gate.withheld_variable.as_deref().map(line),
        }
    }
}

impl From<Metric> for v1::Metric {
    fn from(Metric { name, better, base, candidate, verdict }: Metric) -> Self {
        Self { name, better: better.into(), base, candidate, verdict: verdict.into() }
    }
}

impl TryFrom<v1::Metric> for Metric {
    type Error = Malformed;

    fn try_from(metric: v1::Metric) -> Result<Self, Malformed> {
        Ok(Self {
            name: line(&metric.name),
            better: required(metric.better.known(), "direction")?,
            base: metric.base,
            candidate: metric.candidate,
            verdict: required(metric.verdict.known(), "verdict")?,
        })
    }
}

impl From<Finding> for v1::Finding {
    fn from(Finding { severity, file, claim }: Finding) -> Self {
        Self { severity: severity.into(), file, claim }
    }
}

impl TryFrom<v1::Finding> for Finding {
    type Error = Malformed;

    fn try_from(finding: v1::Finding) -> Result<Self, Malformed> {
        let severity = required(finding.severity.known(), "severity")?;
        Ok(Self { severity, file: line(&finding.file), claim: line(&finding.claim) })
    }
}

impl From<Design> for v1::Design {
    fn from(Design { text, tasks, files, kind }: Design) -> Self {
        Self { text, tasks, files, kind: kind.map(Into::into) }
    }
}

impl From<v1::Design> for Design {
    fn from(design: v1::Design) -> Self {
        let tasks = design.tasks.iter().map(|task| printable(task)).collect();
        let kind = design.kind.and_then(|word| word.known());
        Self { text: printable(&design.text), tasks, files: lines(&design.files), kind }
    }
}
