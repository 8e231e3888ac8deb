//! One attempt at a clump: a design, and then rounds of building and judging, until a commit passes
//! or none are left.

mod answer;
mod growth;
mod judge;
mod left_out;
mod prompt;
mod rebase;
mod review;

use std::time::SystemTime;

use agb_model::answer::{MAX_ASKINGS, reminder};
use agb_model::{Build, Cause, Commit, Design, Failure, Outcome, Role, Task};
use minijinja::{Value, context};

use self::answer::Planned;
use self::judge::Rejection;
use self::prompt::{Guide, Situation};
use crate::fault::{Fault, Result};
use crate::provider::{self, Request, player};
use crate::set_up;
use crate::shell::Shell;
use crate::workspace::Workspace;

pub(crate) struct Attempt<'a> {
    shell: Shell<'a>,
    task: &'a Task,
    build: &'a Build,
    workspace: &'a Workspace,
    base: Commit,
    guides: Vec<Guide>,
    /// When set-up had ended.
    began: SystemTime,
}

impl<'a> Attempt<'a> {
    pub(crate) async fn new(
        shell: Shell<'a>,
        task: &'a Task,
        build: &'a Build,
        workspace: &'a Workspace,
        base: Commit,
    ) -> Result<Self> {
        let guides = prompt::guides(&workspace.mirror, &base).await?;
        Ok(Self { shell, task, build, workspace, base, guides, began: SystemTime::now() })
    }

    pub(crate) async fn run(&self) -> Result<Outcome> {
        let assignment = self.shell.assignment;
        self.shell.prove_isolation().await?;
        let design = if self.build.needs_design {
            Some(self.plan().await?)
        } else {
            self.build.design.clone()
        };
        let mut situation = self.take_up_earlier_work().await?;

        // Round 0 judges a checkpoint as it is, since it may need no model.
        let is_unjudged = self.build.resumes_checkpoint() && situation.has_work;
        let mut round = u32::from(!is_unjudged || !situation.conflicts.is_empty());
        let mut last = None::<Rejection>;
        loop {
            if round > 0 {
                self.call_builder(round, &situation, design.as_ref()).await?;
            }
            let Rejection { failure, work } = match self.judge(last.as_ref()).await? {
                Ok(commit) => return Ok(Outcome::Candidate(commit)),
                Err(rejection) => rejection,
            };
            // A red base gets one round, in case that is what the ticket is about.
            let is_beyond_builder = match failure.cause {
                Cause::BaseRed => last.is_some_and(|last| last.failure.cause == Cause::BaseRed),
                cause => matches!(
                    cause,
                    Cause::GateTimedOut | Cause::Unfiltered | Cause::SubmoduleEdited
                ),
            };
            if is_beyond_builder || round >= self.build.rounds {
                return Ok(Outcome::Failed { failure, rescued: work });
            }
            assignment.say(&failure);
            let files = work.as_ref().unwrap_or(&self.base);
            self.shell.worktree.stage(&self.base, files).await?;
            // If it fails, that is what the builder is about to be told.
            _ = set_up::for_builder(&self.shell, self.task, &self.base, files).await?;
            round += 1;
            assignment.update(|progress| {
                (progress.round, progress.rejection) = (round, Some(failure.summary.clone()));
            });
            situation = Situation {
                has_work: work.is_some(),
                feedback: Some(failure.clone()),
                conflicts: Vec::new(),
            };
            last = Some(Rejection { failure, work });
        }
    }

    async fn plan(&self) -> Result<Design> {
        let request = self.request(Role::Plan, self.prompt("plan", context! {})?);
        let planned = self.ask(&self.shell, request, answer::plan).await;
        // With no sandbox, not every provider can be kept from writing.
        self.shell.worktree.stage(&self.base, &self.base).await?;
        match planned? {
            Planned::Design(design) => {
                self.shell.assignment.update(|progress| progress.design = Some(design.clone()));
                Ok(design)
            }
            Planned::TooVague(questions) => {
                let failure = Failure::new(
                    Cause::TooVague,
                    format!("too vague; the planner asks: {questions}"),
                );
                Err(Fault(failure.with_evidence(&questions)))
            }
        }
    }

    async fn call_builder(
        &self,
        round: u32,
        situation: &Situation,
        design: Option<&Design>,
    ) -> Result<()> {
        let assignment = self.shell.assignment;
        assignment.update(|progress| progress.round = round);
        let needs_test = self.task.standard.is_for_tracker && !self.build.waivers.is_neutral;
        let prompt = |is_follow_up: bool| {
            self.prompt("build", context! { situation, design, needs_test, is_follow_up })
        };
        let session = assignment.progress().session.or(self.build.session.clone());
        let request = Request {
            follow_up: session.zip(Some(prompt(true)?)),
            ..self.request(Role::Build, prompt(false)?)
        };
        let answer = self.watching(provider::call(&self.shell, &request)).await?;
        objection(&answer).map_or(Ok(()), |failure| Err(Fault(failure)))?;
        if !situation.conflicts.is_empty() {
            self.regenerate().await?;
        }
        Ok(())
    }

    /// Asks until there is an answer that can be read. An outage is the coordinator's to wait out.
    async fn ask<T>(
        &self,
        shell: &Shell<'_>,
        mut request: Request<'_>,
        read: fn(&str) -> std::result::Result<T, String>,
    ) -> Result<T> {
        let mut why = String::new();
        for _ in 0..MAX_ASKINGS {
            why = match provider::call(shell, &request).await.map(|answer| read(&answer)) {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(why)) => {
                    request.prompt += &reminder(&why);
                    why
                }
                Err(Fault(it))
                    if matches!(it.cause, Cause::BuilderFailed | Cause::CallTimedOut) =>
                {
                    it.summary
                }
                Err(fault) => return Err(fault),
            };
            shell.assignment.say(format_args!("that is no answer: {why}"));
        }
        let player = player(request.role);
        Err(Fault::new(
            Cause::NoAnswer,
            format!("{player} gave no usable answer in {MAX_ASKINGS} tries: {why}"),
        ))
    }

    fn prompt(&self, template: &str, own: Value) -> Result<String> {
        let (clump, gates, guides) = (&self.build.clump, &self.task.gates, &self.guides);
        Ok(prompt::render(template, context! { clump, gates, guides, ..own })?)
    }

    fn request(&self, role: Role, prompt: String) -> Request<'a> {
        Request {
            role,
            prompt,
            follow_up: None,
            ticket: self.build.clump.first().map(|brief| brief.name.as_str()).unwrap_or_default(),
            attempt: self.build.attempt,
            round: self.round(),
            gates: &self.task.gates,
            time_limit: self.build.call_timeout,
        }
    }

    fn round(&self) -> u32 {
        self.shell.assignment.progress().round.max(1)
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
