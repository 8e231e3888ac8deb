//! Proposing lessons for a project's AGENTS.md, as a pull request that only a person merges.

use agb_core::Lesson;
use agb_forge::NewPull;
use agb_git::Push;
use agb_model::paths::SHARED_GUIDE;
use agb_model::text::{counted, digest};
use agb_model::{Advice, Branch, Source};
use agb_proto::v1;
use anyhow::{Result, bail, ensure};
use minijinja::context;

use super::commands::{find_project, with_ids};
use super::lapsing::{drop_lapsed, guide_at};
use crate::fleet::failover::primary;
use crate::merge::signer_for;
use crate::tracker::{markdown, scanner};
use crate::{ServerContext, views};

const HEADING: &str = "## Lessons";
const TEMPLATE: &str = include_str!("../../templates/lessons.md");

pub(crate) async fn propose_lessons(
    server: &ServerContext,
    v1::ProposeLessonsRequest { repo, ids }: v1::ProposeLessonsRequest,
) -> Result<v1::ProposedLessons> {
    let context = find_project(server, repo.unwrap_or_default()).await?;
    let mut kept = server.queries.lessons().await?;
    kept.retain(|kept| kept.lesson.repo == context.id);
    let spec = context.draft(Source::Burn, scanner::author(server).await)?;
    let mirror = &server.repos.get(&context.id).await?.mirror;
    let tip = context.fetch(&spec, mirror).await?;
    let live = drop_lapsed(server, kept, mirror, &tip).await?;
    let mut lessons = match ids.is_empty() {
        true => live.iter().filter(|lesson| lesson.is_lasting()).collect(),
        false => with_ids(&live, &ids)?,
    };
    ensure!(
        !lessons.is_empty(),
        "{} has no lasting lesson yet; to propose others, name their ids, which `agbctl lessons` lists",
        context.project.repo
    );
    lessons.sort_by_key(|lesson| (&lesson.advice.files, &lesson.id));

    let secrets = context.access.secrets();
    let lines: Vec<_> =
        lessons.iter().map(|lesson| secrets.mask(&line_for(&lesson.advice))).collect();
    let title = format!("Add {} to {SHARED_GUIDE}", counted(lessons.len(), "lesson"));
    // The same lessons find the same branch, and its pull request.
    let name =
        format!("{}lessons-{}", context.project.branch_prefix, &digest(&[&lines.concat()])[..8]);
    let branch: Branch = name.parse()?;
    let remote = context.access.remote(&context.project);
    let _permit = primary::write_permit(server).await?;
    if mirror.remote_tip(&remote, &branch).await?.is_none() {
        let guide = with_lessons(&guide_at(mirror, &tip).await?, &lines);
        let tree = mirror.tree_with_text(&tip, SHARED_GUIDE, guide).await?;
        let author = &spec.author;
        let mut message = format!("{title}\n");
        if spec.signs_off {
            message += &format!("\nSigned-off-by: {} <{}>\n", author.name, author.email);
        }
        let commit = match signer_for(server, &spec).await? {
            Some(signer) => mirror.commit_signed(&tree, &[&tip], author, &message, &signer).await?,
            None => mirror.commit(&tree, &tip, author, &message).await?,
        };
        match mirror.push(&remote, &branch, &commit, None).await? {
            Push::Done | Push::Stale => {}
            Push::Refused(why) => bail!("the forge has refused the branch {branch}: {why}"),
        }
    }

    let row = |lesson: &&Lesson| context! { text => lesson.advice.text, source => lesson.source.to_string(), uses => lesson.uses };
    let rows: Vec<_> = lessons.iter().map(row).collect();
    let body = markdown::render(["", TEMPLATE, ""], context! { lessons => rows }, &secrets)?;
    let pull = NewPull { head: name, base: spec.base.to_string(), title, body, is_draft: false };
    let url = context.access.forge.open_pull(&pull).await?.link.url;
    Ok(v1::ProposedLessons { url, lessons: lessons.into_iter().map(views::lesson).collect() })
}

fn line_for(Advice { text, files }: &Advice) -> String {
    let files: Vec<_> = files.iter().map(|file| format!("`{file}`")).collect();
    if files.is_empty() { format!("- {text}") } else { format!("- {}: {text}", files.join(", ")) }
}

/// Adds `lines` at the start of a guide's list of lessons, which it begins if there is none. The rest
/// stays as it is, line ends included.
fn with_lessons(guide: &str, lines: &[String]) -> String {
    let end = if guide.contains("\r\n") { "\r\n" } else { "\n" };
    let list = lines.join(end) + end;
    let mut parts: Vec<_> = guide.split_inclusive('\n').collect();
    let Some(heading) =
        parts.iter().position(|line| line.trim_start_matches('\u{feff}').trim_end() == HEADING)
    else {
        let gap = if guide.trim().is_empty() { String::new() } else { end.repeat(2) };
        return format!("{}{gap}{HEADING}{end}{end}{list}", guide.trim_end());
    };
    let rest = parts.split_off(heading + 1).concat();
    let rest = rest.trim_start_matches(['\r', '\n']);
    let gap = if rest.is_empty() || rest.starts_with("- ") { "" } else { end };
    format!("{}{end}{end}{list}{gap}{rest}", parts.concat().trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lessons_join_the_guides_own_list_however_it_was_saved() {
        for (guide, expected) in [
            ("", "## Lessons\n\n- New.\n"),
            ("# Shop", "# Shop\n\n## Lessons\n\n- New.\n"),
            ("# Shop\r\n", "# Shop\r\n\r\n## Lessons\r\n\r\n- New.\r\n"),
            ("\u{feff}## Lessons", "\u{feff}## Lessons\n\n- New.\n"),
            ("## Lessons\n\n- Old.\n\n## Tests\n", "## Lessons\n\n- New.\n- Old.\n\n## Tests\n"),
            ("## Lessons\n## Tests\n", "## Lessons\n\n- New.\n\n## Tests\n"),
        ] {
            assert_eq!(with_lessons(guide, &["- New.".to_owned()]), expected);
        }
    }
}
