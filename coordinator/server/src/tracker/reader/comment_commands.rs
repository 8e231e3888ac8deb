//! The commands that maintainers have given in comments since the last scan.

use agb_core::CommentCommand;
use agb_forge::Error;
use agb_model::{Bookmark, Command, DAY, TicketId};
use agb_tracker::{Comment, Unread, visible};

use super::{Reader, Survey};
use crate::clock::now;

impl Reader<'_> {
    /// Returns the new commands, and the bookmark after them. A project's first scan returns none,
    /// because those commands were not given to this coordinator.
    pub(crate) async fn comment_commands(
        &mut self,
        survey: &Survey,
    ) -> Result<(Vec<CommentCommand>, Bookmark), Error> {
        // The forge's clock may be behind.
        let first = || Bookmark { since: now() - DAY, read: [].into() };
        let bookmark = self.known_issues.bookmark.clone().unwrap_or_else(first);
        let listed = self.forge.comments_since(bookmark.since).await?;
        let Unread { mut comments, bookmark } = Unread::among(listed, &bookmark);
        let known_issues = self.known_issues;
        let command_in = |comment: &Comment| {
            let is_asked =
                known_issues.issues.get(&comment.subject).is_some_and(|known| known.is_asking);
            let text = Some(visible(&comment.body)).filter(|text| !text.is_empty());
            let answer = text.filter(|_| is_asked && !comment.is_marked()).map(Command::Answer);
            comment.command().or(answer)
        };
        comments.retain(|comment| known_issues.bookmark.is_some() && command_in(comment).is_some());

        let known = self
            .known_issues
            .issues
            .iter()
            .filter_map(|(issue, known)| Some((issue, known.pull.as_ref()?)));
        let pulls: Vec<_> =
            survey.pulls.iter().map(|(issue, pull)| (issue, &pull.link)).chain(known).collect();
        let commands = self.by_maintainers(comments).await?.into_iter().filter_map(|comment| {
            let pull = pulls.iter().find(|(_, pull)| pull.number == comment.subject);
            let number = pull.map_or(comment.subject, |(issue, _)| **issue);
            let ticket = TicketId::Issue { project: self.project.repo.clone(), number };
            Some(CommentCommand { ticket, command: command_in(&comment)?, by: comment.author })
        });
        Ok((commands.collect(), bookmark))
    }
}
