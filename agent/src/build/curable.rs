//! Which failures are worth another round. A builder is never sent what only a person, a machine or
//! the base can mend.

use std::sync::LazyLock;

use agb_model::{Brief, Cause, Failure};
use regex::Regex;

use crate::checks::own_name;
use crate::patterns::pattern;

/// Matches a sentence about failing tests or gates.
static ABOUT_RED_BASE: LazyLock<Regex> = LazyLock::new(|| {
    let subject = r"\b(tests?|specs?|suite|ci|build|gates?|lint\w*|main|master|trunk|base)\b";
    let trouble = r"\b(fail\w*|broken?|red|green|flaky|pass\w*|mend)\b";
    pattern(&format!(r"(?i){subject}[^.\n]*{trouble}|{trouble}[^.\n]*{subject}"))
});

/// Returns whether `failure` goes back to the builder of `clump`. `earlier` is the cause for which the
/// round before did.
pub(super) fn is_for_builder(failure: &Failure, earlier: Option<Cause>, clump: &[Brief]) -> bool {
    let is_first = earlier != Some(failure.cause);
    match failure.cause {
        Cause::OutOfScope
        | Cause::Rails
        | Cause::EmptyDiff
        | Cause::ConflictMarkers
        | Cause::Secret
        | Cause::GateFailed
        | Cause::NotImproved
        | Cause::ReviewFindings
        | Cause::NeedsConsent => true,
        // The bulk may be an accident. If it stays, only a setting lets it through.
        Cause::TooLargeToReview => is_first,
        Cause::BaseRed => is_first && clump.iter().any(|brief| is_about(brief, failure)),
        Cause::GateTimedOut
        | Cause::Machine
        | Cause::Unfiltered
        | Cause::SubmoduleEdited
        | Cause::NothingToDo => false,
        // No round is judged to have one of these.
        Cause::Protected
        | Cause::TestsWeakened
        | Cause::Untested
        | Cause::NoAnswer
        | Cause::TooVague
        | Cause::BuilderBlocked
        | Cause::BuilderQuestion
        | Cause::BuilderFailed
        | Cause::CallTimedOut
        | Cause::ProviderUnavailable
        | Cause::ProviderRefused
        | Cause::UsageLimit
        | Cause::LeaseLost
        | Cause::Revoked
        | Cause::Conflict
        | Cause::IntegrationFailed
        | Cause::Stale
        | Cause::FixWanted
        | Cause::PublishRefused => false,
    }
}

/// Returns whether mending the red base may be the ticket's job: it speaks of failing tests, or names
/// one of those that `failure` lists.
fn is_about(brief: &Brief, failure: &Failure) -> bool {
    let listed = failure.summary.split_once(" in ").map_or("", |(_, tests)| tests);
    let mut names = listed.split(", ").map(own_name).filter(|name| !name.is_empty());
    let text = format!("{}\n{}", brief.title, brief.body);
    ABOUT_RED_BASE.is_match(&text) || names.any(|name| text.contains(name))
}
