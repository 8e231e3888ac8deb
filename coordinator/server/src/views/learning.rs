//! The shapes of lessons, of the stops of `auto`, and of a ticket's choice of tier.

use agb_core::{AutoStop, Lesson, LessonSource, TierChoice, TierEstimate};
use agb_model::TicketId;
use agb_proto::v1;

pub(crate) fn lesson(lesson: &Lesson) -> v1::LessonView {
    v1::LessonView {
        id: lesson.id.clone(),
        repo: lesson.repo_name.clone(),
        text: lesson.advice.text.clone(),
        files: lesson.advice.files.clone(),
        source: lesson.source.to_string(),
        url: match &lesson.source {
            LessonSource::Correction { url, .. } => Some(url.clone()),
            LessonSource::FailedRound { .. } | LessonSource::Owner => None,
        },
        learnt_at: lesson.learnt_at.to_string(),
        uses: lesson.uses,
        lapses_at: lesson.lapses_at().to_string(),
        is_lasting: lesson.is_lasting(),
    }
}

pub(crate) fn auto_stop(
    AutoStop { repo, kind, ticket, revert, since, earlier }: &AutoStop,
) -> v1::AutoStopView {
    v1::AutoStopView {
        repo: match ticket {
            TicketId::Issue { project, .. } => project.to_string(),
            TicketId::Entry { .. } => repo.to_string(),
        },
        kind: kind.to_string(),
        ticket: ticket.short(),
        revert: revert.to_string(),
        since: since.to_string(),
        earlier: earlier.iter().map(TicketId::short).collect(),
    }
}

pub(super) fn tier_choice(choice: &TierChoice) -> v1::TierChoiceView {
    let estimate = |&TierEstimate { tier, attempts, successes, attempt_cost, merge_cost }| {
        v1::TierEstimateView {
            tier: tier.as_str().to_owned(),
            attempts,
            successes,
            attempt_cost,
            merge_cost,
        }
    };
    v1::TierChoiceView {
        kind: choice.kind.to_string(),
        tier: choice.tier.as_str().to_owned(),
        is_retrial: choice.is_retrial,
        unit: if choice.is_in_dollars { "usd" } else { "calls" }.to_owned(),
        estimates: choice.estimates.iter().map(estimate).collect(),
        reason: choice.to_string(),
    }
}
