//! The labelled issues that are not agb's to build, as far as the tracker's lists show it.

use std::collections::{BTreeMap, BTreeSet};

use agb_model::AgentName;
use agb_model::settings::Labels;

use crate::{Bucket, Issue, Pull, Site, closing};

/// Decides which labelled issues are excluded.
pub struct ExclusionRules<'a> {
    labels: &'a Labels,
    machines: &'a BTreeSet<AgentName>,
    /// The open pull requests that close each issue.
    closers: BTreeMap<u64, Vec<u64>>,
}

impl<'a> ExclusionRules<'a> {
    /// `machines` are the fleet's machines, and `pulls` are the open pull requests.
    pub fn new(
        labels: &'a Labels,
        machines: &'a BTreeSet<AgentName>,
        pulls: &[Pull],
        site: &Site,
    ) -> Self {
        let mut closers = BTreeMap::<_, Vec<_>>::new();
        for pull in pulls {
            for issue in closing::closed_by(pull, site) {
                closers.entry(issue).or_default().push(pull.link.number);
            }
        }
        Self { labels, machines, closers }
    }

    /// The machines of this fleet that an issue's labels name.
    pub fn own_claims(&self, issue: &Issue) -> Vec<AgentName> {
        let claims = issue.labels_under(&self.labels.claimed);
        claims.filter_map(|(_, name)| self.machine(name)).cloned().collect()
    }

    /// Why `issue` is left out. `was_parked` says that agb parked it, so that its ready label has
    /// been put back since. `own` is agb's pull request for it, which does not count.
    pub fn exclusion(
        &self,
        issue: &Issue,
        was_parked: bool,
        own: Option<u64>,
    ) -> Option<(Bucket, String)> {
        let Labels { hold, parked, claimed, spec, .. } = self.labels;
        let mut holds = hold.iter().chain((!was_parked).then_some(parked));
        let mut closers = self.closers.get(&issue.number).into_iter().flatten();
        let reason = if issue.is_pull {
            "it is a pull request".to_owned()
        } else if let Some(label) = holds.find(|label| issue.has(label)) {
            format!("it is labelled {label}")
        } else if issue.is_assigned {
            "it is assigned to someone".to_owned()
        } else if let Some((label, _)) =
            issue.labels_under(claimed).find(|(_, name)| self.machine(name).is_none())
        {
            format!("another tool has labelled it {label}")
        } else if let Some(pull) = closers.find(|pull| Some(**pull) != own) {
            format!("the open pull request #{pull} closes it")
        } else {
            let reason = format!("it is labelled {spec}, and only its slices are built");
            return issue.has(spec).then_some((Bucket::Spec, reason));
        };
        Some((Bucket::Excluded, reason))
    }

    fn machine(&self, name: &str) -> Option<&AgentName> {
        self.machines.iter().find(|machine| machine.as_str().eq_ignore_ascii_case(name))
    }
}
