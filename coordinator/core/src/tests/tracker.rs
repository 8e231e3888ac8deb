//! A model tracker: the one project's issues, as scans read them and posts change them.

use std::collections::BTreeMap;

use agb_model::{
    AgentName, Approval, Bookmark, Command, Destination, PullLink, Rank, RunSpec, Source, TicketId,
    TicketSpec,
};

use super::fixtures::{self, START, commit};
use crate::{
    Core, Findings, News, Obstacle, Order, Post, PostFailure, PullEnd, ScanReport, Sighting, Swap,
};

pub(super) struct Tracker {
    pub(super) issues: BTreeMap<u64, Issue>,
    pub(super) spec: RunSpec,
    pub(super) base: &'static str,
    pub(super) commands: Vec<(u64, Command)>,
    pub(super) is_down: bool,
    /// Every post that was made.
    pub(super) posts: u32,
    events: u64,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Issue {
    /// The event that put its ready label on.
    pub(super) ready: Option<u64>,
    pub(super) is_parked: bool,
    pub(super) is_blocked: bool,
    pub(super) is_held: bool,
    pub(super) urgency: u8,
    pub(super) body: String,
    pub(super) claim: Option<AgentName>,
    pub(super) news: Option<News>,
    pub(super) pull: Option<PullLink>,
    /// Whether its last pull request was merged, and not just closed.
    pub(super) was_merged: bool,
}

impl Default for Tracker {
    fn default() -> Self {
        let spec = fixtures::issues(Source::Scan, &["1"]).spec;
        let (issues, commands) = Default::default();
        Self { issues, spec, base: "base", commands, is_down: false, posts: 0, events: 0 }
    }
}

fn ticket(number: u64) -> TicketSpec {
    fixtures::issues(Source::Scan, &[number.to_string()]).tickets.remove(0)
}

impl Tracker {
    pub(super) fn issue(&mut self, number: u64) -> &mut Issue {
        self.issues.entry(number).or_default()
    }

    pub(super) fn label(&mut self, number: u64) {
        self.events += 1;
        self.issue(number).ready = Some(self.events);
    }

    pub(super) fn scan(&mut self, core: &Core) -> (ScanReport, Option<Findings>) {
        let error = self.is_down.then(|| "502".to_owned());
        let is_read = !self.is_down && core.dispatches(&self.spec.destination.repo_id());
        (ScanReport { error, ..ScanReport::default() }, is_read.then(|| self.findings(core)))
    }

    pub(super) fn findings(&mut self, core: &Core) -> Findings {
        let Destination::Forge(project) = &self.spec.destination else { unreachable!() };
        let memory = core.memory_of(&self.spec.destination.repo_id(), &project.repo);
        let order =
            |(number, command)| Order { ticket: ticket(number).id, by: "owner".into(), command };
        let mut findings = Findings {
            spec: self.spec.clone(),
            forge_id: 41,
            base: Some(commit(self.base)),
            sightings: Vec::new(),
            departures: BTreeMap::new(),
            open_pulls: self.issues.values().flat_map(|it| &it.pull).map(|it| it.number).collect(),
            ended_pulls: BTreeMap::new(),
            orders: self.commands.drain(..).map(order).collect(),
            bookmark: Bookmark { since: START, read: [].into() },
        };
        for (&number, issue) in &self.issues {
            let (mut ticket, known) =
                (ticket(number), memory.issues.get(&number).cloned().unwrap_or_default());
            ticket.brief.body.clone_from(&issue.body);
            if known.pull.is_some() && issue.pull.is_none() {
                let end = if issue.was_merged {
                    PullEnd::Merged(commit(number))
                } else {
                    PullEnd::Closed
                };
                findings.ended_pulls.insert(ticket.id.clone(), end);
            }
            let Some(event) = issue.ready else {
                findings
                    .departures
                    .extend(known.is_watched.then(|| (ticket.id, "unlabelled".into())));
                continue;
            };
            let is_left_out = issue.is_held
                || (issue.is_parked && !known.is_parked)
                || (issue.pull.is_some() && !known.is_rework);
            let approval = Approval { event, at: START, text: String::new(), is_carried: false };
            findings.sightings.push(Sighting {
                ticket,
                rank: Rank { urgency: issue.urgency, ..Rank::nth(number) },
                obstacle: match is_left_out {
                    true => Some(Obstacle::LeftOut("left out".to_owned())),
                    false => issue.is_blocked.then(|| Obstacle::Waits("blocked".to_owned())),
                },
                approval: (!is_left_out).then_some(approval),
                pull: issue.pull.clone(),
                claims: issue.claim.iter().cloned().collect(),
            });
        }
        findings
    }

    pub(super) fn take(&mut self, post: &Post) -> Option<PostFailure> {
        let TicketId::Issue { number, .. } = post.ticket else { unreachable!() };
        if self.is_down {
            return Some(PostFailure { reason: "502".to_owned(), retry_after: None });
        }
        self.posts += 1;
        if post.swap == Some(Swap::Ready) && self.issue(number).ready.is_none() {
            self.label(number);
        }
        let issue = self.issue(number);
        issue.claim.clone_from(&post.claim);
        issue.news = post.notice.clone().map(|notice| notice.news).or(issue.news.take());
        match post.swap {
            Some(Swap::Park) => issue.is_parked |= issue.ready.take().is_some(),
            Some(Swap::Ready | Swap::Unpark) => issue.is_parked = false,
            None => {}
        }
        None
    }
}
