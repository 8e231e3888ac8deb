//! Runs one of a project's commands, and carries any job's output into the task's log.

pub(crate) mod artifacts;
pub(crate) mod lines;
pub(crate) mod shell;
pub(crate) mod transcript;
