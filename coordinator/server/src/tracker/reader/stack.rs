//! Reading from its branch where a pull request's own work begins, and what it rests on.

use std::collections::BTreeMap;

use agb_core::{Fate, Lower, PullEnd};
use agb_git::{Mirror, Replay};
use agb_model::{Commit, Identity, Project, TicketId};
use agb_tracker::{Pull, PullState};
use anyhow::{Context, Result};

use super::{Base, Reader, Survey};
use crate::merge::trailers::{is_for_issue, lowers_in};

/// The part of a branch that is its pull request's own.
pub(crate) struct OwnWork {
    pub(crate) head: Commit,
    /// The commit below that part.
    pub(crate) floor: Commit,
    /// The pull requests whose work is in its history, and not by way of the base.
    pub(crate) lowers: Vec<Lower>,
    /// Whether it has a commit that agb made for its issue.
    pub(super) has_own_commit: bool,
    /// Whether the latest such commit was made on a commit of the base.
    pub(super) is_own_commit_on_base: bool,
}

impl OwnWork {
    /// Reads the branch of `issue` at `head`, with the base at `tip`.
    pub(crate) async fn of(
        head: &Commit,
        issue: u64,
        project: &Project,
        tip: &Commit,
        mirror: &Mirror,
    ) -> Result<Self> {
        let floor = mirror.fork_point(head, tip).await?;
        let mut work = Self {
            head: head.clone(),
            floor,
            lowers: Vec::new(),
            has_own_commit: false,
            is_own_commit_on_base: false,
        };
        let mut has_merged_base = false;
        for entry in mirror.log_beyond(head, tip).await? {
            let Some(below) = entry.parents.last() else { break };
            let is_on_base = mirror.is_in(below, tip).await?;
            if is_for_issue(&entry.message, issue) {
                work.has_own_commit = true;
                work.is_own_commit_on_base = is_on_base;
                if !is_on_base {
                    work.lowers = lowers_in(&entry.message, &project.repo);
                }
                // After a person has merged the base in, only the base is known not to be its own.
                if !work.lowers.is_empty() && !has_merged_base {
                    work.floor = below.clone();
                }
                break;
            }
            has_merged_base |= is_on_base && entry.parents.len() > 1;
        }
        Ok(work)
    }

    /// Returns all of it as one commit on its floor.
    pub(crate) async fn as_one_commit(&self, mirror: &Mirror) -> Result<Commit> {
        as_one_commit(&self.head, &self.floor, mirror).await
    }
}

/// Returns what `head` changes of `floor`, as one commit on that.
pub(super) async fn as_one_commit(
    head: &Commit,
    floor: &Commit,
    mirror: &Mirror,
) -> Result<Commit> {
    if mirror.parent_of(head).await? == *floor {
        return Ok(head.clone());
    }
    let tree = mirror.tree_of(head).await?;
    mirror.commit(&tree, floor, &Identity::of_agb(), "A pull request\n").await
}

impl Reader<'_> {
    /// Returns the own work of an issue's open pull request, and its stack if it has one. `open`
    /// has all of agb's open pull requests, by issue.
    pub(super) async fn stack_of(
        &self,
        issue: u64,
        open: &BTreeMap<u64, Pull>,
        base: &Base<'_>,
    ) -> Result<(OwnWork, Option<Vec<(Lower, Fate)>>)> {
        let pull = &open[&issue];
        let head = self.fetch_head(issue, pull, base).await?;
        let mut work = OwnWork::of(head, issue, self.project, base.tip, base.mirror).await?;

        let target = self.project.issue_of(&pull.base).filter(|target| *target != issue);
        if let Some((&target, lower)) = target.and_then(|target| open.get_key_value(&target))
            && work.lowers.iter().all(|known| known.number != lower.link.number)
        {
            // A person has stacked it. No head is on record, so agb rebases it, which records one.
            let lower_head = self.fetch_head(target, lower, base).await?;
            let shared = base.mirror.fork_point(head, lower_head).await?;
            if shared != *head && base.mirror.is_in(&work.floor, &shared).await? {
                work.floor = shared;
            }
            let ticket = TicketId::Issue { project: self.project.repo.clone(), number: target };
            work.lowers.push(Lower { ticket, number: lower.link.number, head: base.tip.clone() });
        }

        let mut stack = Vec::new();
        for lower in &work.lowers {
            stack.push((lower.clone(), self.fate_of(lower, open, base).await?));
        }
        let has_stacked_form =
            pull.is_described_as_stacked() && (pull.is_draft || pull.base != base.branch.as_str());
        Ok((work, Some(stack).filter(|stack| !stack.is_empty() || has_stacked_form)))
    }

    /// Corrects the survey for each pull request that was merged into another of agb's branches.
    pub(crate) async fn follow_diverted(&self, survey: &mut Survey, base: &Base<'_>) -> Result<()> {
        for (issue, pull) in &survey.merged_pulls {
            // A clump's pull request is on the branch of its lead, which is its lowest issue.
            let mut clump = survey.merged_pulls.iter().filter(|(_, other)| other.link == pull.link);
            let lead = clump.next().map_or(*issue, |(lead, _)| *lead);
            if self.project.is_stack_branch(&pull.base, lead) {
                let end = self.end_of_diverted(pull, lead, &survey.pulls, base).await?;
                survey.ended_pulls.insert(*issue, end);
            }
        }
        Ok(())
    }

    async fn end_of_diverted(
        &self,
        pull: &Pull,
        issue: u64,
        open: &BTreeMap<u64, Pull>,
        base: &Base<'_>,
    ) -> Result<PullEnd> {
        let Base { tip, mirror, .. } = *base;
        if let Some(commit) = merged_into_base(pull, base).await? {
            return Ok(PullEnd::Merged(commit.clone()));
        }
        let head = pull.tip.as_ref().context("it has no head")?;
        if !mirror.has(head).await? {
            // Its branch may be gone, and both forges keep this ref.
            let theirs = format!("refs/pull/{}/head", pull.link.number);
            let ticket = TicketId::Issue { project: self.project.repo.clone(), number: issue };
            mirror.fetch_ref(&base.remote, &theirs, &ticket.slug().rescue_ref(head)).await?;
        }
        let work = OwnWork::of(head, issue, self.project, tip, mirror).await?;
        let change = work.as_one_commit(mirror).await?;
        if mirror.replay(&change, tip).await? == Replay::Clean(mirror.tree_of(tip).await?) {
            return Ok(PullEnd::Merged(tip.clone()));
        }
        let is_in_lower_branch = self.project.issue_of(&pull.base).is_some();
        let carrier = work.lowers.into_iter().rfind(|lower| is_open(lower, open));
        Ok(match carrier.filter(|_| is_in_lower_branch) {
            Some(carrier) => PullEnd::Carried(carrier.ticket),
            None => PullEnd::Stranded(change),
        })
    }

    async fn fate_of(
        &self,
        lower: &Lower,
        open: &BTreeMap<u64, Pull>,
        base: &Base<'_>,
    ) -> Result<Fate> {
        if is_open(lower, open) {
            return Ok(Fate::Open);
        }
        let pull = match self.forge.pull(lower.number).await {
            Err(error) if error.is_absence() => return Ok(Fate::Closed),
            pull => pull?,
        };
        Ok(match merged_into_base(&pull, base).await? {
            Some(_) => Fate::Merged,
            None if pull.state == PullState::Open => Fate::Open,
            None => Fate::Closed,
        })
    }

    async fn fetch_head<'a>(
        &self,
        issue: u64,
        pull: &'a Pull,
        base: &Base<'_>,
    ) -> Result<&'a Commit> {
        let head = pull.tip.as_ref().context("it has no head")?;
        if !base.mirror.has(head).await? {
            base.mirror.fetch_work(&base.remote, &self.project.branch_for(issue)?).await?;
        }
        Ok(head)
    }
}

fn is_open(lower: &Lower, open: &BTreeMap<u64, Pull>) -> bool {
    open.values().any(|pull| pull.link.number == lower.number)
}

/// The commit as which a pull request is on the base. One that was merged with a whole stack of the
/// forge's own may still name the branch below it.
async fn merged_into_base<'a>(pull: &'a Pull, base: &Base<'_>) -> Result<Option<&'a Commit>> {
    let PullState::Merged(commit) = &pull.state else { return Ok(None) };
    let Base { branch, tip, mirror, .. } = *base;
    let is_on_base = pull.base == branch.as_str()
        || (mirror.has(commit).await? && mirror.is_in(commit, tip).await?);
    Ok(is_on_base.then_some(commit))
}
