//! Why nothing may be built on an open pull request for now.

use std::fmt;

use agb_model::TicketId;
use agb_model::text::listing;

/// A pull request that a ticket would be built on, or one below that, is not fit for it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Unready {
    pub(crate) ticket: TicketId,
    pub(crate) why: Unfit,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Unfit {
    NoPull,
    /// No scan has seen it since it last changed.
    Unseen,
    /// Its ticket is being built again.
    Reworked,
    /// Its ticket has stopped while it was being built again.
    Stopped,
    /// It is a draft, has another target, cannot be read, or has an issue that is barred.
    OnHold,
    ChangesRequested,
    CheckFails,
    Conflicts,
    /// What it rests on has changed, and it has yet to be rebased.
    Stale,
    /// It conflicts with the other pull requests that the ticket needs.
    Clashes,
    /// It is at the top of a stack that has as many pull requests as are allowed.
    TooDeep(u32),
}

/// What is wrong with a pull request once the work of a closed one below it is taken out.
pub(crate) struct WithoutLower<'a> {
    pub(crate) lower: &'a TicketId,
    pub(crate) trouble: &'a str,
}

/// Lists tickets as people write them, such as "#1, #2".
pub(crate) fn cited<'a>(tickets: impl IntoIterator<Item = &'a TicketId>) -> String {
    listing(&tickets.into_iter().map(TicketId::cited).collect::<Vec<_>>())
}

impl fmt::Display for WithoutLower<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { lower, trouble } = self;
        write!(f, "without the work of {}, whose pull request was closed: {trouble}", lower.cited())
    }
}

impl fmt::Display for Unready {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the pull request of {} {}", self.ticket.cited(), self.why)
    }
}

impl fmt::Display for Unfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoPull => "is not open",
            Self::Unseen => "has yet to be scanned",
            Self::Reworked => "is to be changed",
            Self::Stopped => "is to be changed, by a ticket that has stopped and needs a retry",
            Self::OnHold => "is not up for merging",
            Self::ChangesRequested => "has changes requested, and no approval since",
            Self::CheckFails => "has a failing check",
            Self::Conflicts => "conflicts with its base",
            Self::Stale => "is to be rebased",
            Self::Clashes => "conflicts with another that this needs",
            Self::TooDeep(limit) => {
                return write!(f, "tops a stack of {limit}, which is the max_stack_depth");
            }
        })
    }
}
