//! What the core knows of a project's issues, for whoever is about to read its tracker.

use std::collections::{BTreeMap, BTreeSet};

use agb_model::{AgentName, Approval, Bookmark, Commit, PullLink, RepoId, RepoName, TicketId};

use crate::{Core, Ticket};

#[derive(Debug, Clone, Default)]
pub struct KnownIssues {
    /// The machines whose claim labels are agb's own.
    pub machines: BTreeSet<AgentName>,
    pub bookmark: Option<Bookmark>,
    /// The tip of the base at the last scan.
    pub base: Option<Commit>,
    pub issues: BTreeMap<u64, KnownIssue>,
}

#[derive(Debug, Clone, Default)]
pub struct KnownIssue {
    /// Whether it matters if the issue turns out to be closed or unlabelled.
    pub is_watched: bool,
    pub is_parked: bool,
    pub approval: Option<Approval>,
    pub pull: Option<PullLink>,
    /// Whether that pull request is to be built again.
    pub is_rework: bool,
    /// Whether it is parked, and it matters if it turns out to be closed.
    pub is_watched_while_parked: bool,
    /// Whether a comment would answer its clump's question.
    pub is_asking: bool,
    /// The commit that agb has evidence on, which its pull request may be a rebase of.
    pub checked: Option<Commit>,
    /// The head that was approved by a command, which it may be a rebase of too.
    pub approved: Option<Commit>,
    /// The commit of the base that its pull request was last known to be on.
    pub fork_point: Option<Commit>,
    /// The reviews whose words agb has taken in.
    pub answered: BTreeSet<u64>,
}

impl Core {
    pub fn known_issues(&self, repo: &RepoId, name: &RepoName) -> KnownIssues {
        let known = |ticket: &Ticket| {
            let TicketId::Issue { project, number } = &ticket.id else { return None };
            let tracking = &ticket.tracking;
            let known = KnownIssue {
                is_watched_while_parked: ticket.is_watched_while_parked(),
                is_asking: self.tickets[&self.lead_of(&ticket.id)].is_asking(),
                checked: ticket.judged.as_ref().map(|judged| judged.evidence.commit.clone()),
                approved: tracking.proposal.approved_head().cloned(),
                fork_point: tracking.proposal.fork_point().cloned(),
                answered: tracking.proposal.answered().clone(),
                is_watched: tracking.is_listed || self.bar_on(ticket).is_some(),
                is_parked: ticket.state.is_parked(),
                approval: tracking.approval.clone(),
                pull: tracking.pull.clone(),
                is_rework: tracking.pull.is_some() && ticket.delivery().is_none(),
            };
            (project == name).then_some((*number, known))
        };
        KnownIssues {
            machines: self.machines(),
            bookmark: self.scans.get(repo).and_then(|scans| scans.bookmark.clone()),
            base: self.scans.get(repo).and_then(|scans| scans.base.clone()),
            issues: self.tickets.iter().filter_map(known).collect(),
        }
    }

    /// The fleet's, and any that has left it with a claim still to be taken off.
    pub fn machines(&self) -> BTreeSet<AgentName> {
        let agents = self.agents.iter().map(|agent| &agent.name);
        let members = self.members.iter().map(|member| &member.name);
        let claimed = self.posts.iter().flat_map(|post| &post.claimed_before);
        agents.chain(members).chain(claimed).cloned().collect()
    }
}
