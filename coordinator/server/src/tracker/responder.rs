//! Posting a response: a reply in the thread of each comment on a line, and one comment for the rest.
//!
//! Each starts with a mark that is looked for first, so a response may be repeated.

use agb_core::{Response, ResponseNews};
use agb_forge::{Forge, LineReply};
use agb_model::{Intent, Remark, Secrets};
use agb_tracker::{Comment, reply_mark};
use anyhow::Result;
use minijinja::context;

use super::markdown;

const COMMENT: &str = include_str!("../../templates/reply.md");
const IN_THREAD: &str = include_str!("../../templates/thread-reply.md");

pub(super) async fn post(response: &Response, forge: &Forge, secrets: &Secrets) -> Result<()> {
    let mark = reply_mark(&response.key);
    if has_mark(&forge.comments_on(response.subject).await?, &mark) {
        return Ok(());
    }
    let response = &with_reply_in_its_thread(response.clone());
    let Response { subject, points, news, .. } = response;
    let (on_lines, others): (Vec<_>, Vec<_>) =
        points.iter().partition(|point| point.line.is_some());
    let unplaced = reply_in_threads(response, &on_lines, forge, secrets).await?;

    let has_more = others.iter().any(|point| point.reply.is_some())
        || matches!(news, ResponseNews::Round { reply, keeps_message, .. } if !reply.is_empty() || *keeps_message);
    if !on_lines.is_empty() && unplaced.is_empty() && !has_more {
        return Ok(());
    }
    let points = [others, unplaced].concat();
    let text = markdown::render([&mark, COMMENT, ""], context! { news, points }, secrets)?;
    Ok(forge.comment(*subject, &text).await?)
}

/// A reply to a whole round is the reply to its one comment on a line, unless there is another question.
fn with_reply_in_its_thread(mut response: Response) -> Response {
    let points = response.points.iter_mut();
    let mut open = points.filter(|point| point.line.is_some() || point.intent == Intent::Question);
    if let (Some(point), None) = (open.next(), open.next())
        && let ResponseNews::Round { reply, .. } = &mut response.news
        && point.line.is_some()
        && point.reply.is_none()
    {
        point.reply = Some(std::mem::take(reply));
    }
    response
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
    let taken = forge.reply_on_lines(*subject, &replies).await?;
    let left = unanswered.into_iter().enumerate().filter(|(index, _)| !taken.contains(index));
    Ok(left.map(|(_, point)| point).collect())
}

fn has_mark(comments: &[Comment], mark: &str) -> bool {
    comments.iter().any(|comment| comment.body.starts_with(mark))
}
