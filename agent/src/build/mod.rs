//! One attempt at a clump: rounds of building and judging, until a commit passes or none are left.

mod prompt;
mod rules;

use agb_model::text::listing;
use agb_model::{Build, Cause, Commit, Failure, Outcome, Stage, Task};

use self::prompt::{Kind, Situation};
use crate::fault::{Fault, Result};
use crate::provider::{self, Request};
use crate::shell::Shell;
use crate::workspace::Workspace;
use crate::{gates, set_up, transfer};

pub(crate) struct Attempt<'a> {
    pub(crate) shell: Shell<'a>,
    pub(crate) task: &'a Task,
    pub(crate) build: &'a Build,
    pub(crate) workspace: &'a Workspace,
    pub(crate) base: Commit,
}

enum Verdict {
    Passed(Commit),
    Rejected { failure: Failure, work: Option<Commit> },
}

impl Attempt<'_> {
    pub(crate) async fn run(&self) -> Result<Outcome> {
        let assignment = self.shell.assignment;
        let mut situation = self.take_up_earlier_work().await?;
        self.shell.prove_isolation().await?;

        // Round 0 judges a checkpoint as it is, since it may need no model.
        let is_unjudged = self.build.resumes_checkpoint() && situation.has_work;
        let mut round = u32::from(!is_unjudged || !situation.conflicts.is_empty());
        loop {
            if round > 0 {
                self.call_builder(round, &situation).await?;
            }
            let (failure, work) = match self.judge().await? {
                Verdict::Passed(commit) => return Ok(Outcome::Candidate(commit)),
                Verdict::Rejected { failure, work } => (failure, work),
            };
            if round >= self.build.rounds {
                return Ok(Outcome::Failed { failure, rescued: work });
            }
            assignment.say(&failure);
            // What the gates left lying about is no part of the builder's work.
            self.shell.worktree.stage(&self.base, work.as_ref().unwrap_or(&self.base)).await?;
            round += 1;
            assignment.update(|progress| {
                (progress.round, progress.rejection) = (round, Some(failure.summary.clone()));
            });
            situation = Situation {
                has_work: work.is_some(),
                feedback: Some(failure),
                conflicts: Vec::new(),
            };
        }
    }

    async fn take_up_earlier_work(&self) -> Result<Situation> {
        let mut situation =
            Situation { feedback: self.build.feedback.clone(), ..Situation::default() };
        if let Some(start) = &self.build.start
            && self.workspace.mirror.has(start).await?
        {
            situation.conflicts = self.shell.worktree.apply(start).await?;
            situation.has_work = true;
        }
        Ok(situation)
    }

    async fn call_builder(&self, round: u32, situation: &Situation) -> Result<()> {
        let assignment = self.shell.assignment;
        assignment.update(|progress| (progress.stage, progress.round) = (Stage::Building, round));
        let prompt =
            |kind| prompt::for_builder(&self.build.clump, &self.task.gates, situation, kind);
        let progress = assignment.progress();
        let request = Request {
            prompt: prompt(Kind::Whole)?,
            follow_up: prompt(Kind::FollowUp)?,
            session: if progress.calls_ended == 0 {
                self.build.session.clone()
            } else {
                progress.session
            },
            ticket: self.build.clump.first().map(|brief| brief.name.as_str()).unwrap_or_default(),
            attempt: self.build.attempt,
            round,
            gates: &self.task.gates,
            time_limit: self.build.call_timeout,
        };
        let answer = provider::call(&self.shell, &request).await?;
        objection(&answer).map_or(Ok(()), |failure| Err(Fault(failure)))
    }

    /// Commits the worktree, and holds that commit to the ticket's rules and the project's gates.
    async fn judge(&self) -> Result<Verdict> {
        let Shell { site, assignment, worktree } = self.shell;
        let mirror = &self.workspace.mirror;
        let saved = self.workspace.save(worktree, &self.base, &self.task.slug).await?;
        let secrets = worktree.stray_secrets().await?;
        if !secrets.is_empty() {
            assignment.say(format_args!("left out as secrets: {}", listing(&secrets)));
        }
        let Some(commit) = saved else {
            let failure = Failure::new(Cause::EmptyDiff, "the builder changed nothing");
            return Ok(Verdict::Rejected { failure, work: None });
        };
        let offer = transfer::offer(site, assignment.id, mirror, &commit);
        let is_stored = assignment.unless_stopped(offer).await?;
        assignment.update(|progress| {
            progress.stage = Stage::Gating;
            if is_stored {
                progress.checkpoint = Some(commit.clone());
            }
        });

        let mut failure =
            rules::check_files(&self.build.clump, &mirror.changed_files(&commit).await?)?;
        // Other work may add such lines on purpose, to a test or a manual.
        if failure.is_none() && self.build.start.is_some() {
            failure = rules::check_markers(mirror, &commit).await?;
        }
        if failure.is_none() {
            failure = set_up::ensure(&self.shell, self.task, &self.base, &commit).await?;
        }
        if failure.is_none() {
            failure = gates::run(&self.shell, &self.task.gates).await?;
        }
        Ok(match failure {
            None => Verdict::Passed(commit),
            Some(failure) => Verdict::Rejected { failure, work: Some(commit) },
        })
    }
}

/// Whether a builder's last line gives up on the ticket, or asks the owner something.
fn objection(answer: &str) -> Option<Failure> {
    // Models like to set such a line in bold or as code.
    let last = answer.lines().map(str::trim).rfind(|line| !line.is_empty())?;
    let unmarked = last.trim_start_matches(['*', '`']);
    let (word, text) = unmarked.split_once(':')?;
    let text = if unmarked == last { text.trim() } else { text.trim_matches(['*', '`', ' ']) };
    match word {
        "TICKET-BLOCKED" => {
            Some(Failure::new(Cause::BuilderBlocked, format!("agent blocked: {text}")))
        }
        "TICKET-QUESTION" => {
            Some(Failure::new(Cause::BuilderQuestion, format!("agent asks: {text}")))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_line_can_object() {
        for (answer, expected) in [
            (
                "I looked.\r\nTICKET-BLOCKED: no `schema`\r\n\r\n",
                Some("agent blocked: no `schema`"),
            ),
            ("**TICKET-BLOCKED:** no schema", Some("agent blocked: no schema")),
            ("`TICKET-QUESTION: which port?`", Some("agent asks: which port?")),
            ("TICKET-BLOCKED: no schema\nFound it after all.", None),
            ("I will not say TICKET-BLOCKED: it works", None),
            ("", None),
        ] {
            assert_eq!(objection(answer).map(|it| it.summary).as_deref(), expected, "{answer}");
        }
    }
}
