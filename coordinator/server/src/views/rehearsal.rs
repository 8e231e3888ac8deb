//! What a rehearsal says of one change, and what would cure a refusal.

use std::collections::BTreeSet;

use agb_model::text::{one_line, printable};
use agb_model::{Cause, Consent, ConsentTopic, Evidence, Failure, Rehearsal};
use agb_proto::v1::RehearsedChange;
use agb_proto::word::RehearsalOutcome;

/// How much of a failed command's output is passed on.
const DETAIL_LINES: usize = 20;

/// Describes how a change did. The caller fills in which change it is.
pub(crate) fn rehearsed(Rehearsal { evidence, failure, time }: &Rehearsal) -> RehearsedChange {
    let consent = evidence.as_ref().and_then(|evidence| evidence.consent.as_ref());
    let (outcome, reason, cure) = match (failure, consent) {
        (Some(failure), _) => (RehearsalOutcome::Refused, failure.summary.clone(), cure(failure)),
        (None, Some(consent)) => {
            (RehearsalOutcome::NeedsConsent, every_item(consent), Some(labels_for(consent)))
        }
        (None, None) => (RehearsalOutcome::Passes, proof(evidence.as_ref()).to_owned(), None),
    };
    RehearsedChange {
        outcome: outcome.into(),
        reason,
        cure,
        detail: failure.as_ref().and_then(detail),
        tests_passed: evidence.as_ref().and_then(tests_passed),
        time_ms: agb_proto::millis(*time),
        ..RehearsedChange::default()
    }
}

/// Describes a change for which not even the gates could be worked out.
pub(crate) fn unrehearsed(error: &anyhow::Error) -> RehearsedChange {
    RehearsedChange {
        outcome: RehearsalOutcome::Refused.into(),
        reason: one_line(&format!("{error:#}"), 500),
        ..RehearsedChange::default()
    }
}

fn tests_passed(evidence: &Evidence) -> Option<u32> {
    evidence.gates.iter().filter_map(|gate| Some(gate.tests?.passed)).reduce(u32::saturating_add)
}

fn proof(evidence: Option<&Evidence>) -> &'static str {
    let Some(evidence) = evidence else { return "it changes no file" };
    if evidence.proof.as_ref().is_some_and(|proof| !proof.failed_on_base.is_empty()) {
        "its tests are red, then green"
    } else if evidence.changes_no_code {
        "it changes no code that needs a test"
    } else {
        "it passes the gates and the checks"
    }
}

fn every_item(consent: &Consent) -> String {
    Vec::from_iter(consent.items.iter().map(|item| &*item.what)).join("; ")
}

fn labels_for(consent: &Consent) -> String {
    let labels: BTreeSet<_> = consent.items.iter().map(|item| item.topic.label()).collect();
    let labels = Vec::from_iter(labels).join(" and ");
    let has_untested_code = consent.items.iter().any(|item| item.topic == ConsentTopic::Behaviour);
    let or_test = if has_untested_code { "; a fix or a feature needs a test instead" } else { "" };
    format!("`agbctl allow` when it waits, or label such an issue {labels}{or_test}")
}

fn cure(failure: &Failure) -> Option<String> {
    let is_slow = failure.summary.contains(Failure::OUT_OF_TIME);
    let cure = match failure.cause {
        _ if is_slow => "raise `gate_timeout`",
        Cause::Secret => "name the file in `allow_secrets`, if that is no real secret",
        Cause::TooLargeToReview if failure.summary.contains("max_added_mb") => {
            "raise `max_added_mb`"
        }
        Cause::TooLargeToReview => "split such a change, or set `review = false`",
        Cause::Machine => {
            "install what is missing, or set `setup` and `gate` to commands that work in a fresh clone"
        }
        Cause::BaseRed => {
            "nothing, if later changes pass: old code may fail with today's dependencies. Otherwise set \
             `gate` and `setup` to what passes in a fresh clone; what passes by hand may need `agent.pass_env`, `agent.readable` or `agent.writable`"
        }
        Cause::GateFailed => {
            "if the change was sound, add what it needs to `setup`, or leave the failing part out \
             of `gate`"
        }
        Cause::NotImproved => "have the `gate` stop reporting a metric that may get worse",
        _ => return None,
    };
    Some(cure.to_owned())
}

fn detail(failure: &Failure) -> Option<String> {
    let lines: Vec<_> = failure.evidence.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = &lines[lines.len().saturating_sub(DETAIL_LINES)..];
    (!last.is_empty()).then(|| printable(&last.join("\n")))
}
