//! Fetching the images in a ticket's texts, and the issues that those refer to.
//!
//! Nothing is asked of any host but the forge, and nothing here fails a build: what cannot be had is
//! named to the models as missing.

use std::time::Duration;

use agb_forge::{Error, Repository, ShownIn};
use agb_model::text::{excerpt, one_line};
use agb_model::{Attachments, Brief, Image, QuotedIssue, Remark};
use agb_tracker::{Issue, Reference, Site, images_in, ticket_for};
use itertools::Itertools;
use tokio::time::{Instant, timeout_at};

use super::Reader;

const MAX_IMAGES: usize = 10;
/// The models' services refuse a larger image.
const MAX_IMAGE_BYTES: usize = 5 << 20;
const MAX_BYTES_OF_IMAGES: usize = 20 << 20;
const IMAGE_KINDS: [&str; 4] = ["gif", "jpg", "png", "webp"];
const MAX_ISSUES: usize = 5;
/// This limits an issue's body, and its comments together.
const MAX_QUOTED_BYTES: usize = 8 << 10;
const MAX_NOTES: usize = 20;
const TIME_LIMIT: Duration = Duration::from_secs(40);

/// A text of a ticket, and where on the forge it is.
type Text<'a> = (ShownIn, &'a str);

impl Reader<'_> {
    /// Fetches what goes with the briefs of a clump, and with the `points` that it is to answer.
    pub(crate) async fn attachments(
        &mut self,
        briefs: &[Brief],
        points: &[Remark],
    ) -> Result<Attachments, Error> {
        let deadline = Instant::now() + TIME_LIMIT;
        let repository = self.forge.repository().await?;
        let numbered = briefs.iter().filter_map(|brief| Some((brief.name.parse().ok()?, brief)));
        let numbered: Vec<(u64, _)> = numbered.collect();
        // The newest comments come first, since there may not be room for all.
        let remarks = briefs.iter().flat_map(|brief| &brief.comments).chain(points).rev();
        let remarks =
            remarks.filter_map(|remark| Some((ShownIn::Comment(remark.comment?), &*remark.text)));
        let bodies = numbered.iter().map(|(number, brief)| (ShownIn::Issue(*number), &*brief.body));
        let texts: Vec<Text> = bodies.chain(remarks).collect();

        let mut images: Vec<_> = (texts.iter())
            .flat_map(|(place, text)| images_in(text).into_iter().map(|address| (*place, address)))
            .collect();
        for (number, _) in &numbered {
            let loose = self.loose_images(*number).await?;
            images.extend(loose.into_iter().map(|address| (ShownIn::Issue(*number), address)));
        }
        let mut attachments = Attachments::default();
        let name_of = |(_, address): &(_, String)| address.rsplit('/').next().map(str::to_owned);
        for (place, address) in images.into_iter().unique_by(name_of) {
            let fetch = self.image(&repository, place, &address, &attachments.images);
            match timeout_at(deadline, fetch).await.unwrap_or(Err("there was no time left".into()))
            {
                Ok(image) => attachments.images.push(image),
                Err(why) => {
                    attachments.left_out.push(format!("{}: {why}", one_line(&address, 200)))
                }
            }
        }

        let site =
            Site::new(Some(&self.project.repo), &format!("{}/issues/1", repository.html_url));
        let named = texts.iter().flat_map(|(_, text)| site.named_in(text)).unique();
        let is_own = |at: &Reference| numbered.iter().any(|(own, _)| *at == Reference::local(*own));
        for (at, count) in named.filter(|at| !is_own(at)).zip(1..).collect::<Vec<_>>() {
            let quoted = match count {
                ..=MAX_ISSUES => timeout_at(deadline, self.quote(&at))
                    .await
                    .unwrap_or(Err("there was no time left".into())),
                _ => Err(format!("only the first {MAX_ISSUES} issues are fetched")),
            };
            match quoted {
                // A slice has the text of its spec already.
                Ok(issue)
                    if !issue.body.is_empty()
                        && briefs.iter().any(|brief| brief.body.contains(&issue.body)) => {}
                Ok(issue) => attachments.issues.push(issue),
                Err(why) => attachments.left_out.push(format!("{at}: {why}")),
            }
        }
        attachments.left_out.truncate(MAX_NOTES);
        Ok(attachments)
    }

    /// The label approves an issue's text. Its author can attach a file later, and so must be trusted.
    async fn loose_images(&mut self, number: u64) -> Result<Vec<String>, Error> {
        let files = self.forge.files_of(number).await?;
        let is_trusted = !files.is_empty()
            && self.is_maintainer(&self.forge.issue(number).await?.author).await?;
        Ok(if is_trusted { files } else { Vec::new() })
    }

    async fn image(
        &self,
        repository: &Repository,
        place: ShownIn,
        address: &str,
        earlier: &[Image],
    ) -> Result<Image, String> {
        if earlier.len() == MAX_IMAGES {
            return Err(format!("only {MAX_IMAGES} images are fetched"));
        }
        let used: usize = earlier.iter().map(|image| image.content.len()).sum();
        let room = MAX_IMAGE_BYTES.min(MAX_BYTES_OF_IMAGES - used);
        let content = self.forge.download_image(repository, place, address, room).await;
        let content = content.map_err(|error| one_line(&error.to_string(), 200))?;
        let content = content.ok_or("it was not uploaded to the forge")?;
        let kind = infer::get(&content)
            .map(|kind| kind.extension())
            .filter(|kind| IMAGE_KINDS.contains(kind));
        let kind = kind.ok_or("it is no PNG, JPEG, GIF or WebP file")?;
        let name = format!("image-{}.{kind}", earlier.len() + 1);
        Ok(Image { address: one_line(address, 300), name, content })
    }

    async fn quote(&mut self, at: &Reference) -> Result<QuotedIssue, String> {
        // What a model reads may end up in a pull request, which more people may see than that issue.
        if at.repo.is_some() {
            return Err("it is in another repository".to_owned());
        }
        let read = async {
            let issue = self.forge.issue(at.number).await?;
            match self.is_trusted(&issue).await? {
                true => Ok::<_, Error>(Some(self.quoted(&issue).await?)),
                false => Ok(None),
            }
        };
        match read.await {
            Ok(quoted) => {
                quoted.ok_or_else(|| "no maintainer has written it, or labelled it ready".into())
            }
            Err(error) if error.is_absence() => Err("it does not exist".to_owned()),
            Err(error) => Err(one_line(&error.to_string(), 200)),
        }
    }

    async fn quoted(&mut self, issue: &Issue) -> Result<QuotedIssue, Error> {
        let mut brief = match issue.is_pull {
            // agb may have opened it with a maintainer's token, and no model's words are a maintainer's.
            true if issue.body.contains("<!-- agb:") => {
                ticket_for(
                    &self.project.repo,
                    self.labels,
                    &Issue { body: String::new(), ..issue.clone() },
                    &[],
                )
                .brief
            }
            _ => self.ticket(issue).await?.brief,
        };
        while brief.comments.iter().map(|comment| comment.text.len()).sum::<usize>()
            > MAX_QUOTED_BYTES
        {
            brief.comments.remove(0);
        }
        let body = excerpt(&brief.body, MAX_QUOTED_BYTES);
        Ok(QuotedIssue { number: issue.number, title: brief.title, body, comments: brief.comments })
    }
}
