//! Posting a response: a reply in the thread of each comment on a line, and one comment for the rest.
//!
//! Each starts with a mark that is looked for first, so a response may be repeated.

use agb_core::{Response, ResponseNews};
use agb_forge::{Forge, LineReply};
use agb_model::{Remark, Secrets};
use agb_tracker::{Comment, reply_mark};
use anyhow::Result;
use minijinja::context;

use super::markdown;

const COMMENT: &str = include_str!("../../templates/reply.md");
const IN_THREAD: &str = include_str!("../../templates/thread-reply.md");
/// A longer reply to a whole round is not repeated in each of its threads.
const MAX_REPEATED_BYTES: usize = 600;

pub(super) async fn post(response: &Response, forge: &Forge, secrets: &Secrets) -> Result<()> {
    let Response { key, subject, points, news } = response;
    let mark = reply_mark(key);
    if has_mark(&forge.comments_on(*subject).await?, &mark) {
        return Ok(());
    }
    // What was said through `agbctl` is not the forge's to show.
    let points = points.iter().filter(|point| point.comment.is_some());
    let (on_lines, mut rest): (Vec<_>, Vec<_>) = points.partition(|point| point.line.is_some());
    let is_all_on_lines = rest.is_empty() && !on_lines.is_empty();
    rest.extend(reply_in_threads(response, &on_lines, forge, secrets).await?);

    let is_reply_in_threads = match news {
        ResponseNews::Round { reply, .. } => {
            let is_repeated = on_lines.iter().any(|point| point.reply.is_none());
            reply.is_empty() || (is_repeated && reply.len() <= MAX_REPEATED_BYTES)
        }
        ResponseNews::Refused { .. } | ResponseNews::Parked { .. } => true,
    };
    if is_all_on_lines && rest.is_empty() && is_reply_in_threads {
        return Ok(());
    }
    let text = markdown::render([&mark, COMMENT, ""], context! { news, points => rest }, secrets)?;
    Ok(forge.comment(*subject, &text).await?)
}

/// Returns the points that the forge has taken no reply to.
async fn reply_in_threads<'a>(
    Response { key, subject, news, .. }: &Response,
    points: &[&'a Remark],
    forge: &Forge,
    secrets: &Secrets,
) -> Result<Vec<&'a Remark>> {
    if points.is_empty() {
        return Ok(Vec::new());
    }
    let mut news = news.clone();
    if let ResponseNews::Round { reply, .. } = &mut news
        && reply.len() > MAX_REPEATED_BYTES
    {
        "The answer is in agb's comment on the pull request.".clone_into(reply);
    }
    let existing = forge.review_comments_on(*subject).await?;
    let (mut unanswered, mut replies) = (Vec::new(), Vec::new());
    for (point, index) in points.iter().zip(1..) {
        let mark = reply_mark(&format!("{key}-{index}"));
        if let Some(line) = point.line.as_deref().filter(|_| !has_mark(&existing, &mark)) {
            let values = context! { news, point, quotes => !forge.has_threads() };
            let body = markdown::render([&mark, IN_THREAD, ""], values, secrets)?;
            replies.push(LineReply { line: line.clone(), body });
            unanswered.push(*point);
        }
    }
    let taken =
        if replies.is_empty() { 0 } else { forge.reply_on_lines(*subject, &replies).await? };
    Ok(unanswered.split_off(taken))
}

fn has_mark(comments: &[Comment], mark: &str) -> bool {
    comments.iter().any(|comment| comment.body.starts_with(mark))
}
