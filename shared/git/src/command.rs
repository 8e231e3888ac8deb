//! Running the git program the same way everywhere: no hooks, no prompts, synced writes, and a
//! repository that the caller's environment cannot change.

use std::ffi::OsStr;
use std::fs::File;
use std::path::Path;
use std::process::{Output, Stdio};
use std::time::Duration;

use agb_model::text::one_line;
use anyhow::{Context, Result, anyhow};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// The variables that point git at some other repository. They are set inside hooks and aliases.
pub const REPOSITORY_VARS: [&str; 9] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

const SETTINGS: [&str; 6] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.fsync=committed,reference",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
];

/// Long enough for a first clone of a large repository.
const TIME_LIMIT: Duration = Duration::from_mins(30);

pub(crate) struct Git {
    command: Command,
    subcommand: &'static str,
    input: Option<Vec<u8>>,
    time_limit: Duration,
}

impl Git {
    /// `git SUBCOMMAND`, in the repository that contains `dir`.
    pub(crate) fn new(dir: &Path, subcommand: &'static str) -> Self {
        let mut command = Command::new("git");
        command.arg("-C").arg(dir);
        for setting in SETTINGS {
            command.args(["-c", setting]);
        }
        for name in REPOSITORY_VARS {
            command.env_remove(name);
        }
        command
            .arg(subcommand)
            .envs([("LC_ALL", "C"), ("GIT_TERMINAL_PROMPT", "0"), ("GIT_OPTIONAL_LOCKS", "0")])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // A Ctrl-C is for agb, which knows where it is safe to stop.
            .process_group(0);
        Self { command, subcommand, input: None, time_limit: TIME_LIMIT }
    }

    pub(crate) fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub(crate) fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub(crate) fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub(crate) fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.command.stdin(Stdio::piped());
        self.input = Some(input.into());
        self
    }

    pub(crate) fn within(self, time_limit: Option<Duration>) -> Self {
        Self { time_limit: time_limit.unwrap_or(self.time_limit), ..self }
    }

    pub(crate) fn stdin(mut self, file: File) -> Self {
        self.command.stdin(file);
        self
    }

    pub(crate) fn stdout(mut self, file: File) -> Self {
        self.command.stdout(file);
        self
    }

    /// What git printed and how it exited, whatever that was.
    pub(crate) async fn output(mut self) -> Result<Output> {
        let mut child = self.command.spawn().context("could not start git; is it installed?")?;
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let feed = async {
            if let (Some(mut stdin), Some(input)) = (stdin, &self.input) {
                // If git stops reading, its exit status says why.
                _ = stdin.write_all(input).await;
            }
            Ok(())
        };
        let finish =
            async { tokio::try_join!(feed, read_all(stdout), read_all(stderr), child.wait()) };
        let Ok(finished) = tokio::time::timeout(self.time_limit, finish).await else {
            // With the helper that holds its connection.
            if let Some(group) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
                kill_process_group(group, Signal::KILL)?;
            }
            child.wait().await?;
            let seconds = self.time_limit.as_secs();
            return Err(anyhow!("git {} did not finish in {seconds} seconds", self.subcommand));
        };
        let ((), stdout, stderr, status) = finished?;
        Ok(Output { status, stdout, stderr })
    }

    /// What git printed, if it succeeded.
    pub(crate) async fn bytes(self) -> Result<Vec<u8>> {
        let subcommand = self.subcommand;
        let output = self.output().await?;
        if output.status.success() { Ok(output.stdout) } else { Err(failure(subcommand, &output)) }
    }

    pub(crate) async fn run(self) -> Result<()> {
        self.bytes().await.map(drop)
    }

    pub(crate) async fn text(self) -> Result<String> {
        Ok(line(&self.bytes().await?))
    }

    /// The answer to a question that git says "no" to by exiting with 1.
    pub(crate) async fn optional(self) -> Result<Option<String>> {
        let subcommand = self.subcommand;
        let output = self.output().await?;
        match output.status.code() {
            Some(0) => Ok(Some(line(&output.stdout))),
            Some(1) => Ok(None),
            _ => Err(failure(subcommand, &output)),
        }
    }
}

async fn read_all(pipe: Option<impl tokio::io::AsyncRead + Unpin>) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        tokio::io::copy(&mut pipe, &mut bytes).await?;
    }
    Ok(bytes)
}

fn line(output: &[u8]) -> String {
    String::from_utf8_lossy(output).trim_end_matches('\n').to_owned()
}

/// What git said about a failure, on one line.
pub(crate) fn complaint(output: &Output) -> String {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let lines: Vec<_> = stderr.lines().filter(|line| !line.starts_with("hint:")).collect();
    if lines.is_empty() { output.status.to_string() } else { one_line(&lines.join(" "), 400) }
}

pub(crate) fn failure(subcommand: &str, output: &Output) -> anyhow::Error {
    anyhow!("git {subcommand} failed: {}", complaint(output))
}

/// The records of output that was asked for with `-z`.
pub(crate) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

/// Whether git, libgit2 or agb itself failed for want of room on the disk.
pub fn is_disk_full(error: &anyhow::Error) -> bool {
    let text = format!("{error:#}");
    ["No space left on device", "Out of diskspace", "quota exceeded"]
        .iter()
        .any(|it| text.contains(it))
}
