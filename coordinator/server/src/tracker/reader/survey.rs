//! One pass over a project's labelled issues.
//!
//! An issue that cannot be read holds up only itself and what waits for it. A fault that would
//! affect every request ends the pass.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use agb_core::{KnownIssue, KnownIssues, Obstacle, PullEnd};
use agb_forge::{Error, Forge};
use agb_model::settings::Labels;
use agb_model::{AgentName, Approval, Commit, Project, PullLink, TicketId, TicketSpec};
use agb_tracker::{
    ApprovalCheck, Board, Bucket, Comment, ExclusionRules, FrontierEntry, Issue, Maintainers, Pull,
    PullState, Reference, Site, State, ticket_for,
};

use super::specs::Specs;
use super::window::Window;
use super::{IssueCache, look_up};

/// How many unlabelled blockers one pass reads. An issue that waits for any other is unresolved.
const MAX_BLOCKERS: usize = 2000;

/// Reads one project's tracker, for the length of one scan.
pub(crate) struct Reader<'a> {
    pub(super) forge: &'a Forge,
    pub(super) project: &'a Project,
    pub(super) known_issues: &'a KnownIssues,
    pub(super) labels: &'a Labels,
    issue_cache: &'a mut IssueCache,
    maintainer_cache: BTreeMap<String, bool>,
}

/// How much of a long queue a pass reads in full.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Depth {
    Front,
    All,
}

/// What one pass has found.
pub(crate) struct Survey {
    /// The labelled issues, in the order of dispatch.
    pub(crate) entries: Vec<SurveyedIssue>,
    /// The open pull requests on agb's branches, by issue.
    pub(crate) pulls: BTreeMap<u64, Pull>,
    /// The known pull requests that are open no longer, by issue.
    pub(crate) ended_pulls: BTreeMap<u64, PullEnd>,
    /// Those of them that have merged, as the forge has them.
    pub(crate) merged_pulls: BTreeMap<u64, Pull>,
    /// Why each watched issue that is no longer open and labelled has gone.
    pub(crate) departures: BTreeMap<u64, String>,
    /// The parked issues that are watched and have been closed.
    pub(crate) closed_while_parked: Vec<u64>,
    /// Whether it has left issues unread that a run would build.
    pub(crate) has_backlog: bool,
}

impl Survey {
    /// The commits of the known pull requests that have merged, each with its number.
    pub(crate) fn merges(&self) -> impl Iterator<Item = (Commit, u64)> {
        self.merged_pulls.values().filter_map(|pull| match &pull.state {
            PullState::Merged(commit) => Some((commit.clone(), pull.link.number)),
            PullState::Open | PullState::Closed => None,
        })
    }
}

pub(crate) struct SurveyedIssue {
    pub(crate) placed: FrontierEntry,
    pub(crate) ticket: TicketSpec,
    pub(crate) approval: Option<Approval>,
    pub(crate) claims: Vec<AgentName>,
    /// Why it cannot start. Its own pull request is no obstacle, though that takes it off the
    /// frontier.
    pub(crate) obstacle: Option<Obstacle>,
    /// The project's open issues that block it. One of agb's pull requests counts as its issue.
    pub(crate) blockers: Vec<TicketId>,
    /// The open pull request on its branch, or on that of its clump.
    pub(crate) pull: Option<PullLink>,
}

/// `is_in_review` says that all that blocks the issue has an open pull request of agb's.
fn obstacle(
    FrontierEntry { bucket, reason, .. }: &FrontierEntry,
    is_in_review: bool,
) -> Option<Obstacle> {
    match bucket {
        Bucket::Ready => None,
        Bucket::Blocked if is_in_review => Some(Obstacle::InReview(reason.clone())),
        Bucket::Blocked | Bucket::Unresolved | Bucket::Unread => {
            Some(Obstacle::Waits(reason.clone()))
        }
        Bucket::Spec | Bucket::Excluded => Some(Obstacle::LeftOut(reason.clone())),
    }
}

/// Separates an error that is about one issue, which becomes the inner error, from one that ends
/// the pass.
pub(super) fn isolate_error<T>(result: Result<T, Error>) -> Result<Result<T, String>, Error> {
    match result {
        Err(error) if error.is_general() => Err(error),
        Err(Error::NotFound { .. }) => Ok(Err("does not exist, or cannot be seen".to_owned())),
        result => Ok(result.map_err(|error| format!("could not be read: {error}"))),
    }
}

impl<'a> Reader<'a> {
    pub(crate) fn new(
        forge: &'a Forge,
        project: &'a Project,
        labels: &'a Labels,
        known_issues: &'a KnownIssues,
        issue_cache: &'a mut IssueCache,
    ) -> Self {
        Self {
            forge,
            project,
            labels,
            known_issues,
            issue_cache,
            maintainer_cache: BTreeMap::new(),
        }
    }

    pub(crate) async fn survey(
        &mut self,
        needs_statement: bool,
        depth: Depth,
    ) -> Result<Survey, Error> {
        // In this order, a pull request that is merged in between leaves no issue looking free.
        let (pulls, ended_pulls, merged_pulls) = self.pulls().await?;
        let (issues, departures) = self.issues().await?;
        let site =
            Site::new(Some(&self.project.repo), issues.first().map_or("", |issue| &issue.url));
        let exclusions =
            ExclusionRules::new(self.labels, &self.known_issues.machines, &pulls, &site);

        let mut board = Board::new(site.clone());
        let known_issues = self.known_issues;
        let unknown = KnownIssue::default();
        let known = |issue: &Issue| known_issues.issues.get(&issue.number).unwrap_or(&unknown);
        let mut queue = Vec::new();
        for issue in &issues {
            let own = self.pull_of(issue.number, &pulls).map(|pull| pull.number);
            match exclusions.exclusion(issue, known(issue).is_parked, own) {
                Some((bucket, reason)) => board.set_aside(issue.clone(), bucket, reason),
                None => queue.push(issue),
            }
        }
        let mut window = match depth {
            Depth::Front => Window::over(&mut queue, &site, self.labels, known_issues),
            Depth::All => None,
        };
        let mut approvals = BTreeMap::new();
        for issue in queue {
            let known = known(issue);
            let has_pull = self.pull_of(issue.number, &pulls).is_some();
            if !has_pull
                && window.as_mut().is_some_and(|window| !window.admits(issue.number, known))
            {
                board.add_unread(issue.clone());
                continue;
            }
            let placed = self.place(issue, known.approval.as_ref(), &site, &mut board).await;
            match isolate_error(placed)? {
                Ok(ApprovalCheck { approval, objection }) => {
                    if let Some(window) = window.as_mut().filter(|_| objection.is_none()) {
                        window.count(issue.number, known);
                    }
                    approvals.extend(approval.map(|approval| (issue.number, approval)));
                }
                Err(why) => board.set_aside(issue.clone(), Bucket::Unresolved, format!("it {why}")),
            }
        }
        let has_backlog = window.is_some_and(|window| window.has_backlog());
        self.add_blockers(&mut board, &issues, &site).await?;

        let mut entries = Vec::new();
        let mut specs = self.specs(&issues).await?;
        for mut placed in board.frontier(self.labels, needs_statement) {
            let number = placed.issue.number;
            let mut ticket = ticket_for(&self.project.repo, self.labels, &placed.issue, &[]);
            let blockers = self.blocking_issues(&placed, &pulls);
            let is_in_review = blockers.len() == placed.open_blockers.len()
                && blockers.iter().all(|blocker| self.pull_of(*blocker, &pulls).is_some());
            if placed.bucket <= Bucket::Unresolved {
                let may_start = placed.bucket <= Bucket::Blocked && is_in_review;
                let whole = self.whole_ticket(&placed.issue, may_start, &site, &mut specs).await;
                match isolate_error(whole)?.flatten() {
                    Ok(whole) => ticket = whole,
                    Err(_) if placed.bucket == Bucket::Unresolved => {}
                    Err(why) => {
                        placed.bucket = Bucket::Unresolved;
                        placed.reason = format!("it {why}");
                    }
                }
            }
            let obstacle = obstacle(&placed, is_in_review);
            let ticket_of = |number| TicketId::Issue { project: self.project.repo.clone(), number };
            let blockers = blockers.into_iter().map(ticket_of).collect();
            let pull = self.pull_of(number, &pulls);
            let is_rework =
                self.known_issues.issues.get(&number).is_some_and(|known| known.is_rework);
            if let Some(pull) = pull.as_ref().filter(|_| !is_rework) {
                let reason = format!("the open pull request #{} closes it", pull.number);
                placed.bucket = Bucket::Excluded;
                placed.reason = reason;
            }
            let approval = approvals.remove(&number);
            let claims = exclusions.own_claims(&placed.issue);
            entries.push(SurveyedIssue {
                placed,
                ticket,
                approval,
                claims,
                obstacle,
                blockers,
                pull,
            });
        }
        self.issue_cache.end_survey();
        let closed_while_parked = self.closed_while_parked().await?;
        let pulls = pulls.into_iter().filter_map(|pull| Some((self.issue_of(&pull)?, pull)));
        let pulls = pulls.collect();
        Ok(Survey {
            entries,
            pulls,
            ended_pulls,
            merged_pulls,
            departures,
            closed_while_parked,
            has_backlog,
        })
    }

    /// The issue on whose branch a pull request is.
    fn issue_of(&self, pull: &Pull) -> Option<u64> {
        self.project.issue_of(pull.head.as_deref()?)
    }

    /// The open blockers that are in this project, with its issue for each of agb's pull requests.
    fn blocking_issues(&self, placed: &FrontierEntry, open: &[Pull]) -> Vec<u64> {
        let issue_for = |blocker: &Reference| {
            let pull = open.iter().find(|pull| pull.link.number == blocker.number);
            pull.and_then(|pull| self.issue_of(pull)).unwrap_or(blocker.number)
        };
        placed
            .open_blockers
            .iter()
            .filter(|blocker| blocker.repo.is_none())
            .map(issue_for)
            .collect()
    }

    /// Returns an issue's ticket with its spec. Its comments are read only once it may start.
    async fn whole_ticket(
        &mut self,
        issue: &Issue,
        may_start: bool,
        site: &Site,
        specs: &mut Specs,
    ) -> Result<Result<TicketSpec, String>, Error> {
        let mut ticket = match may_start {
            true => self.ticket(issue).await?,
            false => ticket_for(&self.project.repo, self.labels, issue, &[]),
        };
        Ok(self.add_spec(&mut ticket, issue, site, specs).await?.map(|()| ticket))
    }

    /// Returns an issue's ticket, with its maintainers' comments.
    pub(crate) async fn ticket(&mut self, issue: &Issue) -> Result<TicketSpec, Error> {
        let at = Reference::local(issue.number);
        let comments = match self.issue_cache.entry(&at, issue).details.comments.take() {
            Some(comments) => comments,
            None if issue.comments == Some(0) => Vec::new(),
            None => {
                let mut comments = self.forge.comments_on(issue.number).await?;
                comments.retain(|comment| !comment.is_marked());
                self.by_maintainers(comments).await?
            }
        };
        let ticket = ticket_for(&self.project.repo, self.labels, issue, &comments);
        let details = &mut self.issue_cache.entry(&at, issue).details;
        details.comments = Some(comments);
        let is_by_maintainers = match &details.history {
            Some((_, maintainers)) => maintainers.contains(&issue.author),
            None => self.is_maintainer(&issue.author).await?,
        };
        Ok(TicketSpec { is_by_maintainers, ..ticket })
    }

    /// Returns the one of the `open` pull requests that is on an issue's branch, or on that of its
    /// clump.
    pub(crate) fn pull_of(&self, issue: u64, open: &[Pull]) -> Option<PullLink> {
        let known = self.known_issues.issues.get(&issue).and_then(|known| known.pull.as_ref());
        let is_its = |pull: &&Pull| {
            self.issue_of(pull) == Some(issue)
                || known.is_some_and(|known| known.number == pull.link.number)
        };
        open.iter().find(is_its).map(|pull| pull.link.clone())
    }

    /// One list answers for all the parked issues that are still open, however many those are.
    async fn closed_while_parked(&self) -> Result<Vec<u64>, Error> {
        let watched =
            self.known_issues.issues.iter().filter(|(_, known)| known.is_watched_while_parked);
        let mut unlisted: Vec<_> = watched.map(|(&number, _)| number).collect();
        if !unlisted.is_empty() {
            let open = self.forge.issues_labelled(&self.labels.parked).await?;
            unlisted.retain(|number| open.iter().all(|issue| issue.number != *number));
        }
        let mut closed = Vec::new();
        for number in unlisted {
            if matches!(isolate_error(look_up(self.forge, number, None).await)?, Ok(Err(_))) {
                closed.push(number);
            }
        }
        Ok(closed)
    }

    /// Returns the open pull requests, how the other known ones have ended, and the merged ones.
    async fn pulls(
        &self,
    ) -> Result<(Vec<Pull>, BTreeMap<u64, PullEnd>, BTreeMap<u64, Pull>), Error> {
        let mut open = self.forge.open_pulls().await?;
        let mut ended = BTreeMap::new();
        let mut merged = BTreeMap::new();
        for (&issue, known) in &self.known_issues.issues {
            let unlisted = known.pull.as_ref().map(|pull| pull.number);
            let Some(number) =
                unlisted.filter(|number| open.iter().all(|open| open.link.number != *number))
            else {
                continue;
            };
            match self.forge.pull(number).await {
                Ok(pull) => match pull.state.clone() {
                    PullState::Open => open.push(pull),
                    PullState::Merged(commit) => {
                        ended.insert(issue, PullEnd::Merged(commit));
                        merged.insert(issue, pull);
                    }
                    PullState::Closed => _ = ended.insert(issue, PullEnd::Closed),
                },
                Err(error) if error.is_absence() => _ = ended.insert(issue, PullEnd::Closed),
                unread => _ = isolate_error(unread)?,
            }
        }
        Ok((open, ended, merged))
    }

    /// Returns the labelled issues, and why each watched issue that has gone did so. A list can
    /// miss an issue as its pages shift, so each missing issue is looked up.
    async fn issues(&self) -> Result<(Vec<Issue>, BTreeMap<u64, String>), Error> {
        let ready = &self.labels.ready;
        let mut issues = self.forge.issues_labelled(ready).await?;
        let listed: BTreeSet<_> = issues.iter().map(|issue| issue.number).collect();
        let mut gone = BTreeMap::new();
        for (&number, known) in &self.known_issues.issues {
            if known.is_watched && !listed.contains(&number) {
                match isolate_error(look_up(self.forge, number, Some(ready)).await)? {
                    Ok(Ok(issue)) => issues.push(issue),
                    Ok(Err(reason)) => _ = gone.insert(number, reason),
                    Err(_) => {}
                }
            }
        }
        Ok((issues, gone))
    }

    /// Puts an issue on the board, as far as its label can be trusted.
    async fn place(
        &mut self,
        issue: &Issue,
        known: Option<&Approval>,
        site: &Site,
        board: &mut Board,
    ) -> Result<ApprovalCheck, Error> {
        let check = self.judge(issue, known).await?;
        match check.objection.clone() {
            Some(objection) => board.set_aside(issue.clone(), Bucket::Excluded, objection),
            None => {
                let links = self.links(&Reference::local(issue.number), issue, site).await?;
                board.add_ticket(issue.clone(), links);
            }
        }
        Ok(check)
    }

    pub(super) async fn judge(
        &mut self,
        issue: &Issue,
        known: Option<&Approval>,
    ) -> Result<ApprovalCheck, Error> {
        let at = Reference::local(issue.number);
        if let Some((history, trusted)) = &self.issue_cache.entry(&at, issue).details.history {
            return Ok(history.judge(issue, known, trusted));
        }
        let mut history = self.forge.history(issue.number, &self.labels.ready).await?;
        if !self.is_maintainer(&issue.author).await? {
            let edits = &mut self.issue_cache.entry(&at, issue).edits;
            if edits.is_none() {
                *edits = self.forge.edits(issue.number).await?;
            }
            history.edits.clone_from(edits);
        }
        let mut trusted = Maintainers::new();
        for person in history.people().chain([issue.author.as_str()]).collect::<Vec<_>>() {
            if self.is_maintainer(person).await? {
                trusted.insert(person.to_owned());
            }
        }
        let judgement = history.judge(issue, known, &trusted);
        self.issue_cache.entry(&at, issue).details.history = Some((history, trusted));
        Ok(judgement)
    }

    async fn add_blockers(
        &mut self,
        board: &mut Board,
        labelled: &[Issue],
        site: &Site,
    ) -> Result<(), Error> {
        let labelled: HashMap<_, _> = labelled.iter().map(|issue| (issue.number, issue)).collect();
        let mut missing = board.missing();
        for _ in 0..MAX_BLOCKERS {
            let Some(at) = missing.pop_first() else { break };
            let listed = labelled.get(&at.number).copied().filter(|_| at.repo.is_none());
            match isolate_error(self.blocker(&at, listed, site).await)? {
                Ok((issue, links)) => board.add_blocker(at, Ok((&issue, links))),
                Err(why) => board.add_blocker(at, Err(why)),
            }
            if missing.is_empty() {
                missing = board.missing();
            }
        }
        Ok(())
    }

    async fn blocker(
        &mut self,
        at: &Reference,
        listed: Option<&Issue>,
        site: &Site,
    ) -> Result<(Issue, Vec<Reference>), Error> {
        let issue = match listed {
            Some(issue) => issue.clone(),
            None => match self.forge_of(at).issue(at.number).await {
                Err(moved @ Error::Moved { .. }) => {
                    return Ok((self.forge.moved_issue(moved).await?, Vec::new()));
                }
                found => found?,
            },
        };
        let may_wait = issue.state == State::Open && !issue.is_pull;
        let links = if may_wait { self.links(at, &issue, site).await? } else { Vec::new() };
        Ok((issue, links))
    }

    async fn links(
        &mut self,
        at: &Reference,
        issue: &Issue,
        site: &Site,
    ) -> Result<Vec<Reference>, Error> {
        let forge = self.forge_of(at);
        let links = &mut self.issue_cache.entry(at, issue).details.links;
        if links.is_none() {
            let found = forge.blockers_of(issue).await?;
            *links =
                Some(found.iter().map(|(repo, number)| site.reference(repo, *number)).collect());
        }
        Ok(links.clone().unwrap_or_default())
    }

    fn forge_of(&self, at: &Reference) -> Forge {
        self.forge.connection().repo(at.repo.as_ref().unwrap_or(&self.project.repo))
    }

    pub(super) async fn by_maintainers(
        &mut self,
        all: Vec<Comment>,
    ) -> Result<Vec<Comment>, Error> {
        let mut trusted = Vec::new();
        for comment in all {
            if self.is_maintainer(&comment.author).await? {
                trusted.push(comment);
            }
        }
        Ok(trusted)
    }

    pub(super) async fn is_maintainer(&mut self, login: &str) -> Result<bool, Error> {
        if !self.maintainer_cache.contains_key(login) {
            self.maintainer_cache.insert(login.to_owned(), self.forge.is_maintainer(login).await?);
        }
        Ok(self.maintainer_cache[login])
    }
}
