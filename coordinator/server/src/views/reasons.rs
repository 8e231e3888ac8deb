//! The facts that the core keeps only inside its sentences, taken out of them in this one place.

use agb_core::{Delivery, Note, Run, Standing, Ticket};

/// The reason with which a new coordinator stops the runs that a dead one left.
pub const ORPHANED: &str = "its coordinator ended";

pub(super) fn is_orphaned(run: &Run) -> bool {
    run.state.stop_reason() == Some(ORPHANED)
}

/// Returns the reason without the address of the ticket's pull request, if it starts with that.
pub(super) fn summary<'a>(ticket: &Ticket, standing: &'a Standing) -> Option<&'a str> {
    let Some(Delivery::PullRequest(pull)) = ticket.delivery() else { return None };
    standing.reason.strip_prefix(&pull.url)?.strip_prefix(": ")
}

/// Whether the reason begins with the word of the phase, as "merged as 1a2b3c" does.
pub(super) fn names_phase(standing: &Standing) -> bool {
    standing.reason.starts_with(&standing.phase.to_string())
}

pub(super) fn starts_attempt(note: &Note) -> bool {
    note.text.starts_with("attempt ")
}

/// Returns a question without the words that say who asks it.
pub(super) fn question_text(question: &str) -> &str {
    question.strip_prefix("agent asks: ").unwrap_or(question)
}
