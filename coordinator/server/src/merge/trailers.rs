//! The trailers of agb's commits. They, and not agb's own memory, say which ticket a commit is for
//! and what it rests on. Every later release reads them, so none may change.

use agb_core::{EffectInput, Lower};
use agb_git::Mirror;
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

/// The trailer with the owner's name, if the run signs off.
pub(super) fn sign_off(job: &EffectInput) -> String {
    let Identity { name, email } = &job.run.author;
    if job.run.signs_off { format!("Signed-off-by: {name} <{email}>\n") } else { String::new() }
}

/// Returns `message` without the trailers that agb writes anew for each commit.
pub(super) fn without_own(message: &str, job: &EffectInput) -> String {
    let sign_off = sign_off(job);
    let is_own =
        |line: &str| line.starts_with("Agb-") || (!line.is_empty() && line == sign_off.trim_end());
    let lines = message.lines().enumerate().filter(|(index, line)| *index == 0 || !is_own(line));
    lines.map(|(_, line)| line).collect::<Vec<_>>().join("\n").trim_end().to_owned()
}

pub(super) fn of_lowers(lowers: &[Lower]) -> String {
    let line = |Lower { ticket, number, head }: &Lower| {
        format!("{LOWER_TRAILER}: {} {number} {head}\n", ticket.short())
    };
    lowers.iter().map(line).collect()
}

pub(super) fn seal(tree: &Tree) -> String {
    format!("{TREE_TRAILER}: {tree}")
}

/// Returns whether a commit is still exactly as agb made it.
pub(crate) async fn is_sealed(commit: &Commit, mirror: &Mirror) -> Result<bool> {
    let seal = seal(&mirror.tree_of(commit).await?);
    Ok(mirror.message_of(commit).await?.lines().any(|line| line == seal))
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

fn values_of<'a>(trailer: &str, message: &'a str) -> impl Iterator<Item = &'a str> {
    // The first line is an issue's title, which may read like anything.
    let lines = message.lines().skip(1);
    lines.filter_map(move |line| line.trim_end().strip_prefix(trailer)?.strip_prefix(": "))
}
