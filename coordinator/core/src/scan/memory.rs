//! What the core knows of a project's issues, for whoever is about to read its tracker.

use std::collections::{BTreeMap, BTreeSet};

use agb_model::{AgentName, Approval, Bookmark, Commit, PullLink, RepoId, RepoName, TicketId};

use crate::{Core, Ticket};

#[derive(Debug, Clone, Default)]
pub struct Memory {
    /// The machines whose claim labels are agb's own.
    pub machines: BTreeSet<AgentName>,
    pub bookmark: Option<Bookmark>,
    pub issues: BTreeMap<u64, Known>,
}

#[derive(Debug, Clone, Default)]
pub struct Known {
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
    /// The commits that were approved or checked, which its pull request may be a rebase of.
    pub vouched: Vec<Commit>,
    /// The reviews whose words agb has taken in.
    pub answered: BTreeSet<u64>,
}

impl Core {
    pub fn memory_of(&self, repo: &RepoId, name: &RepoName) -> Memory {
        let known = |ticket: &Ticket| {
            let TicketId::Issue { project, number } = &ticket.id else { return None };
            let tracking = &ticket.tracking;
            let checked = ticket.judged.iter().map(|judged| &judged.evidence.commit);
            let known = Known {
                is_watched_while_parked: ticket.is_watched_while_parked(),
                is_asking: self.tickets[&self.lead_of(&ticket.id)].is_asking(),
                vouched: checked.chain(tracking.proposal.approved_head()).cloned().collect(),
                answered: tracking.proposal.answered().clone(),
                is_watched: tracking.is_listed || self.bar_on(ticket).is_some(),
                is_parked: ticket.state.is_parked(),
                approval: tracking.approval.clone(),
                pull: tracking.pull.clone(),
                is_rework: tracking.pull.is_some() && ticket.delivery().is_none(),
            };
            (project == name).then_some((*number, known))
        };
        Memory {
            machines: self.machines(),
            bookmark: self.scans.get(repo).and_then(|scans| scans.bookmark.clone()),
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
