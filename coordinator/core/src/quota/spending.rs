//! What has been spent today and on each repository, and the daily limit in dollars.
//!
//! A cost is known only when its call has ended, so a limit stops the next call and never this one.

use std::sync::Arc;

use agb_model::{Callee, RepoId, Usage, Usd};
use serde::{Deserialize, Serialize};

use crate::accounts::DailyCost;
use crate::context::Context;
use crate::explain::{Stop, Wait};
use crate::table::{Changes, Row, Table};

#[derive(Clone)]
pub(crate) struct Spending {
    daily: DailyCost,
    projects: Table<ProjectUsage>,
}

/// All that has been spent on a repository, for as long as it has a run on record.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProjectUsage {
    pub repo: RepoId,
    pub usage: Usage,
}

impl Spending {
    pub(super) fn restore(daily: DailyCost, projects: Table<ProjectUsage>) -> Self {
        Self { daily, projects }
    }

    pub(super) fn collect_changes<Record: From<Arc<ProjectUsage>>>(
        &mut self,
        changes: &mut Changes<Record>,
    ) {
        self.projects.collect_changes(changes);
    }

    pub(crate) fn daily(&self) -> DailyCost {
        self.daily
    }

    pub(crate) fn today(&self, cx: &Context) -> Usd {
        self.daily.on(cx.today())
    }

    pub(crate) fn projects(&self) -> impl Iterator<Item = &ProjectUsage> {
        self.projects.iter()
    }

    pub(crate) fn check_daily_limit(&self, cx: &Context) -> Result<(), Wait> {
        match cx.settings.quota.max_daily_cost {
            Some(limit) if self.today(cx) >= limit => {
                Err(Wait::Stopped(Stop::DailyLimit { limit, until: cx.next_midnight() }))
            }
            _ => Ok(()),
        }
    }

    /// Charges a call to today, and to `repo` if it was for one. It returns the usage with its
    /// cost, which `[prices]` gives if the provider did not.
    pub(crate) fn charge(
        &mut self,
        callee: &Callee,
        mut usage: Usage,
        repo: Option<&RepoId>,
        cx: &Context,
    ) -> Usage {
        if usage.cost == Usd(0)
            && let Some(price) = cx.settings.prices.get(&callee.model)
        {
            usage.cost = price.of(usage);
        }
        self.daily.add(cx.today(), usage.cost);
        if let Some(repo) = repo {
            let mut total =
                self.projects.get(repo).map(|project| project.usage).unwrap_or_default();
            total += usage;
            self.projects.insert(ProjectUsage { repo: repo.clone(), usage: total });
        }
        usage
    }

    pub(crate) fn retain_projects(&mut self, is_kept: impl Fn(&RepoId) -> bool) {
        self.projects.remove_where(|project| !is_kept(&project.repo));
    }
}

impl Row for ProjectUsage {
    type Id = RepoId;
    const KIND: &'static str = "usage";

    fn id(&self) -> RepoId {
        self.repo.clone()
    }
}
