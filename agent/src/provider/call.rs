//! A task's model call: its permit, its session, its log and its report to the coordinator.

use std::collections::BTreeSet;
use std::time::Duration;

use agb_model::{Cause, Miss, Permit, Role, Session, Stage, Usage};
use minijinja::context;
use tokio::task::block_in_place;

use super::run::{News, Reply, converse};
use super::set_aside::Held;
use super::{Access, Order, Schema, access};
use crate::fault::{Fault, Result};
use crate::job::shell::Shell;
use crate::job::transcript::Transcript;
use crate::knowledge::{Knowledge, Server};
use crate::provider::prompt;

/// What a model is asked.
pub(crate) struct Request<'a> {
    pub(crate) role: Role,
    pub(crate) prompt: String,
    /// A session to resume if the call goes to the same provider, and the prompt to use in it.
    pub(crate) follow_up: Option<(Session, String)>,
    pub(crate) ticket: &'a str,
    pub(crate) attempt: u32,
    pub(crate) round: u32,
    pub(crate) servers: &'a [Server],
    pub(crate) knowledge: &'a Knowledge,
    /// The paths at which the worktree differs from the base.
    pub(crate) changed: &'a BTreeSet<String>,
    pub(crate) time_limit: Duration,
}

/// Names a role for a sentence, as in "the builder".
pub(crate) fn player(role: Role) -> &'static str {
    match role {
        Role::Plan => "the planner",
        Role::Build => "the builder",
        Role::Review => "the reviewer",
    }
}

/// Waits for a permit, makes the call, gives the permit back and returns the model's answer.
pub(crate) async fn call(shell: &Shell<'_>, request: &Request<'_>) -> Result<String> {
    let (assignment, dir) = (shell.assignment, shell.worktree.path());
    let (is_builder, is_sandboxed) = (request.role == Role::Build, shell.site.sandbox()?.is_some());
    let stage = match request.role {
        Role::Plan => Stage::Planning,
        Role::Build => Stage::Building,
        Role::Review => Stage::Reviewing,
    };
    assignment.update(|progress| progress.stage = stage);
    let permit = assignment.ask_permit().await?;
    let (callee, worktree) =
        (&permit.callee, dir.file_name().unwrap_or_default().to_string_lossy());
    let is_ours = |it: &Session| it.provider == callee.provider.name && it.worktree == worktree;
    let fresh = Order {
        callee,
        prompt: &request.prompt,
        dir,
        player: player(request.role),
        is_builder,
        shell: Some(*shell),
        is_sandboxed,
        access: match (is_sandboxed, is_builder) {
            (true, _) => Access::Whole,
            (false, true) => Access::Listed(&shell.task.gates),
            (false, false) => Access::ReadOnly,
        },
        servers: request.servers,
        secrets: &assignment.secrets,
        schema: Schema::of_role(request.role),
        resume: None,
        time_limit: request.time_limit,
        env: &variables(shell, request, &permit)?,
    };
    let held =
        Held::take(&callee.provider, shell.worktree, request.knowledge, request.changed).await?;
    let note = match held.names() {
        names if is_builder && !names.is_empty() => {
            prompt::render("held", context! { held => names })?
        }
        _ => String::new(),
    };
    let whole_prompt = [request.prompt.as_str(), &access::describe(&fresh)?, &note].concat();
    let fresh = Order { prompt: &whole_prompt, ..fresh };
    let follow_up = request.follow_up.as_ref().filter(|(session, _)| is_ours(session));
    let follow_up = follow_up.map(|(session, prompt)| (session, format!("{prompt}{note}")));
    let mut order = match &follow_up {
        Some((session, prompt)) => Order { prompt, resume: Some(session), ..fresh },
        None => fresh,
    };

    let mut reply = logged(shell, request.round, &order, permit.is_on_credit).await;
    if order.resume.is_some() && reply.never_began() {
        assignment.say("the session could not be resumed");
        order = fresh;
        reply = logged(shell, request.round, &order, permit.is_on_credit).await;
    }

    let Reply { answer, heard } = reply;
    let mut in_session = order.resume.map_or(Usage::default(), |session| session.usage);
    in_session += heard.usage;
    let session = heard.session.map(|id| Session {
        provider: callee.provider.name.clone(),
        id,
        worktree: worktree.into_owned(),
        usage: in_session,
    });
    assignment.update(|progress| {
        progress.calls_ended += 1;
        progress.usage += heard.usage;
        progress.miss = answer.as_ref().err().map(|failure| Miss::new(failure, heard.resets_at));
        if is_builder {
            progress.session = session;
        }
    });
    block_in_place(|| held.release())?;
    answer.map_err(Fault)
}

impl Reply {
    /// Returns whether the CLI gave up before it had a session, as each does when asked to resume
    /// one that it has lost.
    fn never_began(&self) -> bool {
        let cause = self.answer.as_ref().err().map(|failure| failure.cause);
        self.heard.session.is_none()
            && matches!(cause, Some(Cause::BuilderFailed | Cause::ProviderUnavailable))
    }
}

async fn logged(shell: &Shell<'_>, round: u32, order: &Order<'_>, is_on_credit: bool) -> Reply {
    let (assignment, callee) = (shell.assignment, order.callee);
    let resumed = if order.resume.is_some() { ", in its earlier session" } else { "" };
    assignment.say(format_args!(
        "round {round}, {}: {}/{}{resumed}",
        order.player, callee.pool, callee.model
    ));
    let mut transcript = Transcript::new(assignment);
    let mut tell = |news: News| match news {
        News::ForLog(stream, bytes) => transcript.write(stream, bytes),
        // The quota of a credit slot's API key says nothing about the account's.
        News::Reading(_) if is_on_credit => {}
        News::Reading(reading) => assignment.overhear(&callee.provider.name, reading),
    };
    let Reply { answer, heard } = converse(shell.site, order, &assignment.stop, &mut tell).await;
    let output = transcript.close();
    let answer = answer.map(|text| assignment.secrets.mask(&text));
    Reply { answer: answer.map_err(|it| assignment.masked(it.with_evidence(&output))), heard }
}

fn variables(shell: &Shell, request: &Request, permit: &Permit) -> Result<Vec<(String, String)>> {
    let own = [
        ("AGB_ROLE", request.role.to_string()),
        ("AGB_TICKET", request.ticket.to_owned()),
        ("AGB_ATTEMPT", request.attempt.to_string()),
        ("AGB_ROUND", request.round.to_string()),
    ];
    let mut variables = own.map(|(name, value)| (name.to_owned(), value)).to_vec();
    if permit.is_on_credit {
        // Without the key the call would spend the account's quota, unseen by any cap.
        let missing = || Fault::new(Cause::Machine, "the key of its credit slots is not set");
        let (holder, key) = shell.site.credit_key().ok_or_else(missing)?;
        variables
            .push((permit.callee.provider.kind.key_variable().map_or(holder, str::to_owned), key));
    }
    Ok(variables)
}
