//! The text of a commit's message, without its [`trailers`](super::trailers).

use std::sync::LazyLock;

use agb_core::EffectInput;
use agb_git::Mirror;
use agb_model::Commit;
use agb_model::text::{one_line, pattern, printable};
use agb_tracker::disable_closing_keywords;
use anyhow::Result;
use regex::Regex;

use super::trailers;

const MAX_SUBJECT_CHARS: usize = 240;

/// Matches a trailer that only agb or a person may write.
static TRAILER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^\s*(agb-[\w-]+|[\w-]+-by|skip-checks|release-as)\s*:"));
/// Matches the words by which a commit keeps CI from running.
static SKIPS_CI: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\[((?:skip|no)[ -](?:ci|actions)|(?:ci|actions)[ -]skip)\]"));
/// Matches a start that makes a draft of a pull request, or has git squash a commit.
static UNFINISHED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^((wip:|\[wip\]|fixup!|squash!|amend!)\s*)+"));
/// Matches the type and the scope of a Conventional Commit.
static TYPE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([a-z]+(?:\([^()]*\))?)!?: "));
static MENTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^|[^\w`])(@[\w/-]+)"));

/// The titles of a job's tickets.
pub(super) fn title(job: &EffectInput) -> String {
    let briefs = [&job.brief].into_iter().chain(job.followers.iter().map(|(_, brief)| brief));
    let titles =
        briefs.map(|brief| if brief.title.is_empty() { &*brief.name } else { &*brief.title });
    one_line(&titles.collect::<Vec<_>>().join("; "), MAX_SUBJECT_CHARS)
}

/// The message for a pull request's commit on `onto`. Unless the builder has written a new one, it is
/// the one that its present `head` has, which a person may have reworded.
pub(super) async fn for_pull(
    job: &EffectInput,
    head: Option<&Commit>,
    onto: &Commit,
    mirror: &Mirror,
) -> Result<String> {
    if let Some(head) = head.filter(|_| !job.has_new_message)
        && let Some(message) = published(job, head, onto, mirror).await?
    {
        return Ok(message);
    }
    let written = job.write_up.message.as_deref().map(defuse).filter(|text| !text.is_empty());
    Ok(written.unwrap_or_else(|| disable_closing_keywords(&title(job))))
}

/// The message of the commit with which agb has begun the branch at `head`.
async fn published(
    job: &EffectInput,
    head: &Commit,
    onto: &Commit,
    mirror: &Mirror,
) -> Result<Option<String>> {
    let Some(issue) = job.ticket.issue_number() else { return Ok(None) };
    if !mirror.has(head).await? {
        return Ok(None);
    }
    let log = mirror.log_beyond(head, onto).await?;
    let own = log
        .iter()
        .find(|entry| entry.parents.len() == 1 && trailers::is_for_issue(&entry.message, issue));
    Ok(own.map(|entry| trailers::without_own(&entry.message, job)))
}

/// The message for a commit that follows one with `message`, if its builder has written none.
pub(super) fn following(message: &str) -> String {
    match TYPE.captures(message) {
        Some(start) => format!("{}: revise after feedback", &start[1]),
        None => "Revise after feedback".to_owned(),
    }
}

/// Splits a message into its subject and its body.
pub(super) fn split(message: &str) -> (&str, &str) {
    let (subject, body) = message.split_once('\n').unwrap_or((message, ""));
    (subject, body.trim())
}

/// Makes a model's message one that closes nothing, mentions nobody, skips no check and speaks for
/// nobody.
fn defuse(message: &str) -> String {
    let message = disable_closing_keywords(&SKIPS_CI.replace_all(&printable(message), "($1)"));
    let lines: Vec<_> = message.lines().filter(|line| !TRAILER.is_match(line)).collect();
    let message = lines.join("\n");
    let (subject, body) = split(message.trim());
    let subject = one_line(&UNFINISHED.replace(subject, ""), MAX_SUBJECT_CHARS);
    format!("{subject}\n\n{}", MENTION.replace_all(body, "$1`$2`")).trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_models_message_has_no_effects_of_its_own() {
        let message = "WIP: fix: round [skip ci]\r\nAs @ann says, a@b.example. Fixes #7\n\n\
            Agb-Ticket: acme/shop#9\n signed-off-by: Ann <a@b.example>\nBREAKING CHANGE: cents\n";
        assert_eq!(
            defuse(message),
            "fix: round (skip ci)\n\nAs `@ann` says, a@b.example. Fixes issue #7\n\nBREAKING CHANGE: cents"
        );
    }
}
