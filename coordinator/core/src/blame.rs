//! Whose fault a failure is, and what follows from it. Only the ticket's own fault is a strike.

use std::time::Duration;

use agb_model::Cause;

/// Strikes and setbacks together after which a ticket fails.
pub(crate) const MAX_SETBACKS: u32 = 5;
/// Outages in a row, for one ticket, after which its run stops.
pub(crate) const MAX_OUTAGES: u32 = 5;
/// How often a candidate is regenerated before that goes to a builder.
pub(crate) const MAX_REGENERATIONS: u32 = 10;
/// Usage limits with no candidate in between, for one ticket, after which its run stops.
pub(crate) const MAX_PAUSES: u32 = 24;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Consequence {
    /// The ticket's fault. The next attempt starts from the base.
    Strike,
    /// The base's fault. The candidate goes back to a builder, `rounds` times before it is a strike.
    Return,
    /// The base's fault, and the project's generator may mend it.
    Regenerate,
    /// The base's fault, and no builder's to mend. The work waits for the base to move.
    AwaitBase,
    /// Nobody's certain fault, but it cannot go on for ever.
    Setback,
    /// The provider's or the machine's fault, and likely to pass.
    Outage,
    /// The quota has run out. The ticket goes on wherever and whenever there is some.
    Pause,
    /// The provider's fault, and it needs a person. The run stops, unless another could serve it.
    Halt,
    /// A person is needed.
    Park,
    /// Another attempt would end the same way.
    Fail,
    /// It was asked for.
    Nothing,
}

pub(crate) fn consequence(cause: Cause) -> Consequence {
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
        | Cause::TooLargeToReview
        | Cause::BuilderBlocked
        | Cause::BuilderFailed => Consequence::Strike,
        Cause::Conflict | Cause::IntegrationFailed | Cause::FixWanted => Consequence::Return,
        Cause::Stale => Consequence::Regenerate,
        Cause::BaseRed => Consequence::AwaitBase,
        Cause::CallTimedOut | Cause::GateTimedOut | Cause::LeaseLost => Consequence::Setback,
        Cause::ProviderUnavailable | Cause::Machine => Consequence::Outage,
        Cause::UsageLimit => Consequence::Pause,
        Cause::ProviderRefused => Consequence::Halt,
        Cause::BuilderQuestion
        | Cause::TooVague
        | Cause::NoAnswer
        | Cause::Unfiltered
        | Cause::SubmoduleEdited => Consequence::Park,
        Cause::PublishRefused => Consequence::Fail,
        Cause::Revoked => Consequence::Nothing,
    }
}

/// Whether an attempt was cut off with nothing wrong in its work so far.
pub(crate) fn keeps_work(cause: Cause) -> bool {
    matches!(
        cause,
        Cause::ProviderUnavailable
            | Cause::ProviderRefused
            | Cause::UsageLimit
            | Cause::BaseRed
            | Cause::CallTimedOut
            | Cause::GateTimedOut
            | Cause::NoAnswer
            | Cause::BuilderQuestion
    )
}

/// The wait after the `failures`th failure in a row: `first`, doubling up to a minute.
pub(crate) fn backoff(failures: u32, first: Duration) -> Duration {
    doubling(failures, first).min(Duration::from_mins(1))
}

/// The same with no ceiling.
pub(crate) fn doubling(failures: u32, first: Duration) -> Duration {
    first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)))
}
