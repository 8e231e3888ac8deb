//! One attempt at a clump: a design, and then rounds of building and judging, until a commit passes
//! or none are left.

mod account;
mod answer;
mod consent;
mod convention;
mod curable;
mod fixing;
mod growth;
mod images;
mod judge;
mod left_out;
mod lessons;
mod meanwhile;
mod pictures;
mod rebase;
mod review;
mod write_up;

use std::collections::BTreeSet;
use std::time::SystemTime;

use agb_model::answer::{MAX_ANSWER_TRIES, reminder};
use agb_model::{
    Attachments, Build, Cause, ChangeKind, Commit, Design, Failure, Outcome, Role, Task,
};
use minijinja::{Value, context};
use serde::Serialize;

use self::answer::Planned;
use self::consent::Justification;
use self::convention::Convention;
use self::images::ImageFolder;
use self::judge::{Judgement, Rejection};
use self::lessons::Setback;
use self::meanwhile::Meanwhile;
use crate::disk::workspace::{Claim, Purpose, Workspace};
use crate::fault::{Fault, Result};
use crate::fixers::{self, Fixer};
use crate::gates::{BaselineScope, GateRunner};
use crate::job::artifacts::Harvest;
use crate::job::shell::Shell;
use crate::knowledge::{Knowledge, PromptContext};
use crate::provider::prompt;
use crate::provider::{self, Answer, Request, role_name};
use crate::set_up;

pub(crate) struct Attempt<'a> {
    shell: Shell<'a>,
    task: &'a Task,
    build: &'a Build,
    workspace: &'a Workspace,
    base: Commit,
    knowledge: Knowledge,
    convention: Convention,
    attachments: Attachments,
    images: ImageFolder,
    fixers: Vec<Fixer>,
    /// The time at which set-up ended. Files that changed later are the builder's.
    began: SystemTime,
    meanwhile: Meanwhile,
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
    /// The commit with that work, if those files are without it, and so have no conflict markers.
    set_aside_from: Option<Commit>,
    feedback: Option<Failure>,
}

impl<'a> Attempt<'a> {
    pub(crate) async fn new(
        shell: Shell<'a>,
        task: &'a Task,
        build: &'a Build,
        workspace: &'a Workspace,
        base: Commit,
        attachments: Attachments,
    ) -> Result<Self> {
        let knowledge = Knowledge::read(&workspace.mirror, &base).await?;
        knowledge.problems.iter().for_each(|problem| shell.assignment.log_note(problem));
        let fixers = fixers::of(&task.check_policy, &workspace.mirror, &base).await?;
        attachments
            .left_out
            .iter()
            .for_each(|what| shell.assignment.log_note(format_args!("not fetched: {what}")));
        let convention = match task.check_policy.asks_for_message() {
            true => Convention::read(&workspace.mirror, &base).await?,
            false => Convention::default(),
        };
        Ok(Self {
            images: ImageFolder::write(shell.agent, &attachments.images)?,
            attachments,
            convention,
            shell,
            task,
            build,
            workspace,
            base,
            knowledge,
            fixers,
            began: SystemTime::now(),
            meanwhile: Meanwhile::default(),
        })
    }

    pub(crate) async fn run(&self) -> Result<Outcome> {
        self.shell.prove_isolation().await?;
        self.getting_ready(Box::pin(self.run_rounds())).await
    }

    async fn run_rounds(&self) -> Result<Outcome> {
        let assignment = self.shell.assignment;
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
        let mut justification = Justification::resume(self.build);
        let mut last_round = self.build.rounds;
        let kind = self.build.waivers.kind(design.as_ref().and_then(|design| design.kind));
        let mut accepted = self.accepted_start(&situation).await?;
        let mut pictures = Harvest::default();
        let earlier = self.build.feedback.clone();
        let mut setbacks = Vec::from_iter(earlier.map(|failure| Setback { failure, work: None }));
        loop {
            let mut done_claim = None;
            if round > 0 {
                let called = self.call_builder(round, &situation, design.as_ref(), kind).await;
                let Answer { text, artifacts } =
                    self.keep_work_if_unanswered(called, last.as_ref()).await?;
                let is_reason = justification.record_answer(&text);
                let closing_word = answer::closing_word(&text);
                let cause = closing_word.as_ref().map(|word| word.cause);
                if cause != Some(Cause::BuilderQuestion) {
                    self.record_account(&text, &situation, kind);
                }
                // On a pull request, to say that something cannot be done is an answer too.
                let is_answer = cause.is_none_or(|cause| {
                    cause == Cause::NothingToDo
                        || (cause == Cause::BuilderBlocked && self.build.start_kind.is_fix_round)
                });
                if let Some((commit, tree)) = accepted.take().filter(|_| is_answer)
                    && self.worktree_tree().await? == tree
                {
                    assignment.log_note("the builder has changed no file, so the work stands");
                    return Ok(Outcome::Candidate(commit));
                }
                if !artifacts.is_empty() {
                    pictures = artifacts;
                }
                match closing_word {
                    Some(claim) if claim.cause == Cause::NothingToDo => done_claim = Some(claim),
                    // To say that the ticket cannot be done without those things is to say why.
                    Some(word) if is_reason && word.cause == Cause::BuilderBlocked => {}
                    Some(objection) => return Err(Fault(objection)),
                    None => {}
                }
                if !situation.conflicts.is_empty() {
                    self.regenerate().await?;
                }
            }
            let judged = self.judge(kind, last.as_ref(), &justification, &pictures).await?;
            let mut rejection = match judged {
                Judgement::Finished(outcome) => {
                    if let Some(passed) = outcome.commit() {
                        self.report_lesson(&setbacks, passed).await?;
                    }
                    return Ok(outcome);
                }
                Judgement::Rejected(rejection) => rejection,
            };
            // With a diff, that line only says that the builder has finished.
            if let Some(claim) = done_claim.filter(|_| rejection.failure.cause == Cause::EmptyDiff)
            {
                rejection.failure = self.test_done_claim(claim).await?;
            }
            if let Some(checked) = &rejection.unasked {
                justification.ask(checked.consent_items.clone());
                // That question costs none of the rounds that are for mending the work.
                last_round += 1;
            }
            let Rejection { failure, work, .. } = &rejection;
            let earlier = last.as_ref().map(|last| last.failure.cause);
            if round >= last_round || !curable::is_for_builder(failure, earlier, &self.build.clump)
            {
                return Ok(Outcome::Failed { failure: rejection.failure, rescued: rejection.work });
            }
            assignment.log_note(failure);
            setbacks.push(Setback { failure: failure.clone(), work: work.clone() });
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
                ..RoundStart::default()
            };
            last = Some(rejection);
        }
    }

    async fn plan(&self) -> Result<Design> {
        let unchanged = BTreeSet::new();
        let concerned = self.concerned(None);
        let knowledge = self.knowledge.prompt_context(&concerned, &unchanged).await?;
        let lessons = self.lessons_for(&concerned);
        let prompt = self.prompt("plan", &knowledge, context! { lessons })?;
        let request = self.request(Role::Plan, prompt, &knowledge, &unchanged);
        match self.ask(&self.base, request, answer::plan).await? {
            Planned::Design(design) => {
                self.shell.assignment.update(|progress| progress.design = Some(design.clone()));
                Ok(design)
            }
            Planned::Done(evidence) => Err(Fault::new(Cause::NothingToDo, evidence)),
            Planned::TooVague(questions) => {
                let failure = Failure::new(
                    Cause::TooVague,
                    format!("too vague; the planner asks: {questions}"),
                );
                Err(Fault(failure.with_evidence(&questions)))
            }
        }
    }

    /// Has the builder work for one round, and returns its answer.
    async fn call_builder(
        &self,
        round: u32,
        situation: &RoundStart,
        design: Option<&Design>,
        kind: Option<ChangeKind>,
    ) -> Result<Answer> {
        let assignment = self.shell.assignment;
        assignment.update(|progress| progress.round = round);
        let is_neutral = kind.is_some_and(ChangeKind::is_neutral);
        let needs_test = self.task.check_policy.requires_tests() && !is_neutral;
        let concerned = self.concerned(design);
        let changed = &situation.changed;
        let knowledge = self.knowledge.prompt_context(&concerned, changed).await?;
        let lessons = self.lessons_for(&(&concerned | changed));
        let prompt = |knowledge: &PromptContext, is_follow_up: bool| {
            self.prompt(
                "build",
                knowledge,
                context! {
                    situation, design, needs_test, is_neutral, is_follow_up, lessons,
                    is_builder => true,
                    convention => self.task.check_policy.asks_for_message().then_some(&self.convention),
                    is_fix_round => self.build.start_kind.is_fix_round,
                    has_others_commits => self.build.start_kind.has_others_commits,
                },
            )
        };
        let mut request =
            self.request(Role::Build, prompt(&knowledge, false)?, &knowledge, changed);
        if let Some(session) = assignment.progress().session.or(self.build.session.clone()) {
            let told = self.knowledge.prompt_context(&concerned, &BTreeSet::new()).await?;
            request.follow_up = Some((session, prompt(&knowledge.beyond(&told), true)?));
        }
        self.watching(provider::call(&self.shell, &request)).await
    }

    /// Returns a builder's `claim` that there is nothing to do, unless a gate disproves it. A plan's
    /// gate may be one that only this ticket can make pass.
    async fn test_done_claim(&self, claim: Failure) -> Result<Failure> {
        if self.task.check_policy.excuses_base_failures() {
            return Ok(self.shell.assignment.masked(claim));
        }
        let worktree = self.worktree_for_gates().await;
        let runs = self.gate_runner(&worktree).baseline(BaselineScope::ThisMachine).await?;
        Ok(match runs.into_iter().find_map(|run| run.failure) {
            Some(failure) => {
                let summary = format!("the builder finds nothing to do, but {failure}");
                Failure::new(failure.cause, summary).with_evidence(&failure.evidence)
            }
            None => self.shell.assignment.masked(claim),
        })
    }

    async fn worktree_for_gates(&self) -> Claim<'a> {
        self.meanwhile.finish().await;
        self.shell.agent.workspaces.claim(&self.task.repo, Purpose::Check, None)
    }

    fn gate_runner<'b>(&'b self, claim: &'b Claim<'b>) -> GateRunner<'b> {
        let Shell { agent, assignment, .. } = self.shell;
        GateRunner::new(agent, assignment, self.task, self.workspace, claim, self.base.clone())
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
        let claim = agent.workspaces.claim(&self.task.repo, Purpose::Review, None);
        let mut runner = self.gate_runner(&claim);
        let mut why = String::new();
        for _ in 0..MAX_ANSWER_TRIES {
            let shell = runner.for_model(commit).await?;
            why = match provider::call(&shell, &request).await.map(|answer| read(&answer.text)) {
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
        let values = context! {
            clump, gates, knowledge,
            points => self.build.points,
            write_up => self.write_up(),
            attachments => self.attachments,
            image_folder => self.images.path(),
            ..own
        };
        Ok(prompt::render(template, values)?)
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
            images: self.images.path(),
        }
    }

    fn round(&self) -> u32 {
        self.shell.assignment.progress().round.max(1)
    }
}
