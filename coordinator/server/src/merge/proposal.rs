//! Opening the pull request for a branch that has been pushed, or bringing it up to date.

use agb_forge::NewPull;
use agb_model::{Branch, Commit, PullLink};
use anyhow::Result;

use super::description::Description;
use super::pull_request::{Publication, Target};
use super::trailers::is_sealed;
use super::{message, pictures, sections};

impl Publication<'_> {
    /// Opens the pull request from `branch`, or updates it. `earlier` is its number if it is open,
    /// and is or was stacked. `replaced` is the head that it had.
    pub(super) async fn propose(
        &self,
        branch: &Branch,
        base: String,
        replaced: Option<&Commit>,
        target: &Target,
        earlier: Option<u64>,
    ) -> Result<PullLink> {
        let Self { job, composition, project, mirror, access, .. } = self;
        let forge = &access.forge;
        let are_drafts = project.pull_options.are_drafts;
        let place = match target {
            Target::Lower(lower) => {
                forge.place_above(lower, earlier, job.run.base.as_str()).await?
            }
            Target::Base | Target::Footing => None,
        };
        // The description is changed last, since it is what tells agb's draft from a person's.
        if let (Target::Base, Some(number), false) = (target, earlier, are_drafts) {
            forge.set_draft(&forge.pull(number).await?, false).await?;
        }
        let is_stacked = !matches!(target, Target::Base);
        let description = Description::of(job, composition, mirror, &access.secrets()).await?;
        let title = self.subject_of(&composition.commit).await?;
        let pull = NewPull {
            head: branch.to_string(),
            base,
            body: description.whole(&title),
            title,
            is_draft: are_drafts || (is_stacked && place.is_none()),
        };
        let link = forge.open_pull(&pull).await?.link;
        self.revise(link.number, description, replaced).await?;
        if job.pull.is_none() {
            self.label_and_request_reviews(link.number).await?;
        }
        if is_stacked {
            let is_native = match place {
                Some(place) => forge.stack(link.number, place).await?,
                None => false,
            };
            if !(is_native && are_drafts) {
                forge.set_draft(&forge.pull(link.number).await?, !is_native).await?;
            }
        }
        Ok(link)
    }

    /// Brings the title and the description up to date, except where a person has edited them.
    async fn revise(
        &self,
        number: u64,
        mut description: Description,
        replaced: Option<&Commit>,
    ) -> Result<()> {
        let Self { job, composition, project, mirror, access, .. } = self;
        let head = &composition.commit;
        // A rebase changes no picture, and each one costs a write.
        if let Some(judged) = job.judged.as_ref().filter(|_| !job.is_rebase) {
            description.pictures = match &judged.evidence.artifacts {
                Some(files) => {
                    Some(pictures::publish(files, head, number, project, access, mirror).await?)
                }
                // A round that takes no picture leaves the earlier ones.
                None => job.round_start.is_none().then(String::new),
            };
        }
        let old_subject = match replaced {
            Some(replaced) => Some(self.subject_of(replaced).await?),
            None => None,
        };
        let subject = self.subject_of(head).await?;
        // A commit on top of a person's has the subject of its round, and not of the whole change.
        let is_whole_change = is_sealed(head, mirror).await?;
        let revise = |title: &str, body: &str| {
            let is_own_title = sections::is_own_title(body, title)
                .unwrap_or(old_subject.as_deref() == Some(title));
            let mut body = description.revise(body);
            if !(is_own_title && is_whole_change) {
                return (title.to_owned(), body);
            }
            sections::replace_title_mark(&mut body, &subject);
            (subject.clone(), body)
        };
        Ok(access.forge.edit_pull(number, revise).await?)
    }

    /// A label or a reviewer that the forge refuses is no reason to hold the pull request back.
    async fn label_and_request_reviews(&self, number: u64) -> Result<()> {
        let forge = &self.access.forge;
        let warn_of = |name: &str, result: Result<(), agb_forge::Error>| match result {
            Err(error) if !error.is_transient() => {
                tracing::warn!("could not add {name} to pull request #{number}: {error}");
                Ok(())
            }
            result => result,
        };
        for label in &self.project.pull_options.labels {
            warn_of(label, forge.add_label(number, label).await)?;
        }
        for reviewer in &self.project.pull_options.reviewers {
            warn_of(reviewer, forge.request_review(number, reviewer).await)?;
        }
        Ok(())
    }

    async fn subject_of(&self, commit: &Commit) -> Result<String> {
        Ok(message::split(&self.mirror.message_of(commit).await?).0.to_owned())
    }
}
