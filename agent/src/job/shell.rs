//! Runs a project's commands in a task's worktree.

use std::path::PathBuf;
use std::time::Duration;

use agb_git::Worktree;
use agb_model::{Bytes, Cause, Failure, Task};
use agb_process::{Ending, Limits, Stream};
use tokio::task::block_in_place;

use crate::AgentContext;
use crate::confinement::{JobContext, JobKind, hint_for_variable};
use crate::fault::{Fault, Result};
use crate::job::artifacts::{ArtifactFolder, Harvest};
use crate::job::transcript::{Tail, Transcript};
use crate::task::assignment::Assignment;

#[derive(Clone, Copy)]
pub(crate) struct Shell<'a> {
    pub(crate) agent: &'a AgentContext,
    pub(crate) assignment: &'a Assignment,
    pub(crate) task: &'a Task,
    pub(crate) worktree: &'a Worktree,
}

pub(crate) struct Script<'a> {
    /// A line for `sh -c`.
    pub(crate) line: &'a str,
    /// The folder to run in, relative to the worktree.
    pub(crate) dir: &'a str,
    pub(crate) time_limit: Duration,
    pub(crate) kind: JobKind,
    /// Variables that it gets unless the agent has them.
    pub(crate) env: &'a [(&'a str, &'a str)],
    pub(crate) stdin: &'a str,
}

pub(crate) struct ScriptResult {
    pub(crate) ending: Ending,
    /// This is `None` if the script exited with 0.
    pub(crate) failure: Option<Failure>,
    pub(crate) artifacts: Harvest,
    /// A variable that it seems to have failed for, and that it was not given.
    pub(crate) withheld_variable: Option<String>,
}

impl<'a> Script<'a> {
    pub(crate) fn new(line: &'a str, time_limit: Duration) -> Self {
        let kind = JobKind::Command { has_network: true };
        Self { line, dir: "", time_limit, kind, env: &[], stdin: "" }
    }
}

impl<'a> Shell<'a> {
    pub(crate) fn new(
        agent: &'a AgentContext,
        assignment: &'a Assignment,
        task: &'a Task,
        worktree: &'a Worktree,
    ) -> Self {
        Self { agent, assignment, task, worktree }
    }

    /// Runs one of the project's commands, which `what` names, and logs its output.
    pub(crate) async fn run(
        &self,
        what: &str,
        script: Script<'_>,
        mut on_output: impl FnMut(Stream, &[u8]) + Send,
    ) -> Result<ScriptResult> {
        self.assignment.log_note(format_args!("{what}: {}", script.line));
        let line = script.line;
        let mut transcript = Transcript::new(self.assignment);
        let ended = self.start(script, |stream, bytes| {
            transcript.write(stream, bytes);
            on_output(stream, bytes);
        });
        let ended = ended.await;
        let output = transcript.close();
        let (ending, limits, artifacts) = ended?;
        let mut withheld_variable = None;
        let mut summary = format!("{what} failed: `{line}` {}", describe(ending, &limits));
        if ending != Ending::Exited(0) {
            withheld_variable = self.agent.wanted_variable(line, &output);
            let hint = self.agent.wanted_place(&output, self.worktree);
            let hint = hint.or(withheld_variable.as_deref().map(hint_for_variable));
            summary.extend(hint.map(|hint| format!("; {hint}")));
        }
        let failure = Failure::new(Cause::GateFailed, summary).with_evidence(&output);
        let failure = (ending != Ending::Exited(0)).then_some(failure);
        Ok(ScriptResult { ending, failure, artifacts, withheld_variable })
    }

    /// Runs one of agb's own commands, and returns the end of its output instead of logging it.
    pub(crate) async fn run_quietly(&self, script: Script<'_>) -> Result<(Ending, String)> {
        let mut tail = Tail::new(Failure::MAX_EVIDENCE_BYTES);
        let (ending, ..) = self.start(script, |_, bytes| tail.push(bytes)).await?;
        Ok((ending, self.assignment.secrets.mask(&tail.text())))
    }

    /// Runs a script as a confined job. It is an error if the task is stopped meanwhile.
    async fn start(
        &self,
        Script { line, dir, time_limit, kind, env, stdin }: Script<'_>,
        on_output: impl FnMut(Stream, &[u8]) + Send,
    ) -> Result<(Ending, Limits, Harvest)> {
        let dir: PathBuf = self.worktree.path().join(dir).components().collect();
        let mut job = self.agent.confined_job("/bin/sh", &dir, time_limit, None);
        let scratch = self.agent.scratches.make()?;
        job.args = vec!["-c".into(), line.into()];
        job.stdin = stdin.into();
        for (name, value) in env {
            job.env.entry(name.into()).or_insert(value.into());
        }
        let artifacts = ArtifactFolder::offer(&mut job, scratch.path())?;
        let job_context = JobContext::new(kind, Some(*self), scratch.path());
        let limits = job.limits;
        match self.agent.run_confined(job, &job_context, &self.assignment.stop, on_output).await? {
            Ending::Cancelled => Err(Fault::stopped()),
            ending => {
                Ok((ending, limits, block_in_place(|| artifacts.harvest(&self.assignment.secrets))))
            }
        }
    }

    /// Starts a program the way that a provider is started, and checks that it is in the worktree.
    pub(crate) async fn prove_isolation(&self) -> Result<()> {
        let script =
            Script::new("pwd -P && git rev-parse --absolute-git-dir", Duration::from_mins(1));
        let mut output = Vec::new();
        self.start(script, |_, bytes| output.extend(bytes)).await?;
        let output = String::from_utf8_lossy(&output);
        let tree = self.worktree.path().display();
        let git_dir = self.worktree.git_dir().display();
        if output == format!("{tree}\n{git_dir}\n") {
            return Ok(());
        }
        Err(Fault::new(
            Cause::Machine,
            format!("a program started in {tree} is not in it: {output}"),
        ))
    }
}

/// Describes how a job that did not succeed ended, in words that can follow its name in a sentence.
pub(crate) fn describe(ending: Ending, limits: &Limits) -> String {
    let time = humantime::format_duration;
    match ending {
        Ending::Exited(127) => "exited with status 127, as when a command is not found".to_owned(),
        Ending::Exited(status) => format!("exited with status {status}"),
        Ending::Signalled(signal) => format!("was killed by signal {signal}"),
        Ending::TimedOut => format!("{} {}", Failure::OUT_OF_TIME, time(limits.total)),
        Ending::Silent => format!("was silent for {}", time(limits.silence.unwrap_or_default())),
        Ending::OutOfMemory => format!(
            "went over the memory limit of {} GB",
            Bytes(limits.memory_bytes.unwrap_or_default())
        ),
        Ending::OutOfDisk(bytes) => format!(
            "wrote {} GB, which is more than the disk or `guards.max_work_gb` has room for; \
             it was ended, and the largest of what it wrote was removed",
            Bytes(bytes)
        ),
        Ending::Cancelled => "was stopped".to_owned(),
    }
}
