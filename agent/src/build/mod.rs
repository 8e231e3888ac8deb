//! One attempt at a clump: a design, and then rounds of building and judging, until a commit passes
//! or none are left.

mod answer;
mod growth;
mod judge;
mod left_out;
mod rebase;
mod review;

use std::collections::BTreeSet;
use std::time::SystemTime;

use agb_model::answer::{MAX_ANSWER_TRIES, reminder};
use agb_model::{Build, Cause, Commit, Design, Failure, Outcome, Role, Task};
use minijinja::{Value, context};
use serde::Serialize;

use self::answer::Planned;
use self::judge::Rejection;
use crate::disk::workspace::{Purpose, Workspace};
use crate::fault::{Fault, Result};
use crate::gates::GateRunner;
use crate::job::shell::Shell;
use crate::knowledge::{Knowledge, PromptContext};
use crate::provider::prompt;
use crate::provider::{self, Request, role_name};
use crate::set_up;

pub(crate) struct Attempt<'a> {
    shell: Shell<'a>,
    task: &'a Task,
    build: &'a Build,
    workspace: &'a Workspace,
    base: Commit,
    knowledge: Knowledge,
    /// The time at which set-up ended. Files that changed later are the builder's.
    began: SystemTime,
}

/// Where a round starts from.
#[derive(Default, Serialize)]
struct RoundStart {
    /// Whether the worktree holds earlier work on the clump.
    has_work: bool,
    /// The files that this work has changed.
    #[serde(skip)]
    changed: BTreeSet<String>,
    /// The files in which it conflicts with the base.
    conflicts: Vec<String>,
    feedback: Option<Failure>,
}

impl<'a> Attempt<'a> {
    pub(crate) async fn new(
        shell: Shell<'a>,
        task: &'a Task,
        build: &'a Build,
        workspace: &'a Workspace,
        base: Commit,
    ) -> Result<Self> {
        let knowledge = Knowledge::read(&workspace.mirror, &base).await?;
        knowledge.problems.iter().for_each(|problem| shell.assignment.log_note(problem));
        Ok(Self { shell, task, build, workspace, base, knowledge, began: SystemTime::now() })
    }

    pub(crate) async fn run(&self) -> Result<Outcome> {
        let assignment = self.shell.assignment;
        self.shell.prove_isolation().await?;
        let design = if self.build.needs_design {
            Some(self.plan().await?)
        } else {
            self.build.design.clone()
        };
        let mut situation = self.resume_earlier_work().await?;

        // Round 0 judges a checkpoint as it is, since it may need no model.
        let is_unjudged = self.build.resumes_checkpoint() && situation.has_work;
        let mut round = if is_unjudged && situation.conflicts.is_empty() { 0 } else { 1 };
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
                    Cause::GateTimedOut
                        | Cause::Machine
                        | Cause::Unfiltered
                        | Cause::SubmoduleEdited
                ),
            };
            if is_beyond_builder || round >= self.build.rounds {
                return Ok(Outcome::Failed { failure, rescued: work });
            }
            assignment.log_note(&failure);
            let files = work.as_ref().unwrap_or(&self.base);
            self.shell.worktree.stage(&self.base, files).await?;
            // If set-up fails here, the builder's feedback already has that failure.
            _ = set_up::for_builder(&self.shell, self.task, &self.base, files).await?;
            round += 1;
            assignment.update(|progress| {
                progress.round = round;
                progress.rejection = Some(failure.summary.clone());
            });
            situation = RoundStart {
                has_work: work.is_some(),
                changed: self.workspace.mirror.files_between(&self.base, files).await?,
                feedback: Some(failure.clone()),
                conflicts: Vec::new(),
            };
            last = Some(Rejection { failure, work });
        }
    }

    async fn plan(&self) -> Result<Design> {
        let unchanged = BTreeSet::new();
        let knowledge = self.knowledge.prompt_context(&self.concerned(None), &unchanged).await?;
        let prompt = self.prompt("plan", &knowledge, context! {})?;
        let request = self.request(Role::Plan, prompt, &knowledge, &unchanged);
        match self.ask(&self.base, request, answer::plan).await? {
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
        situation: &RoundStart,
        design: Option<&Design>,
    ) -> Result<()> {
        let assignment = self.shell.assignment;
        assignment.update(|progress| progress.round = round);
        let needs_test = self.task.check_policy.requires_tests() && !self.build.waivers.is_neutral;
        let concerned = self.concerned(design);
        let changed = &situation.changed;
        let knowledge = self.knowledge.prompt_context(&concerned, changed).await?;
        let prompt = |knowledge: &PromptContext, is_follow_up: bool| {
            self.prompt(
                "build",
                knowledge,
                context! { situation, design, needs_test, is_follow_up },
            )
        };
        let mut request =
            self.request(Role::Build, prompt(&knowledge, false)?, &knowledge, changed);
        if let Some(session) = assignment.progress().session.or(self.build.session.clone()) {
            let told = self.knowledge.prompt_context(&concerned, &BTreeSet::new()).await?;
            request.follow_up = Some((session, prompt(&knowledge.beyond(&told), true)?));
        }
        let answer = self.watching(provider::call(&self.shell, &request)).await?;
        if let Some(failure) = objection(&answer) {
            return Err(Fault(failure));
        }
        if !situation.conflicts.is_empty() {
            self.regenerate().await?;
        }
        Ok(())
    }

    /// Asks a planner or a reviewer until its answer can be read. An outage is returned, since the
    /// coordinator waits it out. Each call finds `commit` in a worktree that no builder and no gate
    /// ever uses.
    async fn ask<T>(
        &self,
        commit: &Commit,
        mut request: Request<'_>,
        read: fn(&str) -> std::result::Result<T, String>,
    ) -> Result<T> {
        let Shell { agent, assignment, .. } = self.shell;
        let task = self.task;
        let claim = agent.workspaces.claim(&task.repo, Purpose::Review, None);
        let mut runner =
            GateRunner::new(agent, assignment, task, self.workspace, &claim, self.base.clone());
        let mut why = String::new();
        for _ in 0..MAX_ANSWER_TRIES {
            let shell = runner.for_model(commit).await?;
            why = match provider::call(&shell, &request).await.map(|answer| read(&answer)) {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(why)) => {
                    request.prompt += &reminder(&why);
                    why
                }
                Err(Fault(failure))
                    if matches!(failure.cause, Cause::BuilderFailed | Cause::CallTimedOut) =>
                {
                    failure.summary
                }
                Err(fault) => return Err(fault),
            };
            assignment.log_note(format_args!("that is no answer: {why}"));
        }
        let role_name = role_name(request.role);
        Err(Fault::new(
            Cause::NoAnswer,
            format!("{role_name} gave no usable answer in {MAX_ANSWER_TRIES} tries: {why}"),
        ))
    }

    /// Returns the paths that the tickets and their design are about.
    fn concerned(&self, design: Option<&Design>) -> BTreeSet<String> {
        let mut paths = BTreeSet::new();
        for ticket in &self.build.clump {
            paths.extend(self.knowledge.in_scope(&ticket.scope));
            paths.extend(
                [&ticket.title, &ticket.body]
                    .into_iter()
                    .flat_map(|text| self.knowledge.named_in(text)),
            );
        }
        paths.extend(design.into_iter().flat_map(|design| self.knowledge.in_scope(&design.files)));
        paths
    }

    fn prompt(&self, template: &str, knowledge: &PromptContext, own: Value) -> Result<String> {
        let clump = &self.build.clump;
        let gates = &self.task.gates;
        Ok(prompt::render(template, context! { clump, gates, knowledge, ..own })?)
    }

    fn request<'b>(
        &'b self,
        role: Role,
        prompt: String,
        prompt_context: &'b PromptContext,
        changed: &'b BTreeSet<String>,
    ) -> Request<'b> {
        Request {
            role,
            prompt,
            follow_up: None,
            ticket: self.build.clump.first().map(|brief| brief.name.as_str()).unwrap_or_default(),
            attempt: self.build.attempt,
            round: self.round(),
            servers: &prompt_context.servers,
            knowledge: &self.knowledge,
            changed,
            time_limit: self.build.call_timeout,
        }
    }

    fn round(&self) -> u32 {
        self.shell.assignment.progress().round.max(1)
    }
}

/// Returns a failure if the builder's last line gives up on the ticket, or asks the owner
/// something.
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
        "TICKET-QUESTION" => Some(Failure::question(text)),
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
            assert_eq!(
                objection(answer).map(|failure| failure.summary).as_deref(),
                expected,
                "{answer}"
            );
        }
    }
}
