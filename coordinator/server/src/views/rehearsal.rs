//! What a rehearsal says of one change, and what would cure a refusal.

use std::collections::BTreeSet;

use agb_model::text::{one_line, printable};
use agb_model::{Cause, Consent, Evidence, Failure, Rehearsal};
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
            (RehearsalOutcome::NeedsConsent, consent.summary(), Some(labels_for(consent)))
        }
        (None, None) => (RehearsalOutcome::Passes, proof(evidence.as_ref()).to_owned(), None),
    };
    RehearsedChange {
        outcome: outcome.into(),
        reason,
        cure,
        detail: failure.as_ref().and_then(detail),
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

fn labels_for(consent: &Consent) -> String {
    let labels: BTreeSet<_> = consent.items.iter().map(|item| item.topic.label()).collect();
    format!("label such an issue {}", Vec::from_iter(labels).join(" and "))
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
            "install what is missing, or set `setup` to commands that work in a fresh clone"
        }
        Cause::BaseRed => {
            "set `gate` to a command that passes in a fresh clone, and `setup` to what it needs; if \
             it passes by hand, it may need `agent.pass_env`, `agent.readable` or `agent.writable`"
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
