//! What maintainers and review bots have said on a project's issues and on agb's pull requests.

use std::collections::BTreeSet;

use agb_core::{AskedQuestion, HeardComment};
use agb_forge::Error;
use agb_model::{Bookmark, Command, CommentId, CommentKind, DAY, Intent, Remark, TicketId};
use agb_tracker::{Comment, Unread};

use super::survey::isolate_error;
use super::{Reader, Survey};
use crate::clock::now;

impl Reader<'_> {
    /// Returns the new comments in the project's conversations, and the bookmark after them.
    pub(crate) async fn new_comments(&self) -> Result<Unread, Error> {
        // The forge's clock may be behind.
        let first = || Bookmark { since: now() - DAY, read: [].into() };
        let bookmark = self.known_issues.bookmark.clone().unwrap_or_else(first);
        Ok(Unread::among(self.forge.comments_since(bookmark.since).await?, &bookmark))
    }

    /// Returns what has been said in the reviews of the known pull requests, and has not been heard.
    /// Call this after their snapshots are taken, so that no review is seen there and missed here.
    pub(crate) async fn new_review_comments(&self, survey: &Survey) -> Result<Vec<Comment>, Error> {
        let mut comments = Vec::new();
        for (issue, pull) in &survey.pulls {
            let heard = self.known_issues.issues.get(issue).map(|known| &known.heard);
            if heard.is_some()
                || survey.entries.iter().any(|entry| entry.placed.issue.number == *issue)
            {
                let listed = isolate_error(self.forge.review_comments_on(pull.link.number).await)?;
                let is_new =
                    |comment: &Comment| heard.is_none_or(|heard| !heard.contains(&comment.id));
                comments.extend(listed.unwrap_or_default().into_iter().filter(is_new));
            }
        }
        Ok(comments)
    }

    /// Returns those of `comments` that maintainers or `bots` have made about a ticket, oldest first.
    ///
    /// A comment from before the bookmark gives no command and starts no round. It was not made to
    /// this coordinator, and may have been acted on long ago.
    pub(crate) async fn hear(
        &mut self,
        mut comments: Vec<Comment>,
        survey: &Survey,
        bots: &[String],
    ) -> Result<Vec<HeardComment>, Error> {
        let known_issues = self.known_issues;
        let known = known_issues
            .issues
            .iter()
            .filter_map(|(issue, known)| Some((issue, known.pull.as_ref()?)));
        let pulls: Vec<_> =
            survey.pulls.iter().map(|(issue, pull)| (issue, &pull.link)).chain(known).collect();
        comments.sort_by_key(Comment::place_in_time);

        let mut heard = Vec::new();
        for comment in comments.iter().filter(|comment| !comment.is_marked()) {
            let pull = pulls.iter().find(|(_, pull)| pull.number == comment.id.subject);
            let number = pull.map_or(comment.id.subject, |(issue, _)| **issue);
            let known = known_issues.issues.get(&number);
            let is_fresh =
                known_issues.bookmark.as_ref().is_some_and(|mark| comment.created_at >= mark.since);
            let is_bot = bots.iter().any(|bot| bot.eq_ignore_ascii_case(&comment.author));
            let mut command = comment.command().filter(|_| is_fresh && !is_bot);
            let mut remark = remark_in(comment);
            let is_about_ticket = pull.is_some() || (known.is_some() && is_fresh && !is_bot);
            let says_something = command.is_some() || (is_about_ticket && !remark.text.is_empty());
            if !says_something || !(is_bot || self.is_maintainer(&comment.author).await?) {
                continue;
            }
            let is_asked = known.is_some_and(|known| known.is_asking);
            if is_bot {
                // A bot's approval finds nothing, and its replies would go back and forth with agb's.
                let approves =
                    comment.review.as_ref().is_some_and(|review| review.approves == Some(true));
                let is_reply =
                    comment.line.as_ref().is_some_and(|line| line.thread != comment.id.id);
                if !is_fresh || approves || is_reply {
                    continue;
                }
                remark.intent = Intent::Finding;
            } else if is_fresh && command.is_none() {
                if is_asked && comment.id.kind == CommentKind::Conversation {
                    command = Some(Command::Answer(remark.text.clone()));
                } else if pull.is_some() && comment.is_question() {
                    remark.intent = Intent::Question;
                }
            }
            let ticket = TicketId::Issue { project: self.project.repo.clone(), number };
            let head = comment.review.as_ref().and_then(|review| review.head.clone());
            heard.push(HeardComment { ticket, remark, command, head });
        }
        heard.extend(self.ticked_options().await?);
        Ok(heard)
    }

    /// Returns the answers that have been given by ticking options. A forge does not say who has
    /// done that, but it lets only those with write access edit agb's comment.
    async fn ticked_options(&self) -> Result<Vec<HeardComment>, Error> {
        let mut heard = Vec::new();
        for (&number, known) in &self.known_issues.issues {
            let Some(AskedQuestion { key, question }) = &known.choice else { continue };
            let comments = isolate_error(self.forge.comments_on(number).await)?.unwrap_or_default();
            let Some(own) = self.forge.status_among(&comments).await? else { continue };
            let chosen =
                own.ticked(key).into_iter().filter_map(|place| question.options.get(place));
            let answer = chosen.cloned().collect::<Vec<_>>().join("; ");
            if !answer.is_empty() {
                heard.push(HeardComment {
                    ticket: TicketId::Issue { project: self.project.repo.clone(), number },
                    remark: Remark::new("a maintainer", "", Intent::Comment),
                    command: Some(Command::Choose { question: key.clone(), answer }),
                    head: None,
                });
            }
        }
        Ok(heard)
    }

    /// Returns what maintainers have said on `issues` and on their `pull` request, besides `heard`.
    /// Commands are left to the next scan, except those that are for the builder.
    pub(crate) async fn unheard_remarks(
        &mut self,
        issues: &[u64],
        pull: Option<u64>,
        heard: &BTreeSet<CommentId>,
    ) -> Result<Vec<Remark>, Error> {
        let mut comments = Vec::new();
        for subject in issues.iter().chain(&pull) {
            comments.extend(self.forge.comments_on(*subject).await?);
        }
        if let Some(pull) = pull {
            comments.extend(self.forge.review_comments_on(pull).await?);
        }
        comments.retain(|comment| {
            let is_for_builder = matches!(comment.command(), None | Some(Command::Fix(_)));
            is_for_builder && !heard.contains(&comment.id) && !remark_in(comment).text.is_empty()
        });
        comments.sort_by_key(Comment::place_in_time);
        Ok(self.by_maintainers(comments).await?.iter().map(remark_in).collect())
    }
}

fn remark_in(comment: &Comment) -> Remark {
    let mut remark = comment.remark();
    let requests_changes =
        comment.review.as_ref().is_some_and(|review| review.approves == Some(false));
    if requests_changes && comment.id.kind == CommentKind::Review && remark.text.is_empty() {
        Remark::NO_TEXT.clone_into(&mut remark.text);
    }
    remark
}
