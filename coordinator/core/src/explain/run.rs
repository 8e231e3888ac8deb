//! Why a run stops, and what its submitter might not expect of it.

use std::fmt;
use std::time::Duration;

use agb_model::TicketId;
use agb_model::text::listing;
use humantime::format_duration;

use super::{Collision, HoldKind, LandingFault, Wait};

#[derive(Debug, Clone)]
pub(crate) enum RunStop {
    /// Somebody asked for it, or a failure did, in these words.
    Given(String),
    Drained,
    ParkedTwice,
    OtherCoordinatorLed,
    Restored,
    CannotLand(LandingFault),
    TrackerUnreadable(String),
    RedBase(String),
    AwaitsConsent(Vec<String>),
    Held {
        ticket: TicketId,
        collision: Collision,
    },
    PredecessorIdle,
    /// Nothing will come of waiting for this.
    Hopeless(Wait),
    QuotaBeyondTimeout {
        wait: Wait,
        timeout: Duration,
    },
    QuotaTimedOut {
        wait: Wait,
        timeout: Duration,
    },
    NothingReady,
}

pub(crate) enum RunRemark {
    UnderWayAlready,
    EditedButDelivered(Vec<String>),
    WorkIsGone(Vec<String>),
    /// An issue is left out of a resumed burn, which keeps to the tickets that it began with.
    TooLateForBurn,
}

impl fmt::Display for RunStop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Given(reason) => f.write_str(reason),
            Self::Drained => f.write_str("the pool was drained"),
            Self::ParkedTwice => {
                f.write_str("two tickets were parked with no landing between them")
            }
            Self::OtherCoordinatorLed => f.write_str("another coordinator has led since it began"),
            Self::Restored => f.write_str("the store was restored from a backup"),
            Self::CannotLand(fault) => fault.fmt(f),
            Self::TrackerUnreadable(error) => write!(f, "its tracker cannot be read: {error}"),
            Self::RedBase(reason) => write!(f, "{reason}; mend the base"),
            Self::AwaitsConsent(tickets) => {
                write!(f, "it needs your consent; `agbctl allow {}` gives it", tickets.join(" "))
            }
            Self::Held { ticket, collision } => {
                write!(f, "{} cannot start: {collision}", ticket.cited())?;
                if collision.kind == HoldKind::Parked {
                    write!(f, "; `agbctl cancel {}` frees it", collision.holder.short())?;
                }
                Ok(())
            }
            Self::PredecessorIdle => f.write_str("it waits for a ticket that is not under way"),
            Self::Hopeless(wait) => wait.fmt(f),
            Self::QuotaBeyondTimeout { wait, timeout } => write!(
                f,
                "{wait}; that is beyond its --quota-timeout of {}",
                format_duration(*timeout)
            ),
            Self::QuotaTimedOut { wait, timeout } => {
                write!(f, "{wait}; its --quota-timeout of {} has passed", format_duration(*timeout))
            }
            Self::NothingReady => {
                f.write_str("nothing more is ready, and no coordinator stands by")
            }
        }
    }
}

impl fmt::Display for RunRemark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnderWayAlready => {
                f.write_str("this run is under way already, as it was submitted; following it")
            }
            Self::EditedButDelivered(tickets) => write!(
                f,
                "edited since being built, and skipped all the same: {}",
                listing(tickets)
            ),
            Self::WorkIsGone(tickets) => write!(
                f,
                "built before, but that work is no longer there, so building again: {}",
                listing(tickets)
            ),
            Self::TooLateForBurn => f.write_str(
                "it came after this burn began, and waits for the next, or for `agbctl admit`",
            ),
        }
    }
}
