//! The process table, and the little else in which Linux and macOS differ.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod native;

pub(crate) use native::{
    KEEPER_ADOPTS_ORPHANS, become_keeper, own_executable, process, processes, with_variable,
};

/// Identifies one process for all time. A pid alone does not, because pids are reused.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub pid: i32,
    /// The start time in the system's own terms, good only for comparing.
    pub started: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Process {
    pub id: Identity,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    /// This is false for a zombie.
    pub alive: bool,
}
