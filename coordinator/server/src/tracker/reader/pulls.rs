//! Looking at agb's open pull requests: their commits in the mirror, and what the forge thinks of them.

use std::collections::{BTreeMap, BTreeSet};

use agb_core::{Checks, PullSnapshot};
use agb_forge::{Error, Forge, Repository, Rules};
use agb_git::{Mirror, Remote, Snapshot};
use agb_model::settings::ProjectEntry;
use agb_model::text::{digest, one_line, printable};
use agb_model::{Branch, CheckState, Commit, ForgeCheck, Globs, Review, Secrets, TicketId};
use agb_tracker::{Pull, visible};
use anyhow::Result;
use serde_json::json;

use super::change::{Change, Changes, Conflicts, EarlierBase};
use super::comments::CHANGES_REQUESTED;
use super::{OwnWork, Reader, risk, verdicts, workflows};
use crate::merge::trailers;

const MAX_LOG_BYTES: usize = 8 << 10;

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

/// The checks that the base's rules require of a head.
struct CheckRules {
    required: Vec<String>,
    is_any_expected: bool,
    has_queue: bool,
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
        pulls: &BTreeMap<u64, Pull>,
        base: &Base<'_>,
        changes: &mut Changes,
    ) -> Result<BTreeMap<u64, Result<PullSnapshot, String>>> {
        changes.0.retain(|head, _| pulls.values().any(|pull| pull.tip.as_ref() == Some(head)));
        let mut snapshots = BTreeMap::new();
        let mut rules = None;
        for &issue in pulls.keys() {
            let snapshot = async {
                let rules = match &rules {
                    Some(rules) => rules,
                    None => rules.insert(self.check_rules(base).await?),
                };
                self.snapshot(issue, pulls, base, rules, changes).await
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

    /// Reads which checks are required. If the settings name none, a repository that seems to have
    /// CI must still have run some.
    async fn check_rules(&self, base: &Base<'_>) -> Result<CheckRules> {
        let Rules { required_checks: mut required, has_queue, .. } =
            self.forge.rules_of(base.branch).await?;
        required.extend(base.entry.required_checks.iter().flatten().cloned());
        let is_any_expected = base.entry.required_checks.is_none()
            && (self.runs_workflow(base).await?
                || !self.forge.statuses_on(base.tip).await?.is_empty());
        Ok(CheckRules { required, is_any_expected, has_queue })
    }

    /// Whether the forge starts a workflow for a pull request. A repository may have been copied from
    /// one that does, together with its files.
    async fn runs_workflow(&self, base: &Base<'_>) -> Result<bool> {
        let files = workflows::started_by_pulls(&Snapshot::of(base.mirror, base.tip)).await?;
        if files.is_empty() {
            return Ok(false);
        }
        let folders = self.forge.workflow_folders(base.repository).await?;
        Ok(files.iter().any(|file| folders.iter().any(|folder| file.starts_with(folder))))
    }

    async fn snapshot(
        &mut self,
        issue: u64,
        open: &BTreeMap<u64, Pull>,
        base: &Base<'_>,
        rules: &CheckRules,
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
        Ok(PullSnapshot {
            number,
            head: head.clone(),
            checks: self.judge_checks(&opinions.checks, change, base, rules).await?,
            needs_rebase: is_sealed && !for_forge.is_empty(),
            conflicts: if is_sealed { for_agb } else { for_forge },
            risk: risk::of(&change.files, change.lines, &Globs::new(&base.entry.protected_paths)?),
            has_queue: rules.has_queue,
            change: change.commit.clone(),
            fork_point: Some(change.fork_point.clone()),
            stack,
            is_base_rewritten,
            is_retargeted,
            is_sealed,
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
                    "" => CHANGES_REQUESTED.to_owned(),
                    text => text.to_owned(),
                };
                reviews.push(Review { text, ..review.clone() });
            }
        }
        Ok(reviews)
    }

    async fn judge_checks(
        &self,
        checks: &[ForgeCheck],
        change: &mut Change,
        base: &Base<'_>,
        rules: &CheckRules,
    ) -> Result<Checks> {
        let failed: Vec<_> =
            checks.iter().filter(|check| check.state == CheckState::Failed).collect();
        let Some(first) = failed.first() else {
            return Ok(verdicts::unfailed(checks, &rules.required, rules.is_any_expected));
        };
        let has_state = |checks: &[ForgeCheck], name: &str, state| {
            checks.iter().any(|check| check.name == name && check.state == state)
        };
        let before = self.forge.checks_on(&change.fork_point).await?;
        let Some(own) =
            failed.iter().find(|check| !has_state(&before, &check.name, CheckState::Failed))
        else {
            let is_base_mended =
                has_state(&self.forge.checks_on(base.tip).await?, &first.name, CheckState::Passed);
            return Ok(Checks::Inherited { name: one_line(&first.name, 100), is_base_mended });
        };
        if let Some(job) = own.job.filter(|job| !change.logs.contains_key(job)) {
            change
                .logs
                .insert(job, self.forge.log_of(job, MAX_LOG_BYTES).await.unwrap_or_default());
        }
        let log = own.job.and_then(|job| change.logs.get(&job)).filter(|log| !log.is_empty());
        let log = printable(&base.secrets.mask(log.unwrap_or(&own.summary)));
        let end = &log[log.ceil_char_boundary(log.len().saturating_sub(MAX_LOG_BYTES))..];
        Ok(Checks::Failed { name: one_line(&own.name, 100), log: end.to_owned() })
    }
}
