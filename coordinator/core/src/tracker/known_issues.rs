//! What the core knows of a project's issues, for whoever is about to read its tracker.

use std::collections::{BTreeMap, BTreeSet};

use agb_model::{AgentName, Approval, Bookmark, CommentId, Commit, PullLink};

use super::Posts;
use crate::fleet::Fleet;
use crate::learn::WatchedMerge;
use crate::work::{self, AskedQuestion, Run, State, Ticket, Workload};

#[derive(Debug, Clone, Default)]
pub struct KnownIssues {
    /// The machines whose claim labels are agb's own.
    pub machines: BTreeSet<AgentName>,
    /// How far the scans have read the project's comments.
    pub bookmark: Option<Bookmark>,
    /// The tip of the base at the last scan.
    pub base: Option<Commit>,
    pub issues: BTreeMap<u64, KnownIssue>,
    /// The merges that are watched for a revert, oldest first.
    pub merges: Vec<WatchedMerge>,
}

#[derive(Debug, Clone, Default)]
pub struct KnownIssue {
    /// Whether it matters if the issue turns out to be closed or unlabelled.
    pub is_watched: bool,
    pub is_parked: bool,
    /// Whether a running run has it.
    pub is_wanted: bool,
    /// Whether it lacks only its turn and a slot.
    pub is_startable: bool,
    pub approval: Option<Approval>,
    pub pull: Option<PullLink>,
    /// Whether that pull request is to be built again.
    pub is_rework: bool,
    /// Whether it has been handed to a person, and leaves the inbox if it turns out to be closed.
    pub is_watched_while_parked: bool,
    /// Whether a comment would answer its clump's question.
    pub is_asking: bool,
    /// Its builder's question, if that has options to tick.
    pub choice: Option<AskedQuestion>,
    /// The commit that agb has evidence on, which its pull request may be a rebase of.
    pub checked: Option<Commit>,
    /// The head that was approved by a command, which it may be a rebase of too.
    pub approved: Option<Commit>,
    /// The commit of the base that its pull request was last known to be on.
    pub fork_point: Option<Commit>,
    /// Whether that pull request was last known to rest on others.
    pub is_stacked: bool,
    /// The latest head that it is known to have had.
    pub head: Option<Commit>,
    /// Whether agb has put that head in the forge's merge queue.
    pub is_enqueued: bool,
    /// The comments that agb has acted on already.
    pub heard: BTreeSet<CommentId>,
}

pub(crate) fn known_issue(ticket: &Ticket, work: &Workload, env: work::Env) -> KnownIssue {
    let issue = &ticket.issue;
    let lead = &work.tickets()[work.tickets().lead_of(&ticket.id)];
    KnownIssue {
        is_watched: issue.is_listed || work.bar_on(ticket, env).is_some(),
        is_wanted: work.runs_of(ticket).any(Run::is_running),
        is_startable: *ticket.state() == State::Ready
            && issue.bar.is_none()
            && ticket.hold.collision.is_none(),
        is_parked: ticket.state().is_handed_over(),
        approval: issue.approval.clone(),
        pull: issue.pull.clone(),
        is_rework: issue.pull.is_some() && ticket.delivery().is_none(),
        is_watched_while_parked: ticket.is_watched_while_parked(),
        choice: ticket.open_question().filter(|asked| !asked.question.options.is_empty()),
        is_asking: lead.is_asking(),
        checked: ticket.judged.as_ref().map(|judged| judged.evidence.commit.clone()),
        approved: issue.pull_state.approved_head().cloned(),
        fork_point: issue.pull_state.fork_point.clone(),
        is_stacked: lead.issue.pull_state.is_stacked(),
        head: issue.pull_state.head().cloned(),
        is_enqueued: issue.pull_state.is_enqueued,
        heard: lead.conversation().heard().clone(),
    }
}

/// The fleet's machines, and any that has left the fleet with a claim still to be taken off.
pub(crate) fn known_machines(fleet: &Fleet, posts: &Posts) -> BTreeSet<AgentName> {
    let agents = fleet.agents().iter().map(|agent| &agent.name);
    let members = fleet.members().iter().map(|member| &member.name);
    let claimed = posts.iter().flat_map(|post| &post.claimed_before);
    agents.chain(members).chain(claimed).cloned().collect()
}
