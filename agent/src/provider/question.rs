//! A chore's model call, in the read-only form.

use agb_git::Worktree;
use agb_model::{Callee, Cause, Failure, Miss, Question, Reply, Usage};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::converse::converse;
use super::{Access, Order, Schema, player};
use crate::Site;
use crate::fault::Fault;

/// With no worktree, the model is in an empty folder.
pub(crate) async fn ask(
    site: &Site,
    (callee, question): (&Callee, &Question),
    worktree: Option<&Worktree>,
    stop: &CancellationToken,
) -> Reply {
    let (start, role) = (Instant::now(), question.topic.role());
    let folder = match site.scratches.make() {
        Ok(folder) => folder,
        Err(error) => return unasked(error.into()),
    };
    let env = [
        ("AGB_ROLE", role.map_or(question.topic.to_string(), |role| role.to_string())),
        ("AGB_TOPIC", question.topic.to_string()),
        ("AGB_TICKET", question.subject.clone()),
        ("AGB_ATTEMPT", "1".to_owned()),
        ("AGB_ROUND", "1".to_owned()),
    ];
    let order = Order {
        callee,
        prompt: &question.prompt,
        player: role.map_or("the provider", player),
        dir: worktree.map_or(folder.path(), Worktree::path),
        shell: None,
        worktree,
        is_sandboxed: matches!(site.sandbox(), Ok(Some(_))),
        access: Access::ReadOnly,
        schema: Schema::of_topic(question.topic),
        resume: None,
        time_limit: question.time_limit,
        env: &env.map(|(name, value)| (name.to_owned(), value)),
    };
    let (reply, secrets) = (converse(site, &order, stop, &mut |_| {}).await, site.secrets());
    let answer = match reply.answer {
        Ok(text) if text.len() > Reply::MAX_ANSWER_BYTES => {
            Err(Failure::new(Cause::NoAnswer, "its answer is over the limit of 1 MiB"))
        }
        Ok(text) => Ok(if role.is_some() { secrets.mask(&text) } else { String::new() }),
        Err(failure) => Err(Failure::new(failure.cause, secrets.mask(&failure.summary))),
    };
    let answer = answer.map_err(|failure| Miss::new(&failure, reply.heard.resets_at));
    Reply { time: start.elapsed(), usage: reply.heard.usage, answer }
}

/// For a call that could not be started.
pub(crate) fn unasked(Fault(failure): Fault) -> Reply {
    let answer = Err(Miss::new(&failure, None));
    Reply { time: Default::default(), usage: Usage::default(), answer }
}
