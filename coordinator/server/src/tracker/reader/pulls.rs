//! Looking at agb's open pull requests: their commits in the mirror, and what the forge thinks of them.

use std::collections::{BTreeMap, BTreeSet};

use agb_core::{Checks, PullSnapshot};
use agb_forge::{Error, Forge, Repository};
use agb_git::{Mirror, Remote};
use agb_model::settings::ProjectEntry;
use agb_model::text::{digest, one_line};
use agb_model::{Branch, Commit, ForgeCheck, Globs, Remark, Review, Secrets, TicketId};
use agb_tracker::{Pull, visible};
use anyhow::Result;
use serde_json::json;

use super::change::{Change, Changes, Conflicts, EarlierBase};
use super::verdicts::Judge;
use super::{OwnWork, Reader, risk};
use crate::learn::corrections_in;
use crate::merge::trailers;

/// The base branch that the pull requests are against.
pub(crate) struct Base<'a> {
    pub(crate) branch: &'a Branch,
    pub(crate) tip: &'a Commit,
    pub(crate) mirror: &'a Mirror,
    pub(crate) remote: Remote,
    pub(crate) secrets: Secrets,
    pub(crate) entry: &'a ProjectEntry,
    pub(crate) repository: &'a Repository,
}

/// All that the forge and its people say of a head.
pub(crate) struct Opinions {
    checks: Vec<ForgeCheck>,
    reviews: Vec<Review>,
}

impl Opinions {
    pub(crate) async fn read(forge: &Forge, number: u64, head: &Commit) -> Result<Self, Error> {
        Ok(Self { checks: forge.checks_on(head).await?, reviews: forge.reviews_of(number).await? })
    }

    pub(crate) fn digest(&self) -> String {
        let checks: BTreeSet<_> =
            self.checks.iter().map(|check| json!([check.name, check.state]).to_string()).collect();
        let reviews: Vec<_> = self.reviews.iter().map(|review| review.id).collect();
        digest(&[&json!([checks, reviews]).to_string()])
    }
}

impl Reader<'_> {
    /// Returns a snapshot of each pull request, by issue. One that cannot be read does not affect
    /// the others.
    pub(crate) async fn pull_snapshots(
        &mut self,
        pulls: &mut BTreeMap<u64, Pull>,
        base: &Base<'_>,
        changes: &mut Changes,
    ) -> Result<BTreeMap<u64, Result<PullSnapshot, String>>> {
        let lagging = self.correct_heads(pulls, base).await?;
        changes.0.retain(|head, _| pulls.values().any(|pull| pull.tip.as_ref() == Some(head)));
        let mut snapshots = BTreeMap::new();
        let mut judge = None;
        for &issue in pulls.keys() {
            let snapshot = async {
                let judge = match &judge {
                    Some(judge) => judge,
                    None => judge.insert(Judge::new(self.forge, base).await?),
                };
                let mut snapshot = self.snapshot(issue, pulls, base, judge, changes).await?;
                if lagging.contains(&issue) {
                    snapshot.checks = Checks::HeadUnlisted;
                }
                anyhow::Ok(snapshot)
            };
            let snapshot = match snapshot.await {
                Err(error) if error.downcast_ref().is_some_and(Error::is_general) => {
                    return Err(error);
                }
                snapshot => snapshot.map_err(|error| format!("could not be read: {error:#}")),
            };
            snapshots.insert(issue, snapshot);
        }
        Ok(snapshots)
    }

    /// Gives each pull request the tip of its branch, and returns the issues of those for which the
    /// forge has listed another. After a push, GitHub can list the earlier head for minutes.
    async fn correct_heads(
        &self,
        pulls: &mut BTreeMap<u64, Pull>,
        base: &Base<'_>,
    ) -> Result<BTreeSet<u64>> {
        let mut lagging = BTreeSet::new();
        for (&issue, pull) in pulls {
            let known = self.known_issues.issues.get(&issue).and_then(|known| known.head.as_ref());
            if known.is_some_and(|known| pull.tip.as_ref() != Some(known))
                && let Some(tip) =
                    base.mirror.remote_tip(&base.remote, &self.project.branch_for(issue)?).await?
                && pull.tip.replace(tip) != pull.tip
            {
                lagging.insert(issue);
            }
        }
        Ok(lagging)
    }

    async fn snapshot(
        &mut self,
        issue: u64,
        open: &BTreeMap<u64, Pull>,
        base: &Base<'_>,
        judge: &Judge<'_>,
        changes: &mut Changes,
    ) -> Result<PullSnapshot> {
        let pull = &open[&issue];
        let number = pull.link.number;
        let (work, stack) = self.stack_of(issue, open, base).await?;
        let head = &work.head;
        let known = self.known_issues.issues.get(&issue).cloned().unwrap_or_default();
        let Base { tip, mirror, .. } = *base;
        let change = match changes.0.remove(head) {
            Some(change) if change.is_current(&work, mirror).await? => change,
            _ => self.change(issue, &work, mirror).await?,
        };
        let change = changes.0.entry(head.clone()).or_insert(change);
        let opinions = Opinions::read(self.forge, number, head).await?;
        let reviews = self.maintainers_reviews(&opinions.reviews).await?;

        let mut same_as = BTreeSet::from([head.clone()]);
        let mut is_sealed = change.is_sealed;
        if let Some(checked) = &known.checked
            && change.is_rebase_of(checked, mirror).await?
        {
            same_as.insert(checked.clone());
            // GitHub rebases the rest of a stack by itself, and the commit is still agb's own.
            is_sealed |= work.has_own_commit
                && change.commit == *head
                && !trailers::is_reworded(head, mirror).await?;
        }
        for other in known.approved.iter().chain(reviews.iter().flat_map(|review| &review.commit)) {
            let its_work = OwnWork::of(other, issue, self.project, tip, mirror);
            if change.is_rebase_of_head(other, its_work, mirror).await? {
                same_as.insert(other.clone());
            }
        }
        // What a stacked one was on has never been on the base, and is of no account once it has
        // been moved there.
        let has_left_stack = known.is_stacked && work.is_own_commit_on_base;
        let earlier = EarlierBase {
            fork_point: known.fork_point.as_ref().filter(|_| !has_left_stack),
            tip: self.known_issues.base.as_ref(),
        };
        // Only its own change is ever taken from a stacked one, so what is below that cannot matter.
        let has_lowers = stack.as_ref().is_some_and(|stack| !stack.is_empty());
        let is_base_rewritten = !has_lowers && earlier.is_rewritten(head, tip, mirror).await?;
        let Conflicts { for_forge, for_agb } = match stack {
            Some(_) => Conflicts::default(),
            None => change.conflicts_with(tip, mirror).await?,
        };
        let is_in_its_stack = stack.is_some() && self.project.is_stack_branch(&pull.base, issue);
        let is_retargeted = pull.base != base.branch.as_str() && !is_in_its_stack;
        let is_draft = pull.is_draft && stack.is_none();
        let obstacle = match is_draft && !self.project.pull_options.are_drafts {
            true => Some("it is a draft".to_owned()),
            false if !is_retargeted => None,
            false => Some(format!(
                "it is against {}, and not {}",
                one_line(&pull.base, 100),
                base.branch
            )),
        };
        let mut checks = judge.verdict(&opinions.checks, pull, change).await?;
        if checks == Checks::Passed
            && known.is_enqueued
            && known.head.as_ref() == Some(head)
            && let Some(removal) = self.forge.removal_from_queue(number).await?
        {
            checks = judge.verdict_of_queue(removal, change).await?;
        }
        Ok(PullSnapshot {
            number,
            head: head.clone(),
            checks,
            needs_rebase: is_sealed && !for_forge.is_empty(),
            conflicts: if is_sealed { for_agb } else { for_forge },
            risk: risk::of(&change.files, change.lines, &Globs::new(&base.entry.protected_paths)?),
            has_queue: judge.rules.has_queue || known.is_enqueued,
            change: change.commit.clone(),
            fork_point: Some(change.fork_point.clone()),
            stack,
            is_base_rewritten,
            is_retargeted,
            is_sealed,
            corrections: corrections_in(head, tip, mirror, &base.secrets).await?,
            is_head_own: trailers::is_sealed(head, mirror).await?,
            files: change.paths(),
            opinions: opinions.digest(),
            same_as,
            obstacle,
            is_draft,
            reviews,
        })
    }

    async fn change(&self, issue: u64, work: &OwnWork, mirror: &Mirror) -> Result<Change> {
        let change = Change::of(work, mirror).await?;
        // An approval may name this head when the branch has long moved on.
        let slug = TicketId::Issue { project: self.project.repo.clone(), number: issue }.slug();
        for kept in [&work.head, &change.commit] {
            mirror.set_ref(&slug.rescue_ref(kept), kept).await?;
        }
        Ok(change)
    }

    /// Returns the maintainers' reviews. Only one that asks for changes comes with its text.
    async fn maintainers_reviews(&mut self, all: &[Review]) -> Result<Vec<Review>> {
        let mut reviews = Vec::new();
        for review in all {
            if self.is_maintainer(&review.by).await? {
                let text = match visible(&review.text).trim() {
                    _ if review.approves => String::new(),
                    "" => Remark::NO_TEXT.to_owned(),
                    text => text.to_owned(),
                };
                reviews.push(Review { text, ..review.clone() });
            }
        }
        Ok(reviews)
    }
}
