//! The trailers of agb's commits. They, and not agb's own memory, say which ticket a commit is for
//! and what it rests on. Every later release reads them, so none may change.

use std::collections::BTreeSet;

use agb_core::{EffectInput, Lower};
use agb_git::Mirror;
use agb_model::text::digest;
use agb_model::{Commit, Identity, RepoName, TicketId, Tree};
use anyhow::Result;

use super::tickets;

pub(crate) const TRAILER: &str = "Agb-Ticket";
/// A plan's or a sweep's commit has this trailer, with the fingerprint of what its ticket asked
/// for.
pub(crate) const FINGERPRINT_TRAILER: &str = "Agb-Fingerprint";
/// A sweep's commit has this trailer, with its ticket and that ticket's target.
pub(crate) const TARGET_TRAILER: &str = "Agb-Target";
/// A pull request's commit has this trailer, with its tree. If anyone amends the commit, the two no
/// longer match.
const TREE_TRAILER: &str = "Agb-Tree";
/// A pull request's commit has this trailer, with a digest of its author and its message.
const WORDING_TRAILER: &str = "Agb-Wording";
/// The commit that `agbctl checkout` makes has this trailer, with the change that its ticket's pull
/// request had then.
pub const PUBLISHED_TRAILER: &str = "Agb-Published";
/// A stacked commit has this trailer for each pull request whose work is in its last parent, with
/// the numbers of that one's issue and of itself, and its head.
const LOWER_TRAILER: &str = "Agb-Rests-On";

/// The trailers that say what a job's commit is for.
pub(super) fn of_job(job: &EffectInput) -> String {
    let target = job
        .brief
        .target
        .iter()
        .map(|target| format!("{TARGET_TRAILER}: {} {target}\n", job.ticket));
    let fingerprint = matches!(job.ticket, TicketId::Entry { .. })
        .then(|| format!("{FINGERPRINT_TRAILER}: {}\n", job.brief.fingerprint()));
    let tickets = tickets(job).map(|ticket| format!("{TRAILER}: {ticket}\n"));
    tickets.chain(target).chain(fingerprint).collect()
}

/// The trailers that name people: those of `credits` who are not the owner, and the owner's sign-off.
pub(super) fn of_people(job: &EffectInput, credits: &BTreeSet<String>) -> String {
    let Identity { name, email } = &job.run.author;
    let others = credits.iter().filter(|line| !line.ends_with(&format!("<{email}>"))).cloned();
    let sign_off = job.run.signs_off.then(|| format!("Signed-off-by: {name} <{email}>"));
    others.chain(sign_off).map(|line| line + "\n").collect()
}

/// Returns `message` without the trailers that agb writes anew for each commit.
pub(super) fn without_own(message: &str, job: &EffectInput) -> String {
    let people = of_people(job, &job.credits);
    let is_own = |line: &str| line.starts_with("Agb-") || people.lines().any(|own| own == line);
    let lines = message.lines().enumerate().filter(|(index, line)| *index == 0 || !is_own(line));
    lines.map(|(_, line)| line).collect::<Vec<_>>().join("\n").trim_end().to_owned()
}

pub(super) fn of_lowers(lowers: &[Lower]) -> String {
    let line = |Lower { ticket, number, head }: &Lower| {
        format!("{LOWER_TRAILER}: {} {number} {head}\n", ticket.short())
    };
    lowers.iter().map(line).collect()
}

/// The trailers by which a later change to a commit with this `message` shows.
pub(super) fn seal(tree: &Tree, author: &Identity, message: &str) -> String {
    format!("{TREE_TRAILER}: {tree}\n{WORDING_TRAILER}: {}\n", wording(author, message))
}

/// Returns whether a commit is still exactly as agb made it.
pub(crate) async fn is_sealed(commit: &Commit, mirror: &Mirror) -> Result<bool> {
    let (tree, message) = (mirror.tree_of(commit).await?, mirror.message_of(commit).await?);
    let has_its_tree = values_of(TREE_TRAILER, &message).any(|sealed| sealed == tree.as_str());
    Ok(has_its_tree && !is_reworded(commit, mirror).await?)
}

/// Returns whether somebody has given a commit of agb's another message or another author.
pub(crate) async fn is_reworded(commit: &Commit, mirror: &Mirror) -> Result<bool> {
    let message = mirror.message_of(commit).await?;
    let present = wording(&mirror.author_of(commit).await?, &message);
    Ok(values_of(WORDING_TRAILER, &message).any(|sealed| sealed != present))
}

/// git tidies the spaces of a message and the punctuation of a name, so those do not count.
fn wording(Identity { name, email }: &Identity, message: &str) -> String {
    let author = format!("{name}{email}").replace(|letter: char| !letter.is_alphanumeric(), "");
    let lines = message.lines().filter(|line| !line.starts_with("Agb-"));
    let words: Vec<_> = lines.flat_map(str::split_whitespace).collect();
    digest(&[&author, &words.join(" ")])[..12].to_owned()
}

/// Whether `message` is that of a commit for `issue`, under whatever name the repository had then.
pub(crate) fn is_for_issue(message: &str, issue: u64) -> bool {
    values_of(TRAILER, message).any(|ticket| ticket.ends_with(&format!("#{issue}")))
}

pub(crate) fn lowers_in(message: &str, project: &RepoName) -> Vec<Lower> {
    let lower = |value: &str| {
        let [issue, number, head] = value.split(' ').collect::<Vec<_>>()[..] else { return None };
        let ticket = TicketId::Issue { project: project.clone(), number: issue.parse().ok()? };
        Some(Lower { ticket, number: number.parse().ok()?, head: head.parse().ok()? })
    };
    values_of(LOWER_TRAILER, message).filter_map(lower).collect()
}

pub(crate) fn values_of<'a>(trailer: &str, message: &'a str) -> impl Iterator<Item = &'a str> {
    // The first line is an issue's title, which may read like anything.
    let lines = message.lines().skip(1);
    lines.filter_map(move |line| line.trim_end().strip_prefix(trailer)?.strip_prefix(": "))
}
