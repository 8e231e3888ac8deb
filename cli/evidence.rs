//! Formats a commit's evidence for a terminal.

use agb_model::text::{counted, listing};
use agb_proto::v1::{Evidence, EvidenceView, GateResult, Metric, TestCounts};

use crate::output;

pub(crate) fn to_text(view: &EvidenceView) -> String {
    let Evidence {
        commit,
        platform,
        sandbox,
        lane,
        round,
        gates,
        verdict,
        metrics,
        proof,
        test_changes,
        reviews,
        findings,
        left_out,
        kind,
        changes_no_code,
        unexercised,
        consent,
        artifacts,
        ..
    } = view.record.clone();
    let mut rows = Vec::new();
    let mut row = |subject: &str, text: String| rows.push([format!("  {subject}"), text]);
    if view.is_outdated {
        row(
            "outdated",
            "the pull request has changed since, and this says nothing of that".to_owned(),
        );
    }
    if let Some(by) = consent.and_then(|consent| consent.given_by) {
        row("consent", format!("given by {by}"));
    }
    kind.into_iter().for_each(|kind| row("kind", kind.to_string()));
    test_changes.into_iter().for_each(|change| row("test change", change.what));
    if !left_out.is_empty() {
        row("left out", left_out.join(", "));
    }
    for gate in &gates {
        row(&format!("{} gate", gate.name), describe_gate(gate));
    }
    let verdict = verdict.map(|verdict| verdict.to_string());
    row("verdict", verdict.unwrap_or("nothing could be measured, so the gates decide".to_owned()));
    for metric in &metrics {
        row("", describe_metric(metric));
    }
    match proof.map(|proof| proof.failed_on_base) {
        Some(red) if red.is_empty() => {
            row("proof", "its tests pass on the base's code too".to_owned())
        }
        Some(red) => row("proof", format!("red on the base's code: {}", listing(&red))),
        None if changes_no_code => row("proof", "none is needed, as it changes no code".to_owned()),
        None => {}
    }
    if !unexercised.is_empty() {
        row(
            "unexercised",
            format!("no gate exercises what it changes in {}", listing(&unexercised)),
        );
    }
    if let Some(artifacts) = artifacts {
        artifacts.files.into_iter().for_each(|file| row("picture", file));
        artifacts.left_out.into_iter().for_each(|note| row("no picture", note));
    }
    row("review", counted(reviews as usize, "clean review"));
    findings.iter().for_each(|finding| {
        row("", format!("{}, {}: {}", finding.severity, finding.file, finding.claim))
    });
    let commit = commit.get(..10).unwrap_or(&commit);
    let sandbox = sandbox.as_deref().unwrap_or("no sandbox");
    format!(
        "Evidence on {commit}: round {round}, {lane} lane, on {} ({platform}, {sandbox})\n{}",
        view.agent,
        output::columns(rows),
    )
}

fn describe_gate(gate: &GateResult) -> String {
    let mut text = if gate.has_passed { "passed" } else { "failed" }.to_owned();
    text += &format!(" in {:.1} s", gate.time_ms as f64 / 1e3);
    if let Some(TestCounts { passed, failed, skipped }) = gate.tests {
        text += &format!(": {passed} passed, {failed} failed, {skipped} skipped");
    }
    if gate.was_flaky {
        text += "; flaky, since it failed its first run";
    }
    if !gate.inherited_failures.is_empty() {
        text += &format!("; failing on the base too: {}", listing(&gate.inherited_failures));
    }
    if let Some(name) = &gate.withheld_variable {
        text += &format!("; it gets no {name}, which agent.pass_env can pass on");
    }
    text
}

fn describe_metric(Metric { name, better, base, candidate, verdict }: &Metric) -> String {
    let [base, candidate] =
        [base, candidate].map(|value| value.map_or("-".to_owned(), |number| number.to_string()));
    format!("{name}: {base} to {candidate}, {verdict} ({better} is better)")
}
