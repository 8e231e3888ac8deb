//! Looking at agb's open pull requests: their commits in the mirror, and what the forge thinks of them.

use std::collections::{BTreeMap, BTreeSet};

use agb_core::{Checks, PullSnapshot};
use agb_forge::{Error, Forge, Rules};
use agb_git::{Mirror, Remote, Snapshot};
use agb_model::settings::ProjectEntry;
use agb_model::text::{digest, one_line, printable};
use agb_model::{Branch, CheckState, Commit, ForgeCheck, Globs, Review, Secrets, TicketId};
use agb_tracker::{Pull, visible};
use anyhow::{Context, Result};
use serde_json::json;

use super::change::{Change, Changes, EarlierBase};
use super::{Reader, risk, verdicts};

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
    ) -> Result<BTreeMap<u64, Result<PullSnapshot, String>>> {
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
    ) -> Result<PullSnapshot> {
        let (number, head) = (pull.link.number, pull.tip.as_ref().context("it has no head")?);
        let known = self.memory.issues.get(&issue).cloned().unwrap_or_default();
        let Base { tip, mirror, .. } = *base;
        let change = match changes.0.remove(head) {
            Some(change) if change.is_current(head, tip, mirror).await? => change,
            _ => self.change(issue, head, base).await?,
        };
        let change = changes.0.entry(head.clone()).or_insert(change);
        let opinions = Opinions::read(self.forge, number, head).await?;
        let reviews = self.maintainers_reviews(number, &opinions.reviews, &known.answered).await?;

        let mut same_as = BTreeSet::from([head.clone()]);
        if let Some(checked) = &known.checked
            && change.is_rebase_of(checked, mirror).await?
        {
            same_as.insert(checked.clone());
        }
        for other in known.approved.iter().chain(reviews.iter().flat_map(|review| &review.commit)) {
            if change.is_rebase_of_head(other, tip, mirror).await? {
                same_as.insert(other.clone());
            }
        }
        let earlier =
            EarlierBase { fork_point: known.fork_point.as_ref(), tip: self.memory.base.as_ref() };
        let is_retargeted = pull.base != base.branch.as_str();
        let obstacle = match pull {
            Pull { is_draft: true, .. } => Some("it is a draft".to_owned()),
            _ if !is_retargeted => None,
            _ => Some(format!(
                "it is against {}, and not {}",
                one_line(&pull.base, 100),
                base.branch
            )),
        };
        Ok(PullSnapshot {
            number,
            head: head.clone(),
            checks: self.judge_checks(&opinions.checks, change, base, demands).await?,
            conflicts: change.conflicts_with(tip, mirror).await?,
            risk: risk::of(&change.files, change.lines, &Globs::new(&base.entry.protected_paths)?),
            has_queue: demands.has_queue,
            change: change.commit.clone(),
            fork_point: Some(change.fork_point.clone()),
            is_base_rewritten: earlier.is_rewritten(head, tip, mirror).await?,
            is_retargeted,
            is_sealed: change.is_sealed,
            files: change.paths(),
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
        let change = Change::of(head, base.tip, mirror).await?;
        // An approval may name this head when the branch has long moved on.
        let slug = TicketId::Issue { project: self.project.repo.clone(), number: issue }.slug();
        for kept in [head, &change.commit] {
            mirror.set_ref(&slug.rescue_ref(kept), kept).await?;
        }
        Ok(change)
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
