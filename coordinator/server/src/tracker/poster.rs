//! Bringing an issue's status comment, labels, responses and pull request's warning to what a post says.
//! It looks before each write, so a post may be repeated, and one that changes nothing writes nothing.

use std::collections::BTreeMap;

use agb_core::{Closing, Input, LabelSwap, News, Notice, Post, PostFailure, PullMark};
use agb_forge::{Error, Forge};
use agb_model::settings::Labels;
use agb_model::{Commit, ConsentTopic, Secrets, TicketId};
use agb_proto::word::VariantArray;
use agb_tracker::{Issue, PullState, STATUS_MARK, State, is_opening, is_same_label, question_mark};
use anyhow::Result;
use minijinja::context;

use super::{markdown, responder};
use crate::ServerContext;
use crate::driver::queries::PostToMake;
use crate::fleet::failover::primary;
use crate::project::Access;

const TEMPLATE: &str = include_str!("../../templates/status-comment.md");
/// GitHub refuses a longer label than this.
const MAX_LABEL_CHARS: usize = 50;
const WARNING: &str = "> **agb has not checked this head,**";

/// Makes an issue's pending post, and tells the core how that went.
pub(crate) async fn perform(server: &ServerContext, ticket: TicketId) -> Result<()> {
    let Some(pending) = server.queries.post_to_make(ticket).await? else { return Ok(()) };
    let failure = pending.make(server).await.err().map(|error| PostFailure {
        reason: format!("{error:#}"),
        retry_after: error.downcast_ref().and_then(Error::retry_after),
    });
    let Post { ticket, revision, .. } = pending.post;
    server.driver.change(Input::PostEnded { ticket, revision, failure }).await?;
    Ok(())
}

impl PostToMake {
    async fn make(&self, server: &ServerContext) -> Result<()> {
        let TicketId::Issue { number, .. } = self.post.ticket else { return Ok(()) };
        let _permit = primary::write_permit(server).await?;
        let access = Access::to(server, &self.post.project).await?;
        let forge = &access.forge;
        // Without this, a repository that was renamed or cannot be seen would pass for a deleted
        // issue.
        forge.repository().await?;
        let issue = match forge.issue(number).await {
            Err(error) if error.is_absence() => return Ok(()),
            issue => issue?,
        };
        // The comment comes first, so that a label never changes without its reason. The labels
        // must change even if the issue is locked against comments.
        let commented = match &self.post.notice {
            Some(notice) => {
                forge.set_status(number, &self.comment(notice, &access.secrets())?).await
            }
            None => Ok(()),
        };
        if !commented.as_ref().is_err_and(Error::is_transient) {
            self.relabel(forge, &issue).await?;
        }
        match self.post.closing {
            Some(Closing::Issue) if issue.state == State::Open => forge.close_issue(number).await?,
            Some(Closing::Pull(pull)) if forge.pull(pull).await?.state == PullState::Open => {
                forge.close_pull(pull).await?
            }
            _ => {}
        }
        if let Some(PullMark { number, unchecked }) = &self.post.pull_mark {
            let mark =
                |title: &str, body: &str| (title.into(), with_warning(body, unchecked.as_ref()));
            forge.edit_pull(*number, mark).await?;
        }
        for response in &self.post.responses {
            match responder::post(response, forge, &access.secrets()).await {
                // Its pull request may be locked or gone, which must not hold up the other responses.
                Err(error) if error.downcast_ref().is_some_and(is_lasting) => {
                    tracing::warn!("could not reply on #{}: {error}", response.subject)
                }
                posted => posted?,
            }
        }
        Ok(commented?)
    }

    fn comment(&self, Notice { run, news }: &Notice, secrets: &Secrets) -> Result<String> {
        let ticket = &self.post.ticket;
        let (until, work) = match news {
            News::Waiting { until, .. } => (until.map(|time| time.to_string()), None),
            News::Parked { work, .. } => {
                (None, work.as_ref().map(|commit| ticket.slug().rescue_ref(commit)))
            }
            _ => (None, None),
        };
        let labels = context! { ready => self.labels.ready };
        let waivers = BTreeMap::from_iter(
            ConsentTopic::VARIANTS.iter().map(|topic| (topic.to_string(), topic.label())),
        );
        let mark = match news {
            News::Parked { question: Some(asked), .. } => Some(question_mark(&asked.key)),
            _ => None,
        };
        let values =
            context! { news, mark, until, work, labels, waivers, ticket => ticket.to_string() };
        markdown::render([STATUS_MARK, TEMPLATE, &format!("Run `{run}`")], values, secrets)
    }

    async fn relabel(&self, forge: &Forge, issue: &Issue) -> Result<(), Error> {
        let Labels { ready, parked, claimed, .. } = &self.labels;
        let claim = self.post.claim.as_ref().map(|machine| format!("{claimed}{machine}"));
        let claim = claim.filter(|label| label.chars().count() <= MAX_LABEL_CHARS);
        let is_open = issue.state == State::Open;
        let (to_add, to_remove) = match self.post.swap {
            Some(LabelSwap::Park) if is_open && issue.has(ready) => (Some(parked), vec![ready]),
            Some(LabelSwap::Ready) if is_open => (Some(ready), vec![parked]),
            Some(LabelSwap::Unpark) => (None, vec![parked]),
            Some(LabelSwap::Clear) => (None, vec![ready, parked]),
            _ => (None, Vec::new()),
        };
        for label in to_add.into_iter().chain(&claim).filter(|label| !issue.has(label)) {
            forge.add_label(issue.number, label).await?;
        }

        let is_own =
            |name: &str| self.machines.iter().any(|machine| is_same_label(machine.as_str(), name));
        let own = issue.labels_under(claimed).filter(|(_, machine)| is_own(machine));
        let stale = own.map(|(label, _)| label);
        let stale =
            stale.filter(|label| claim.as_ref().is_none_or(|claim| !is_same_label(claim, label)));
        let swapped = issue
            .labels
            .iter()
            .filter(|label| to_remove.iter().any(|to_remove| is_same_label(label, to_remove)));
        for label in stale.chain(swapped.map(String::as_str)).collect::<Vec<_>>() {
            forge.remove_label(issue.number, label).await?;
        }
        Ok(())
    }
}

fn is_lasting(error: &Error) -> bool {
    !error.is_transient() && !error.is_general()
}

/// Returns `description` with a warning below its opening lines if its head is `unchecked`, and
/// otherwise without a warning.
fn with_warning(description: &str, unchecked: Option<&Commit>) -> String {
    if unchecked.is_none() && !description.contains(WARNING) {
        return description.to_owned();
    }
    // A forge's editor saves CRLF.
    let description = description.replace("\r\n", "\n");
    let mut paragraphs: Vec<_> = description.split("\n\n").map(str::to_owned).collect();
    paragraphs.retain(|paragraph| !paragraph.starts_with(WARNING));
    if let Some(head) = unchecked {
        let place = paragraphs.iter().take_while(|text| is_opening(text)).count();
        let warning = format!(
            "{WARNING} {head}. The branch or its base was changed by somebody else, and the \
             evidence below is of an earlier diff."
        );
        paragraphs.insert(place, warning);
    }
    paragraphs.join("\n\n").chars().take(markdown::MAX_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_description_has_one_warning_at_most_and_loses_nothing_to_it() {
        let [first, second] = ["a", "b"].map(|digit| digit.repeat(40).parse::<Commit>().unwrap());
        let plain = "Closes #1\nCloses #2\n\n## Evidence\n\nIt passed.";
        let edited = with_warning(plain, Some(&first)).replace('\n', "\r\n");
        let warned = with_warning(&edited, Some(&second));
        assert!(warned.starts_with(&format!("Closes #1\nCloses #2\n\n{WARNING} {second}.")));
        assert!(!warned.contains(first.as_str()));
        assert_eq!(with_warning(&warned, None), plain);
    }
}
