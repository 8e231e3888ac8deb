//! The ways in which supervising fails. A job that runs and fails is an `Ending`, not an error.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start {}", program.display())]
    CannotStart { program: OsString, source: io::Error },
    #[error(
        "cannot start {}: the program on its `#!` line is missing, or that line ends with a carriage return",
        program.display()
    )]
    NoInterpreter { program: OsString },
    #[error("the sandbox could not be set up")]
    NoSandbox,
    #[error("cannot enter {}", dir.display())]
    CannotEnter { dir: PathBuf, source: io::Error },
    #[error("cannot keep the record of running jobs at {}", path.display())]
    Ledger { path: PathBuf, source: io::Error },
    /// The job's processes have been ended, but its own status is unknown.
    #[error("the process that watched over the job was killed")]
    KeeperLost,
    /// These processes could not be killed, since they belong to another user or are stuck in the
    /// kernel. The job stays in the ledger.
    #[error("the job's processes {pids:?} could not be killed")]
    Survivors { pids: Vec<i32> },
    #[error("cannot supervise the job")]
    System(#[from] io::Error),
}

impl Error {
    /// Returns the error for a `program` that the system refused to start.
    pub(crate) fn of_start(program: OsString, source: io::Error) -> Self {
        let is_there = Path::new(&program).is_absolute() && Path::new(&program).exists();
        match source.kind() {
            io::ErrorKind::NotFound if is_there => Self::NoInterpreter { program },
            _ => Self::CannotStart { program, source },
        }
    }
}
