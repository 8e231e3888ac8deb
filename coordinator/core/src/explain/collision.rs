//! Why one ticket may not have a file: another ticket holds it.

use std::fmt;

use agb_model::TicketId;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Collision {
    pub(crate) holder: TicketId,
    pub(crate) kind: HoldKind,
    pub(crate) file: String,
    /// Whether the two have only the file's folder in common.
    pub(crate) is_nearby: bool,
}

/// In what way a ticket holds its files. The kinds that last longest come first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum HoldKind {
    Parked,
    AwaitingConsent,
    OpenPull,
    Running,
    /// It has been overtaken so often that it keeps its files from the tickets behind it.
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
            HoldKind::AwaitingConsent => {
                write!(f, "{file} is held by {holder}, which awaits consent")
            }
            HoldKind::OpenPull => write!(f, "{file} is held by the open pull request of {holder}"),
            HoldKind::Running => write!(f, "{file} is held by {holder}"),
            HoldKind::Reserved => {
                write!(f, "{file} is reserved for {holder}, which has waited longer")
            }
        }
    }
}

impl fmt::Display for ClosureMiss<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ticket, file, holder } = self;
        write!(f, "{ticket} changes {file}, which its closure lacks and {holder} holds")
    }
}
