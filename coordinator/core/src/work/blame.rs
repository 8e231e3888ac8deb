//! Whose fault a failure is, and what follows from it. Only the ticket's own fault is a strike.

use agb_model::Cause;

/// After this many strikes and setbacks together, a ticket fails.
pub(super) const MAX_SETBACKS: u32 = 5;
/// After this many outages in a row for one ticket, its run stops.
pub(super) const MAX_OUTAGES: u32 = 5;
/// How often a candidate is regenerated before that job goes to a builder.
pub(super) const MAX_REGENERATIONS: u32 = 10;
/// After this many usage limits for one ticket with no candidate in between, its run stops.
pub(super) const MAX_PAUSES: u32 = 24;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Consequence {
    /// The ticket is at fault. The next attempt starts from the base.
    Strike,
    /// The base is at fault. The candidate goes back to a builder, `rounds` times before that
    /// becomes a strike.
    Return,
    /// The base is at fault, and the project's generator may mend it.
    Regenerate,
    /// The base is at fault, and no builder can mend it. The work waits for the base to move.
    AwaitBase,
    /// Nobody is certainly at fault, but it cannot go on for ever.
    Setback,
    /// The provider or the machine is at fault, and that is likely to pass.
    Outage,
    /// The quota has run out. The ticket goes on wherever and whenever there is some.
    Pause,
    /// The provider is at fault, and it needs a person. The run stops, unless another provider
    /// could serve it.
    Halt,
    /// A person is needed.
    Park,
    /// The work is done already, which is a good ending.
    Finish,
    /// Another attempt would end the same way.
    Fail,
    /// Somebody asked for the stop.
    Nothing,
}

pub(super) fn consequence(cause: Cause) -> Consequence {
    match cause {
        Cause::OutOfScope
        | Cause::Rails
        | Cause::EmptyDiff
        | Cause::ConflictMarkers
        | Cause::Protected
        | Cause::Secret
        | Cause::GateFailed
        | Cause::TestsWeakened
        | Cause::Untested
        | Cause::NotImproved
        | Cause::ReviewFindings
        | Cause::BuilderBlocked
        | Cause::BuilderFailed => Consequence::Strike,
        Cause::Conflict | Cause::IntegrationFailed | Cause::FixWanted => Consequence::Return,
        Cause::Stale => Consequence::Regenerate,
        Cause::BaseRed => Consequence::AwaitBase,
        Cause::CallTimedOut | Cause::GateTimedOut | Cause::LeaseLost => Consequence::Setback,
        // A change that needs consent comes here only if its agent could not hand it in.
        Cause::ProviderUnavailable | Cause::Machine | Cause::NeedsConsent => Consequence::Outage,
        Cause::UsageLimit => Consequence::Pause,
        Cause::ProviderRefused => Consequence::Halt,
        Cause::BuilderQuestion
        | Cause::TooVague
        | Cause::NoAnswer
        | Cause::Unfiltered
        | Cause::SubmoduleEdited => Consequence::Park,
        Cause::NothingToDo => Consequence::Finish,
        Cause::PublishRefused | Cause::TooLargeToReview => Consequence::Fail,
        Cause::Revoked => Consequence::Nothing,
    }
}

/// Whether an attempt was cut off with nothing wrong in its work so far.
pub(super) fn keeps_work(cause: Cause) -> bool {
    matches!(
        cause,
        Cause::ProviderUnavailable
            | Cause::ProviderRefused
            | Cause::UsageLimit
            | Cause::BaseRed
            | Cause::CallTimedOut
            | Cause::GateTimedOut
            | Cause::NoAnswer
            | Cause::TooLargeToReview
            | Cause::BuilderQuestion
    )
}
