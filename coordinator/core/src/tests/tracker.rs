//! A model tracker: the one project's issues, as scans read them and posts change them.

use std::collections::BTreeMap;
use std::sync::Arc;

use agb_layout::Layout;
use agb_model::{
    AgentName, Approval, Bookmark, Command, CommentId, CommentKind, Commit, Destination, Intent,
    PullLink, Rank, Remark, RunSpec, Source, TicketId, TicketSpec, Waivers,
};

use super::fixtures::{self, START, commit};
use crate::{
    Closing, Core, HeardComment, IssueSnapshot, LabelSwap, Listing, News, Obstacle, Post,
    PostFailure, PullEnd, PullSnapshot, Response, ScanReport, ScanResult, Submission,
};

pub(super) struct Tracker {
    pub(super) issues: BTreeMap<u64, Issue>,
    pub(super) spec: RunSpec,
    pub(super) base: &'static str,
    pub(super) layout: Arc<Layout>,
    pub(super) commands: Vec<(u64, Command)>,
    /// The new comments that give no command, each with its issue.
    pub(super) remarks: Vec<(u64, Intent, String)>,
    /// What agb has said back.
    pub(super) responses: Vec<Response>,
    /// How pull requests have ended, by number, where their issues do not tell.
    pub(super) pull_ends: BTreeMap<u64, PullEnd>,
    /// The merges that have been reverted, each with the commit that did it.
    pub(super) reverts: BTreeMap<Commit, Commit>,
    pub(super) is_down: bool,
    /// Every post that was made.
    pub(super) posts: u32,
    events: u64,
    comments: u64,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Issue {
    /// The event that put its ready label on.
    pub(super) ready: Option<u64>,
    pub(super) is_parked: bool,
    pub(super) is_closed: bool,
    pub(super) is_blocked: bool,
    /// The open issues that block it.
    pub(super) blockers: Vec<u64>,
    pub(super) is_held: bool,
    pub(super) urgency: u8,
    pub(super) body: String,
    pub(super) claim: Option<AgentName>,
    pub(super) news: Option<News>,
    pub(super) pull: Option<PullLink>,
    /// The merge commit, if the issue's last pull request was merged and not just closed.
    pub(super) merged_as: Option<Commit>,
    /// Whether its pull request is on another issue's branch.
    pub(super) is_follower: bool,
    pub(super) snapshot: Option<PullSnapshot>,
    pub(super) files: Vec<String>,
    pub(super) waivers: Waivers,
    /// The ticket that a burn was given for this issue.
    spec: Option<TicketSpec>,
}

impl Default for Tracker {
    fn default() -> Self {
        let spec = fixtures::issues(Source::Scan, &["1"]).spec;
        let (issues, commands, remarks, responses) = Default::default();
        Self {
            issues,
            spec,
            base: "base",
            layout: Arc::new(Layout::as_written(&[])),
            commands,
            remarks,
            responses,
            pull_ends: BTreeMap::new(),
            reverts: BTreeMap::new(),
            is_down: false,
            posts: 0,
            events: 0,
            comments: 0,
        }
    }
}

pub(super) fn ticket(number: u64) -> TicketSpec {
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

    pub(super) fn scan(&mut self, core: &Core) -> (ScanReport, Option<ScanResult>) {
        let error = self.is_down.then(|| "502".to_owned());
        let repo = self.spec.destination.repo_id();
        let scan_result =
            (!self.is_down && core.scans_feed_a_run(&repo)).then(|| self.scan_result(core));
        let spec = core.cx.dispatches(&repo).then(|| self.spec.clone());
        (
            ScanReport { error, ..ScanReport::default() },
            scan_result.map(|scanned| ScanResult { spec, ..scanned }),
        )
    }

    /// Adds the issues of a burn that is about to be submitted.
    pub(super) fn mirror(&mut self, burn: &mut Submission) {
        for (position, ticket) in (0..).zip(&burn.tickets) {
            let TicketId::Issue { number, .. } = ticket.id else { unreachable!() };
            if self.issue(number).ready.is_none() {
                self.label(number);
            }
            let issue = self.issue(number);
            issue.body = ticket.brief.body.clone();
            issue.files = ticket.files.clone();
            issue.spec = Some(ticket.clone());
            let rank = Rank { is_new: true, urgency: issue.urgency, ..Rank::nth(position) };
            let blocked =
                (issue.is_blocked || !issue.blockers.is_empty()).then(|| "blocked".to_owned());
            burn.listings.insert(ticket.id.clone(), Listing { rank, blocked, approval: None });
        }
        burn.layout = Some(self.layout.clone());
    }

    pub(super) fn scan_result(&mut self, core: &Core) -> ScanResult {
        let comments = self.take_comments();
        let Destination::Forge(project) = &self.spec.destination else { unreachable!() };
        let memory = core.known_issues(&self.spec.destination.repo_id(), &project.repo);
        let mut scan_result = ScanResult {
            spec: Some(self.spec.clone()),
            layout: Some(self.layout.clone()),
            closed_while_parked: Vec::new(),
            pulls: BTreeMap::new(),
            forge_id: 41,
            base: Some(commit(self.base)),
            issues: Vec::new(),
            departures: BTreeMap::new(),
            open_pulls: self
                .issues
                .values()
                .flat_map(|issue| &issue.pull)
                .map(|pull| pull.number)
                .collect(),
            ended_pulls: BTreeMap::new(),
            reverts: self.reverts.clone(),
            has_backlog: false,
            comments,
            bookmark: Bookmark { since: START, read: [].into() },
        };
        for (&number, issue) in &self.issues {
            let mut ticket = issue.spec.clone().unwrap_or_else(|| ticket(number));
            let known = memory.issues.get(&number).cloned().unwrap_or_default();
            ticket.brief.body.clone_from(&issue.body);
            ticket.files.clone_from(&issue.files);
            ticket.waivers = issue.waivers;
            let pull = issue.pull.clone().filter(|_| !issue.is_follower);
            let snapshot = pull.as_ref().and(issue.snapshot.clone());
            scan_result.pulls.extend(snapshot.map(|snapshot| (ticket.id.clone(), Ok(snapshot))));
            if let Some(end) = known.pull.as_ref().and_then(|pull| self.pull_ends.get(&pull.number))
            {
                scan_result.ended_pulls.insert(ticket.id.clone(), end.clone());
            } else if known.pull.is_some() && issue.pull.is_none() {
                let end = issue.merged_as.clone().map_or(PullEnd::Closed, PullEnd::Merged);
                scan_result.ended_pulls.insert(ticket.id.clone(), end);
            }
            if issue.is_closed && known.is_watched_while_parked {
                scan_result.closed_while_parked.push(ticket.id.clone());
            }
            let Some(event) = issue.ready else {
                scan_result
                    .departures
                    .extend(known.is_watched.then(|| (ticket.id, "unlabelled".into())));
                continue;
            };
            let is_left_out = issue.is_held
                || (issue.is_parked && !known.is_parked)
                || (issue.is_follower && issue.pull.is_some() && known.pull.is_none());
            let approval = Approval { event, at: START, text: String::new(), is_carried: false };
            scan_result.issues.push(IssueSnapshot {
                ticket,
                rank: Rank { urgency: issue.urgency, ..Rank::nth(number) },
                obstacle: match is_left_out {
                    true => Some(Obstacle::LeftOut("left out".to_owned())),
                    false => self.wait_of(issue),
                },
                blockers: issue.blockers.iter().map(|blocker| self::ticket(*blocker).id).collect(),
                approval: (!is_left_out).then_some(approval),
                pull,
                claims: issue.claim.iter().cloned().collect(),
            });
        }
        scan_result
    }

    fn take_comments(&mut self) -> Vec<HeardComment> {
        let remarks =
            self.remarks.drain(..).map(|(issue, intent, text)| (issue, intent, text, None));
        let commands = self.commands.drain(..).map(|(issue, command)| {
            let text = match &command {
                Command::Fix(text) | Command::Answer(text) => text.clone(),
                _ => String::new(),
            };
            (issue, Intent::Comment, text, Some(command))
        });
        let comments = remarks.chain(commands).map(|(subject, intent, text, command)| {
            self.comments += 1;
            let id = CommentId { subject, kind: CommentKind::Conversation, id: self.comments };
            let remark = Remark { comment: Some(id), ..Remark::new("owner", &text, intent) };
            HeardComment { ticket: ticket(subject).id, remark, command, head: None }
        });
        comments.collect()
    }

    fn wait_of(&self, issue: &Issue) -> Option<Obstacle> {
        let reason = "blocked".to_owned();
        if issue.is_blocked
            || issue.blockers.iter().any(|blocker| self.issues[blocker].pull.is_none())
        {
            return Some(Obstacle::Waits(reason));
        }
        (!issue.blockers.is_empty()).then_some(Obstacle::InReview(reason))
    }

    pub(super) fn take(&mut self, post: &Post) -> Option<PostFailure> {
        let TicketId::Issue { number, .. } = post.ticket else { unreachable!() };
        if self.is_down {
            return Some(PostFailure { reason: "502".to_owned(), retry_after: None });
        }
        self.posts += 1;
        for response in &post.responses {
            if !self.responses.contains(response) {
                self.responses.push(response.clone());
            }
        }
        if post.swap == Some(LabelSwap::Ready) && self.issue(number).ready.is_none() {
            self.label(number);
        }
        let issue = self.issue(number);
        issue.claim.clone_from(&post.claim);
        issue.news = post.notice.clone().map(|notice| notice.news).or(issue.news.take());
        match post.swap {
            Some(LabelSwap::Park) => issue.is_parked |= issue.ready.take().is_some(),
            Some(LabelSwap::Ready | LabelSwap::Unpark) => issue.is_parked = false,
            Some(LabelSwap::Clear) => (issue.ready, issue.is_parked) = (None, false),
            None => {}
        }
        match post.closing {
            Some(Closing::Issue) => issue.is_closed = true,
            Some(Closing::Pull(_)) => issue.pull = None,
            None => {}
        }
        None
    }
}
