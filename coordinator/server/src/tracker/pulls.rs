//! Looking at agb's open pull requests: their commits in the mirror, and what the forge thinks of them.

use std::collections::{BTreeMap, BTreeSet};

use agb_core::{Checks, PullSight};
use agb_forge::{Error, Forge, Rules};
use agb_git::{Mirror, Remote, Replay, Snapshot};
use agb_model::settings::ProjectEntry;
use agb_model::text::{digest, one_line, printable};
use agb_model::{
    Branch, CheckState, Commit, ForgeCheck, Globs, Identity, Review, Secrets, TicketId,
};
use agb_tracker::{Pull, visible};
use anyhow::{Context, Result};
use serde_json::json;

use super::{Reader, verdicts};
use crate::landing::is_sealed;

const MAX_LOG_BYTES: usize = 8 << 10;
const WORKFLOWS: [&str; 3] = [".github/workflows/*", ".gitea/workflows/*", ".forgejo/workflows/*"];

/// What the pull requests are against.
pub(crate) struct Base<'a> {
    pub(crate) branch: &'a Branch,
    pub(crate) tip: &'a Commit,
    pub(crate) mirror: &'a Mirror,
    pub(crate) remote: Remote,
    pub(crate) secrets: Secrets,
    pub(crate) entry: &'a ProjectEntry,
}

/// What git says of each head, kept from one scan to the next.
#[derive(Default)]
pub(crate) struct Changes(BTreeMap<Commit, Change>);

struct Change {
    commit: Commit,
    fork_point: Commit,
    is_sealed: bool,
    files: BTreeSet<String>,
    lines: usize,
    /// The tip that it was last tried on, and the files in which it conflicts with that.
    conflicts: Option<(Commit, Vec<String>)>,
    /// Whether it is a clean rebase of each of these.
    likenesses: BTreeMap<Commit, bool>,
    /// The end of each failed job's log.
    logs: BTreeMap<u64, String>,
}

/// All that the forge and its people say of a head.
pub(crate) struct Opinions {
    checks: Vec<ForgeCheck>,
    reviews: Vec<Review>,
}

/// What the base's rules hold a head to.
struct Demands {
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
            self.checks.iter().map(|it| json!([it.name, it.state]).to_string()).collect();
        let reviews: Vec<_> = self.reviews.iter().map(|review| review.id).collect();
        digest(&[&json!([checks, reviews]).to_string()])
    }
}

impl Reader<'_> {
    /// One that cannot be read holds only itself.
    pub(crate) async fn sights(
        &mut self,
        pulls: &BTreeMap<u64, Pull>,
        base: &Base<'_>,
        changes: &mut Changes,
    ) -> Result<BTreeMap<u64, Result<PullSight, String>>> {
        changes.0.retain(|head, _| pulls.values().any(|pull| pull.tip.as_ref() == Some(head)));
        let (mut sights, mut demands) = (BTreeMap::new(), None);
        for (&issue, pull) in pulls {
            let sight = async {
                let demands = match &demands {
                    Some(demands) => demands,
                    None => demands.insert(self.demands(base).await?),
                };
                self.sight(issue, pull, base, demands, changes).await
            };
            let sight = match sight.await {
                Err(error) if error.downcast_ref().is_some_and(Error::is_general) => {
                    return Err(error);
                }
                sight => sight.map_err(|error| format!("could not be read: {error:#}")),
            };
            sights.insert(issue, sight);
        }
        Ok(sights)
    }

    /// With no check named, a repository that seems to have CI must still have run some.
    async fn demands(&self, base: &Base<'_>) -> Result<Demands> {
        let Rules { required_checks: mut required, has_queue } =
            self.forge.rules_of(base.branch).await?;
        required.extend(base.entry.required_checks.iter().flatten().cloned());
        let snapshot = Snapshot::of(base.mirror, base.tip);
        let is_any_expected = base.entry.required_checks.is_none()
            && (!snapshot.lines("pull_request", &WORKFLOWS).await?.is_empty()
                || !self.forge.statuses_on(base.tip).await?.is_empty());
        Ok(Demands { required, is_any_expected, has_queue })
    }

    async fn sight(
        &mut self,
        issue: u64,
        pull: &Pull,
        base: &Base<'_>,
        demands: &Demands,
        changes: &mut Changes,
    ) -> Result<PullSight> {
        let (number, head) = (pull.link.number, pull.tip.as_ref().context("it has no head")?);
        let known = self.memory.issues.get(&issue).cloned().unwrap_or_default();
        let change = match changes.0.remove(head) {
            // A pull request may stay open for longer than the mirror keeps its work.
            Some(change)
                if base.mirror.has(head).await? && base.mirror.has(&change.commit).await? =>
            {
                change
            }
            _ => self.change(issue, head, base).await?,
        };
        let change = changes.0.entry(head.clone()).or_insert(change);
        let opinions = Opinions::read(self.forge, number, head).await?;
        let reviews = self.maintainers_reviews(number, &opinions.reviews, &known.answered).await?;

        let mut same_as = BTreeSet::from([head.clone()]);
        for other in known.vouched.iter().chain(reviews.iter().flat_map(|it| &it.commit)) {
            same_as.extend(change.is_rebase_of(other, base).await?.then(|| other.clone()));
        }
        let obstacle = match pull {
            Pull { is_draft: true, .. } => Some("it is a draft".to_owned()),
            _ if pull.base == base.branch.as_str() => None,
            _ => Some(format!(
                "it is against {}, and not {}",
                one_line(&pull.base, 100),
                base.branch
            )),
        };
        Ok(PullSight {
            number,
            head: head.clone(),
            checks: self.judge_checks(&opinions.checks, change, base, demands).await?,
            conflicts: change.conflicts_with(base).await?,
            risk: verdicts::risk(
                &change.files,
                change.lines,
                &Globs::new(&base.entry.protected_paths)?,
            ),
            has_queue: demands.has_queue,
            change: change.commit.clone(),
            is_sealed: change.is_sealed,
            files: change.files.clone(),
            opinions: opinions.digest(),
            same_as,
            obstacle,
            reviews,
        })
    }

    async fn change(&self, issue: u64, head: &Commit, base: &Base<'_>) -> Result<Change> {
        let mirror = base.mirror;
        if !mirror.has(head).await? {
            mirror.fetch_work(&base.remote, &self.project.branch_for(issue)?).await?;
        }
        let (commit, fork_point) = as_one_commit(head, base).await?;
        // An approval may name this head when the branch has long moved on.
        let slug = TicketId::Issue { project: self.project.repo.clone(), number: issue }.slug();
        for kept in [head, &commit] {
            mirror.set_ref(&slug.rescue_ref(kept), kept).await?;
        }
        let (conflicts, likenesses, logs) = Default::default();
        Ok(Change {
            is_sealed: commit == *head && is_sealed(head, mirror).await?,
            files: mirror.changed_files(&commit).await?,
            lines: mirror.changed_lines(&commit).await?,
            commit,
            fork_point,
            conflicts,
            likenesses,
            logs,
        })
    }

    /// Only one that asks for changes, and has not been answered, comes with its words.
    async fn maintainers_reviews(
        &mut self,
        number: u64,
        all: &[Review],
        answered: &BTreeSet<u64>,
    ) -> Result<Vec<Review>> {
        let mut reviews = Vec::new();
        for review in all {
            if !self.is_maintainer(&review.by).await? {
                continue;
            }
            let mut text = String::new();
            if !review.approves && !answered.contains(&review.id) {
                text = visible(&review.text);
                for (file, words) in self.forge.remarks_of(number, review.id).await? {
                    text += &format!("\n\nOn {}: {}", one_line(&file, 200), visible(&words));
                }
            }
            reviews.push(Review { text: text.trim().to_owned(), ..review.clone() });
        }
        Ok(reviews)
    }

    async fn judge_checks(
        &self,
        checks: &[ForgeCheck],
        change: &mut Change,
        base: &Base<'_>,
        demands: &Demands,
    ) -> Result<Checks> {
        let failed: Vec<_> = checks.iter().filter(|it| it.state == CheckState::Failed).collect();
        let Some(first) = failed.first() else {
            return Ok(verdicts::unfailed(checks, &demands.required, demands.is_any_expected));
        };
        let is = |checks: &[ForgeCheck], name: &str, state| {
            checks.iter().any(|check| check.name == name && check.state == state)
        };
        let before = self.forge.checks_on(&change.fork_point).await?;
        let Some(own) = failed.iter().find(|it| !is(&before, &it.name, CheckState::Failed)) else {
            let is_base_mended =
                is(&self.forge.checks_on(base.tip).await?, &first.name, CheckState::Passed);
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

impl Change {
    async fn conflicts_with(&mut self, Base { mirror, tip, .. }: &Base<'_>) -> Result<Vec<String>> {
        if let Some((_, files)) = self.conflicts.as_ref().filter(|(tried, _)| tried == *tip) {
            return Ok(files.clone());
        }
        let files = match mirror.replay(&self.commit, tip).await? {
            Replay::Clean(_) => Vec::new(),
            Replay::Conflict(files) => files,
        };
        Ok(self.conflicts.insert(((*tip).clone(), files)).1.clone())
    }

    /// Whether `other`, put where this stands, gives exactly this.
    async fn is_rebase_of(&mut self, other: &Commit, base: &Base<'_>) -> Result<bool> {
        let mirror = base.mirror;
        if !self.likenesses.contains_key(other) && mirror.has(other).await? {
            let replayed =
                mirror.replay(&as_one_commit(other, base).await?.0, &self.fork_point).await?;
            let is_same = replayed == Replay::Clean(mirror.tree_of(&self.commit).await?);
            self.likenesses.insert(other.clone(), is_same);
        }
        Ok(self.likenesses.get(other) == Some(&true))
    }
}

/// All that `head` has and the base lacks, and the commit of the base's that this is on.
async fn as_one_commit(
    head: &Commit,
    Base { mirror, tip, .. }: &Base<'_>,
) -> Result<(Commit, Commit)> {
    let fork_point = mirror.fork_point(head, tip).await?;
    if mirror.parent_of(head).await? == fork_point {
        return Ok((head.clone(), fork_point));
    }
    let tree = mirror.tree_of(head).await?;
    Ok((
        mirror.commit(&tree, &fork_point, &Identity::of_agb(), "A pull request\n").await?,
        fork_point,
    ))
}
