//! Why one ticket waits for another: that holds a file, or cannot be built on yet.

use std::fmt;

use agb_model::TicketId;

use super::Unready;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Collision {
    pub(crate) holder: TicketId,
    pub(crate) kind: HoldKind,
    pub(crate) file: String,
    /// Whether the two have only the file's folder in common.
    pub(crate) is_nearby: bool,
    /// Why the holder's pull request cannot be built on, in a run that would do so.
    pub(crate) unready: Option<Unready>,
}

impl Collision {
    /// A wait that is for the pull request of `holder` itself, and for no file.
    pub(crate) fn with_footing(holder: &TicketId, unready: Unready) -> Self {
        Self {
            holder: holder.clone(),
            kind: HoldKind::Footing,
            file: String::new(),
            is_nearby: false,
            unready: Some(unready),
        }
    }
}

/// In what way a ticket holds its files. The kinds that last longest come first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum HoldKind {
    Parked,
    OpenPull,
    /// It holds no file. The waiter has to be built on its pull request.
    Footing,
    Running,
    /// It has yet to start, and keeps its files from the tickets behind it.
    Reserved,
}

/// A ticket changes a file that its closure did not foresee, and that another ticket holds.
pub(crate) struct ClosureMiss<'a> {
    pub(crate) ticket: &'a str,
    pub(crate) file: &'a str,
    pub(crate) holder: &'a str,
}

impl fmt::Display for Collision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_nearby {
            f.write_str("the folder of ")?;
        }
        let file = &self.file;
        let holder = self.holder.cited();
        match self.kind {
            HoldKind::Parked => write!(f, "{file} is held by {holder}, which is parked"),
            HoldKind::Footing => write!(f, "waits for {holder}"),
            HoldKind::OpenPull => write!(f, "{file} is held by the open pull request of {holder}"),
            HoldKind::Running => write!(f, "{file} is held by {holder}"),
            HoldKind::Reserved => {
                write!(f, "{file} is reserved for {holder}, which has waited longer")
            }
        }?;
        match &self.unready {
            None => Ok(()),
            Some(unready) if unready.ticket != self.holder => write!(f, "; below it, {unready}"),
            Some(Unready { why, .. }) if self.kind == HoldKind::Footing => {
                write!(f, ", whose pull request {why}")
            }
            Some(Unready { why, .. }) => write!(f, ", which {why}"),
        }
    }
}

impl fmt::Display for ClosureMiss<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ticket, file, holder } = self;
        write!(f, "{ticket} changes {file}, which its closure lacks and {holder} holds")
    }
}
