//! Running a project's commands in a task's worktree.

use std::time::Duration;

use agb_git::Worktree;
use agb_model::{Bytes, Cause, Failure};
use agb_process::{Ending, Job, Limits, Stream};

use crate::Site;
use crate::assignment::Assignment;
use crate::fault::{Fault, Result};
use crate::transcript::Transcript;

pub(crate) struct Shell<'a> {
    pub(crate) site: &'a Site,
    pub(crate) assignment: &'a Assignment,
    pub(crate) worktree: &'a Worktree,
}

impl<'a> Shell<'a> {
    pub(crate) fn new(site: &'a Site, assignment: &'a Assignment, worktree: &'a Worktree) -> Self {
        Self { site, assignment, worktree }
    }

    pub(crate) fn script(&self, line: &str, time_limit: Duration) -> Job {
        Job {
            args: vec!["-c".into(), line.into()],
            ..self.site.job("/bin/sh", self.worktree.path(), time_limit)
        }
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
        match self.site.supervisor.run(job, &self.assignment.stop, on_output).await? {
            Ending::Cancelled => Err(Fault::stopped()),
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
