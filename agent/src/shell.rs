//! Starting programs in a task's worktree. Every provider and gate goes through here, so all of
//! them get the same folder, the same environment and the same supervision.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;

use agb_git::{REPOSITORY_VARS, Worktree};
use agb_model::{Bytes, Cause, Failure};
use agb_process::{Ending, Job, Limits, Stream};
use tokio_util::sync::CancellationToken;

use crate::Site;
use crate::assignment::Assignment;
use crate::fault::{Fault, Result};
use crate::transcript::Transcript;

/// Short enough for a stopped task to hand in its work within a drain's default grace.
const TERM_GRACE: Duration = Duration::from_secs(3);

/// Only the coordinator publishes, and no job steers the fleet that runs it.
const WITHHELD_VARS: [&str; 8] = [
    "AGB_ALLOW_DIRTY",
    "AGB_HOME",
    "GH_ENTERPRISE_TOKEN",
    "GH_TOKEN",
    "GITEA_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GITHUB_TOKEN",
    "OLDPWD",
];

pub(crate) struct Shell<'a> {
    pub(crate) site: &'a Site,
    pub(crate) assignment: &'a Assignment,
    pub(crate) worktree: &'a Worktree,
}

impl<'a> Shell<'a> {
    pub(crate) fn new(site: &'a Site, assignment: &'a Assignment, worktree: &'a Worktree) -> Self {
        Self { site, assignment, worktree }
    }

    pub(crate) fn job(&self, program: &str, time_limit: Duration) -> Job {
        let mut env: BTreeMap<OsString, OsString> = std::env::vars_os().collect();
        let memory_bytes = self.site.guards().job_memory_limit.map(|limit| limit.0);
        let briefing = self.site.briefing.borrow();
        let secrets = briefing.secret_vars.iter().map(String::as_str);
        for name in secrets.chain(WITHHELD_VARS).chain(REPOSITORY_VARS) {
            env.remove(std::ffi::OsStr::new(name));
        }
        env.insert("PWD".into(), self.worktree.path().into());
        Job {
            program: program.into(),
            args: Vec::new(),
            dir: self.worktree.path().to_owned(),
            env,
            stdin: Vec::new(),
            limits: Limits { total: time_limit, silence: None, memory_bytes, grace: TERM_GRACE },
        }
    }

    pub(crate) fn script(&self, line: &str, time_limit: Duration) -> Job {
        Job { args: vec!["-c".into(), line.into()], ..self.job("/bin/sh", time_limit) }
    }

    /// Runs one of the project's commands, which `what` names, and says how it failed if it did.
    pub(crate) async fn check(
        &self,
        what: &str,
        command: &str,
        time_limit: Duration,
    ) -> Result<Option<Failure>> {
        self.assignment.say(format_args!("{what}: {command}"));
        let job = self.script(command, time_limit);
        let (limits, mut transcript) = (job.limits, Transcript::new(self.assignment));
        let ending = self.run(job, |_, bytes| transcript.write(bytes)).await;
        let (output, ending) = (transcript.close(), ending?);
        let summary = format!("{what} failed: `{command}` {}", describe(ending, &limits));
        Ok((ending != Ending::Exited(0))
            .then(|| Failure::new(Cause::GateFailed, summary).with_evidence(&output)))
    }

    /// Runs a job to its end. Stopping the task is a fault.
    pub(crate) async fn run(
        &self,
        job: Job,
        on_output: impl FnMut(Stream, &[u8]) + Send,
    ) -> Result<Ending> {
        self.run_until(job, &self.assignment.stop, on_output).await
    }

    /// The same for a job that its caller may cut short, with a child of the task's stop signal.
    pub(crate) async fn run_until(
        &self,
        job: Job,
        cancel: &CancellationToken,
        on_output: impl FnMut(Stream, &[u8]) + Send,
    ) -> Result<Ending> {
        match self.site.supervisor.run(job, cancel, on_output).await? {
            Ending::Cancelled if self.assignment.stop.is_cancelled() => Err(Fault::stopped()),
            ending => Ok(ending),
        }
    }

    /// Starts a program the way that a provider is started, and checks where it finds itself.
    pub(crate) async fn prove_isolation(&self) -> Result<()> {
        let job = self.script("pwd -P && git rev-parse --absolute-git-dir", Duration::from_mins(1));
        let mut said = Vec::new();
        self.run(job, |_, bytes| said.extend(bytes)).await?;
        let said = String::from_utf8_lossy(&said);
        let (tree, git_dir) = (self.worktree.path().display(), self.worktree.git_dir().display());
        if said == format!("{tree}\n{git_dir}\n") {
            return Ok(());
        }
        Err(Fault::new(Cause::Machine, format!("a program started in {tree} is not in it: {said}")))
    }
}

/// How a job that did not succeed ended, to follow its name in a sentence.
pub(crate) fn describe(ending: Ending, limits: &Limits) -> String {
    let time = humantime::format_duration;
    match ending {
        Ending::Exited(status) => format!("exited with status {status}"),
        Ending::Signalled(signal) => format!("was killed by signal {signal}"),
        Ending::TimedOut => format!("did not finish in {}", time(limits.total)),
        Ending::Silent => format!("was silent for {}", time(limits.silence.unwrap_or_default())),
        Ending::OutOfMemory => format!(
            "went over the memory limit of {} GB",
            Bytes(limits.memory_bytes.unwrap_or_default())
        ),
        Ending::Cancelled => "was stopped".to_owned(),
    }
}
