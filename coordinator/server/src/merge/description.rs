//! Writing a pull request's description: its builder's account, and then the evidence.

use agb_core::{Composition, EffectInput, EffectResult};
use agb_git::{Mirror, Replay};
use agb_model::{Project, Secrets};
use agb_tracker::opening_line;
use anyhow::Result;
use minijinja::context;

use super::sections::{has_section, replace_section, section, title_mark};
use crate::project::Access;
use crate::tracker::markdown;
use crate::{ServerContext, views};

const STACK: &str = include_str!("../../templates/pull-request-stack.md");
const EVIDENCE: &str = include_str!("../../templates/pull-request.md");
const FOOT: &str = include_str!("../../templates/pull-request-foot.md");
const NO_ACCOUNT: &str = "Its builder gave no account of this change.";

/// These leave room for the other sections within a forge's limit.
const MAX_SUMMARY_CHARS: usize = 28_000;
const MAX_EVIDENCE_CHARS: usize = 24_000;

/// The parts of a description. One that is `None` is not known, and stays as a pull request has it.
pub(super) struct Description {
    issues: Vec<u64>,
    is_stacked: bool,
    summary: Option<String>,
    stack: String,
    pub(super) pictures: Option<String>,
    evidence: Option<String>,
    /// Whether the evidence has something that a person must read before they approve.
    has_warning: bool,
}

impl Description {
    pub(super) async fn of(
        job: &EffectInput,
        composition: &Composition,
        mirror: &Mirror,
        secrets: &Secrets,
    ) -> Result<Self> {
        let lowers = composition.lowers.iter();
        let lowers =
            lowers.map(|lower| context! { pull => lower.number, issue => lower.ticket.short() });
        let values = context! {
            has_later_pushes => has_later_pushes(job, composition, mirror).await?,
            base => job.run.base,
            onto => composition.onto,
            head => composition.commit,
            lowers => lowers.collect::<Vec<_>>(),
            design => job.design,
            evidence => job.judged.as_deref().map(views::evidence),
        };
        let evidence = || {
            markdown::render_within(
                MAX_EVIDENCE_CHARS,
                ["", EVIDENCE, FOOT],
                values.clone(),
                secrets,
            )
        };
        let is_silent = job.write_up.summary.is_empty();
        Ok(Self {
            issues: super::issues(job),
            is_stacked: !composition.lowers.is_empty(),
            summary: if is_silent && job.pull.is_some() {
                None
            } else {
                Some(summary(job, mirror, secrets).await?)
            },
            stack: markdown::render(["", STACK, ""], values.clone(), secrets)?,
            pictures: None,
            evidence: job.judged.is_some().then(evidence).transpose()?,
            has_warning: job.judged.as_ref().is_some_and(|judged| judged.evidence.needs_person()),
        })
    }

    /// The description of a new pull request.
    pub(super) fn whole(&self, title: &str) -> String {
        let sections = self.sections().map(|(name, text)| section(name, text.unwrap_or_default()));
        let opening: Vec<_> =
            self.issues.iter().map(|issue| opening_line(*issue, self.is_stacked)).collect();
        format!("{}\n\n{}\n{}", opening.join("\n"), sections.join("\n"), title_mark(title))
    }

    /// Brings `body` up to date, as far as it is still agb's own.
    pub(super) fn revise(&self, body: &str) -> String {
        let mut body = body.to_owned();
        let mut start = 0;
        for &issue in &self.issues {
            // Only the form of a line that is still as agb wrote it is changed.
            let [old, new] =
                [!self.is_stacked, self.is_stacked].map(|form| opening_line(issue, form));
            let line = body[start..].split_inclusive('\n').next().unwrap_or_default();
            let mut length = line.len();
            if line.trim_end() == old {
                body.replace_range(start..start + old.len(), &new);
                length = length + new.len() - old.len();
            }
            start += length;
        }
        for (name, text) in self.sections() {
            if let Some(text) = text {
                replace_section(&mut body, name, text);
            }
        }
        if let Some(evidence) = self.evidence.as_ref().filter(|_| self.has_warning)
            && !has_section(&body, "evidence")
            && body.len() + evidence.len() < markdown::MAX_CHARS - 100
        {
            body = format!("{body}\n\n{}", section("evidence", evidence));
        }
        body
    }

    fn sections(&self) -> [(&str, Option<&str>); 4] {
        [
            ("summary", self.summary.as_deref()),
            ("pictures", self.pictures.as_deref()),
            ("stack", Some(&self.stack)),
            ("evidence", self.evidence.as_deref()),
        ]
    }
}

/// Whether a round's commit has more than the work that was judged.
async fn has_later_pushes(
    job: &EffectInput,
    composition: &Composition,
    mirror: &Mirror,
) -> Result<bool> {
    let Some(judged) = job.judged.as_ref().filter(|_| job.round_start.is_some()) else {
        return Ok(false);
    };
    let work = &judged.evidence.commit;
    Ok(mirror.has(work).await?
        && matches!(mirror.rebase(work, &composition.onto).await?, Replay::Clean(tree) if tree != composition.tree))
}

/// Gives a pull request its builder's new account of a change that stays as it is.
pub(super) async fn renew_summary(
    server: &ServerContext,
    job: &EffectInput,
    project: &Project,
    number: u64,
    mirror: &Mirror,
) -> Result<EffectResult> {
    let access = Access::to(server, project).await?;
    let forge = &access.forge;
    forge.repository().await?;
    let text = summary(job, mirror, &access.secrets()).await?;
    let renew = |title: &str, body: &str| {
        let mut body = body.to_owned();
        replace_section(&mut body, "summary", &text);
        (title.to_owned(), body)
    };
    forge.edit_pull(number, renew).await?;
    Ok(EffectResult::Described)
}

async fn summary(job: &EffectInput, mirror: &Mirror, secrets: &Secrets) -> Result<String> {
    // The template is the base's, since a change could bring one of its own.
    let template = match mirror.resolve(&Mirror::tracking_ref(&job.run.base)).await? {
        Some(tip) => mirror.pull_template(&tip).await?.unwrap_or_default(),
        None => String::new(),
    };
    let account = Some(job.write_up.summary.as_str()).filter(|text| !text.is_empty());
    let text = in_template(account.unwrap_or(NO_ACCOUNT), &template);
    let parts = ["", "{{ text | prose(template) }}", ""];
    markdown::render_within(MAX_SUMMARY_CHARS, parts, context! { text, template }, secrets)
}

/// Puts an account under the template's first heading, unless it has followed the template itself.
fn in_template(account: &str, template: &str) -> String {
    let is_heading = |line: &&str| {
        line.starts_with('#') || (line.starts_with("**") && line.trim_end().ends_with("**"))
    };
    let label = |line: &str| line.rsplit("] ").next().unwrap_or_default().trim().to_owned();
    let mut parts = template.lines().filter(|line| is_heading(line) || line.contains("[ ] "));
    if parts.any(|part| account.lines().any(|line| label(line) == label(part))) {
        return account.to_owned();
    }
    // A heading that is followed by boxes asks for ticks, and not for prose.
    let mut start = 0;
    for line in template.split_inclusive('\n') {
        start += line.len();
        let (before, after) = template.split_at(start);
        let mut under = after.lines().take_while(|line| !is_heading(line));
        let is_in_comment = before.matches("<!--").count() > before.matches("-->").count();
        if is_heading(&line) && !is_in_comment && !under.any(|line| line.contains("[ ] ")) {
            return format!("{}\n\n{account}\n\n{}", before.trim_end(), after.trim_start());
        }
    }
    format!("{account}\n\n{template}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_goes_where_the_template_asks_for_prose() {
        let template = "## Type\n- [ ] Fix\n\n## What\n<!-- Say. -->\n## Checks\n- [ ] Tested\n";
        assert_eq!(
            in_template("It rounds.", template),
            "## Type\n- [ ] Fix\n\n## What\n\nIt rounds.\n\n<!-- Say. -->\n## Checks\n- [ ] Tested\n"
        );
        assert_eq!(in_template("It rounds.", "- [ ] Tested"), "It rounds.\n\n- [ ] Tested");
        for followed in ["## What\nIt rounds.", "It rounds.\n- [x] Tested"] {
            assert_eq!(in_template(followed, template), followed);
        }
    }
}
