//! Runs the git program the same way everywhere: with no hooks and no prompts, with synced writes,
//! and in a repository that the caller's environment cannot change.

use std::ffi::{OsStr, OsString};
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

/// The variables that would change what a pathspec means, or what a patch looks like.
const BEHAVIOUR_VARS: [&str; 6] = [
    "GIT_ATTR_SOURCE",
    "GIT_DIFF_OPTS",
    "GIT_GLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
];

const SETTINGS: [&str; 6] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.fsync=committed,reference",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
];

/// This is long enough for a first clone of a large repository.
const TIME_LIMIT: Duration = Duration::from_mins(30);

pub(crate) struct Git {
    command: Command,
    subcommand: &'static str,
    input: Option<Vec<u8>>,
    time_limit: Duration,
    /// How many settings it has in its environment.
    setting_count: usize,
}

impl Git {
    /// Prepares `git SUBCOMMAND` with the user's own settings, in the repository that contains
    /// `dir`.
    pub(crate) fn new(dir: &Path, subcommand: &'static str) -> Self {
        let inherited = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok());
        let withheld = REPOSITORY_VARS.into_iter().chain(BEHAVIOUR_VARS).map(OsString::from);
        Self { setting_count: inherited.unwrap_or(0), ..Self::without(withheld, dir, subcommand) }
    }

    /// Prepares `git SUBCOMMAND` with none of the user's or the system's settings, attributes,
    /// ignore rules or variables. It is for agb's own repositories, which must behave alike on
    /// every machine.
    pub(crate) fn isolated(dir: &Path, subcommand: &'static str) -> Self {
        let names = std::env::vars_os().map(|(name, _)| name);
        let withheld = names
            .filter(|name| name.as_encoded_bytes().starts_with(b"GIT_") && name != "GIT_EXEC_PATH");
        Self::without(withheld, dir, subcommand)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_ATTR_NOSYSTEM", "1")
            .config("core.attributesFile", "/dev/null")
            .config("core.excludesFile", "/dev/null")
    }

    fn without(
        variables: impl Iterator<Item = OsString>,
        dir: &Path,
        subcommand: &'static str,
    ) -> Self {
        let mut command = Command::new("git");
        command.arg("-C").arg(dir);
        for setting in SETTINGS {
            command.args(["-c", setting]);
        }
        for name in variables {
            command.env_remove(name);
        }
        command
            .arg(subcommand)
            .envs([("LC_ALL", "C"), ("GIT_TERMINAL_PROMPT", "0"), ("GIT_OPTIONAL_LOCKS", "0")])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // In its own process group, git does not get a Ctrl-C. agb gets it, and stops where
            // that is safe.
            .process_group(0);
        Self { command, subcommand, input: None, time_limit: TIME_LIMIT, setting_count: 0 }
    }

    /// Adds a setting, which outranks those in files.
    pub(crate) fn config(mut self, key: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        let index = self.setting_count;
        self.setting_count += 1;
        self.env(format!("GIT_CONFIG_KEY_{index}"), key)
            .env(format!("GIT_CONFIG_VALUE_{index}"), value)
            .env("GIT_CONFIG_COUNT", (index + 1).to_string())
    }

    pub(crate) fn configs(
        self,
        settings: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Self {
        settings.into_iter().fold(self, |git, (key, value)| git.config(key, value))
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

    /// Runs git, and returns its output and exit status even if it failed.
    pub(crate) async fn output(mut self) -> Result<Output> {
        let mut child = self.command.spawn().context("could not start git; is it installed?")?;
        let stdin = child.stdin.take();
        let stdout = child.stdout.take();
        let stderr = child.stderr.take();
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
            // Killing the whole group also ends the helper that holds git's connection.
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

    /// Runs git, and returns its standard output if it succeeded.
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

    /// Runs a git command that says "no" by exiting with 1, and returns `None` in that case.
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
pub(crate) fn error_message(output: &Output) -> String {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let lines: Vec<_> = stderr.lines().filter(|line| !line.starts_with("hint:")).collect();
    if lines.is_empty() { output.status.to_string() } else { one_line(&lines.join(" "), 400) }
}

pub(crate) fn failure(subcommand: &str, output: &Output) -> anyhow::Error {
    anyhow!("git {subcommand} failed: {}", error_message(output))
}

/// Splits output that was asked for with `-z` into its records.
pub(crate) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

/// Splits the output of `git config -z` into keys and values.
pub(crate) fn settings_in(listing: &str) -> impl Iterator<Item = (&str, &str)> {
    let entries = listing.split('\0').filter(|entry| !entry.is_empty());
    // A key with no value is a flag that is set.
    entries.map(|entry| entry.split_once('\n').unwrap_or((entry, "true")))
}

/// Whether git, libgit2 or agb itself failed because the disk is full.
pub fn is_disk_full(error: &anyhow::Error) -> bool {
    let text = format!("{error:#}");
    ["No space left on device", "Out of diskspace", "quota exceeded"]
        .iter()
        .any(|message| text.contains(message))
}
