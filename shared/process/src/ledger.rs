//! The record on disk of the jobs that may be running.
//!
//! Each job has a file, `MARK.job`, from before it can start until its last process is gone. A line
//! in it is a pid and a start time: first the keeper's, then the program's. Nothing is synced,
//! since whatever loses the page cache ends the processes too.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};

use crate::Error;
use crate::os::Identity;

const EXTENSION: &str = "job";

#[derive(Clone, Debug)]
pub(crate) struct Ledger {
    /// The path is absolute, because keepers change directory.
    dir: PathBuf,
}

impl Ledger {
    pub(crate) fn open(dir: &Path) -> Result<Ledger, Error> {
        fs::create_dir_all(dir).map_err(at(dir))?;
        Ok(Ledger { dir: path::absolute(dir).map_err(at(dir))? })
    }

    pub(crate) fn entries(&self) -> Result<Vec<Entry>, Error> {
        let mut entries = Vec::new();
        for file in fs::read_dir(&self.dir).map_err(at(&self.dir))? {
            let path = file.map_err(at(&self.dir))?.path();
            if path.extension().is_some_and(|extension| extension == EXTENSION) {
                entries.push(Entry { path });
            }
        }
        Ok(entries)
    }

    /// Picks a mark for a new job. Nothing is on disk until a process is recorded.
    pub(crate) fn new_entry(&self) -> Entry {
        let name = format!("{}-{:032x}.{EXTENSION}", std::process::id(), fastrand::u128(..));
        Entry { path: self.dir.join(name) }
    }
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub path: PathBuf,
}

impl Entry {
    /// Returns the random text that this job's processes, and no others, carry in their
    /// environment.
    pub(crate) fn mark(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(crate) fn record(&self, process: &Identity) -> Result<(), Error> {
        let line = format!("{} {}\n", process.pid, process.started);
        let file = File::options().create(true).append(true).open(&self.path);
        file.and_then(|mut file| file.write_all(line.as_bytes())).map_err(at(&self.path))
    }

    /// Returns the processes recorded so far, less any line that a crash has garbled.
    pub(crate) fn processes(&self) -> Result<Vec<Identity>, Error> {
        let bytes = unless_missing(fs::read(&self.path)).map_err(at(&self.path))?;
        let parse = |line: &str| {
            let (pid, started) = line.split_once(' ')?;
            Some(Identity { pid: pid.parse().ok()?, started: started.to_owned() })
        };
        Ok(String::from_utf8_lossy(&bytes).lines().filter_map(parse).collect())
    }

    pub(crate) fn remove(&self) -> Result<(), Error> {
        unless_missing(fs::remove_file(&self.path)).map_err(at(&self.path))
    }
}

/// A keeper removes its own entry when it is done, which can be at any moment.
fn unless_missing<T: Default>(result: io::Result<T>) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(T::default()),
        other => other,
    }
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Ledger { path: path.to_owned(), source }
}
