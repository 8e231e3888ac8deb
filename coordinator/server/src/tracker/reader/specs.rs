//! Finding the spec that an issue is a slice of.
//!
//! A spec's text reaches a model too. So a maintainer must have written it, or have labelled it ready.

use std::collections::BTreeMap;

use agb_forge::Error;
use agb_model::TicketSpec;
use agb_tracker::{Issue, Site, make_slice, part_of};

use super::Reader;
use super::survey::isolate_error;

/// What one survey has found so far.
pub(super) struct Specs {
    /// Each issue that another is part of, if it is a spec.
    parents: BTreeMap<u64, Option<Issue>>,
    /// The spec of each sub-issue, and its place there.
    sub_issues: BTreeMap<u64, (u64, u64)>,
}

impl Reader<'_> {
    /// Reads the open specs and their sub-issues. `labelled` are the issues that have the ready
    /// label.
    pub(super) async fn specs(&self, labelled: &[Issue]) -> Result<Specs, Error> {
        let mut specs = Specs { parents: BTreeMap::new(), sub_issues: BTreeMap::new() };
        let mut open: Vec<_> =
            labelled.iter().filter(|issue| issue.has(&self.labels.spec)).cloned().collect();
        if labelled.iter().any(|issue| issue.has_parent) {
            open = self.forge.issues_labelled(&self.labels.spec).await?;
        }
        for spec in open {
            let slices =
                isolate_error(self.forge.sub_issues_of(spec.number).await)?.unwrap_or_default();
            specs
                .sub_issues
                .extend(slices.into_iter().zip((0..).map(|place| (spec.number, place))));
            specs.parents.insert(spec.number, Some(spec));
        }
        Ok(specs)
    }

    /// Whether a maintainer has written an issue, or has labelled it ready as it reads now.
    pub(super) async fn is_trusted(&mut self, issue: &Issue) -> Result<bool, Error> {
        Ok(self.is_maintainer(&issue.author).await?
            || (issue.has(&self.labels.ready)
                && self.judge(issue, None).await?.objection.is_none()))
    }

    /// Makes `ticket` a slice of its spec, if it has one. The inner error says why the issue is not
    /// to be built, in words that follow "it".
    pub(super) async fn add_spec(
        &mut self,
        ticket: &mut TicketSpec,
        issue: &Issue,
        site: &Site,
        specs: &mut Specs,
    ) -> Result<Result<(), String>, Error> {
        let in_body = || Some((part_of(issue, site)?, issue.number));
        let found = specs.sub_issues.get(&issue.number).copied().or_else(in_body);
        let Some((number, position)) = found else { return Ok(Ok(())) };
        let known = match specs.parents.get(&number) {
            Some(known) => known.clone(),
            None => match self.forge.issue(number).await {
                Err(error) if error.is_absence() => None,
                parent => Some(parent?).filter(|parent| parent.has(&self.labels.spec)),
            },
        };
        let Some(spec) = specs.parents.entry(number).or_insert(known) else { return Ok(Ok(())) };
        if !self.is_trusted(spec).await? {
            let author = &spec.author;
            let ready = &self.labels.ready;
            return Ok(Err(format!(
                "is part of #{number}, which {author} wrote; read that, and label it {ready}"
            )));
        }
        ticket.is_by_maintainers &= self.is_maintainer(&spec.author).await?;
        make_slice(ticket, spec, position);
        Ok(Ok(()))
    }
}
