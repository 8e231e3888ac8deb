//! Shutting a job in: bubblewrap on Linux, and Seatbelt on macOS.
//!
//! A job may read the whole machine and write none of it, except as its [`Walls`] say.

mod bubblewrap;
mod seatbelt;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::Job;

#[derive(Clone, Debug)]
pub struct Sandbox {
    program: PathBuf,
}

pub struct Walls {
    /// The rule for a path holds for all that is under it. Of two rules, that for the longer path
    /// wins, or else the later one.
    pub rules: Vec<(PathBuf, Reach)>,
    /// Without it the job still has loopback.
    pub has_network: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Hidden,
    Read,
    Write,
}

const IS_MAC: bool = cfg!(target_os = "macos");

impl Sandbox {
    pub const NAME: &str = if IS_MAC { "seatbelt" } else { "bubblewrap" };

    /// This machine's sandbox, tried on the spot, or why it has none that works.
    pub fn find() -> Result<Self, String> {
        let program = match IS_MAC {
            true => seatbelt::PROGRAM.into(),
            false => {
                which::which("bwrap").map_err(|_| "bwrap is not on PATH; install bubblewrap")?
            }
        };
        let sandbox = Self { program };
        let rules = vec![(std::env::temp_dir(), Reach::Write), ("/home".into(), Reach::Hidden)];
        let mut trial = Command::new(&sandbox.program);
        trial.args(options(&Walls { rules, has_network: false }, Path::new("/"), ""));
        trial.args(["/bin/sh", "-c", ":"]);
        let tried = trial.env_clear().stdin(Stdio::null()).output();
        let why = match tried {
            Ok(output) if output.status.success() => return Ok(sandbox),
            Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
            Err(error) => error.to_string(),
        };
        Err(format!("{} does not work here: {why}", sandbox.program.display()))
    }

    /// A job that a signal ends in bubblewrap exits with 128 and that signal's number.
    pub fn shut_in(&self, job: &mut Job, walls: &Walls) {
        let mentioned = [&job.program].into_iter().chain(&job.args).chain(job.env.values());
        let mentioned: Vec<_> = mentioned.map(|text| text.to_string_lossy()).collect();
        let mut args = options(walls, &job.dir, &mentioned.join("\n"));
        args.push(std::mem::replace(&mut job.program, self.program.clone().into()));
        job.args.splice(..0, args);
    }
}

fn options(walls: &Walls, dir: &Path, mentioned: &str) -> Vec<std::ffi::OsString> {
    // Both go by the real path. What does not exist needs no hiding, and cannot be made.
    let real =
        walls.rules.iter().filter_map(|(path, it)| Some((path, path.canonicalize().ok()?, *it)));
    let real: Vec<_> = real.collect();
    // An earlier job may have left a link where it could write, to have a rule follow it.
    let leads_astray = |path: &Path, target: &Path| {
        let mut writable = real.iter().filter(|(.., reach)| *reach == Reach::Write);
        writable.any(|(folder, real, _)| path.starts_with(folder) && !target.starts_with(real))
    };
    let sound = real.iter().filter(|(path, target, _)| !leads_astray(path, target));
    let mut rules: Vec<_> = sound.map(|(_, target, reach)| (target.clone(), *reach)).collect();
    rules.sort_by_key(|(path, _)| path.components().count());
    let walls = Walls { rules, has_network: walls.has_network };
    if IS_MAC { seatbelt::options(&walls) } else { bubblewrap::options(&walls, dir, mentioned) }
}
