//! The labelled issues and all that they wait for, and the frontier that follows from them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use agb_model::Rank;
use agb_model::settings::Labels;
use agb_model::text::listing;

use crate::blockers::{self, Blockers};
use crate::waits::Waits;
use crate::{Issue, Reference, Site, State, files, order};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bucket {
    Ready,
    /// It waits for something that is open.
    Blocked,
    /// It waits for something that will not come by itself.
    Unresolved,
    /// It is so far down a long queue that a scan has not read it in full.
    Unread,
    Spec,
    Excluded,
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ready => "ready",
            Self::Blocked => "blocked",
            Self::Unresolved => "unresolved",
            Self::Unread => "unread",
            Self::Spec => "spec",
            Self::Excluded => "excluded",
        })
    }
}

/// A labelled issue, and where it stands.
#[derive(Debug, Clone)]
pub struct FrontierEntry {
    pub issue: Issue,
    pub bucket: Bucket,
    pub reason: String,
    /// Every blocker that it declares, open or closed.
    pub blockers: Vec<Reference>,
    pub open_blockers: Vec<Reference>,
    /// The issues on whose open pull requests it is built, or would be. A board leaves it empty.
    pub rests_on: Vec<u64>,
    pub files: Option<Vec<String>>,
    pub rank: Rank,
}

pub struct Board {
    site: Site,
    /// The labelled issues, each with its bucket and reason if those are already decided.
    tickets: BTreeMap<u64, (Issue, Option<(Bucket, String)>)>,
    /// Every issue that has been looked up. An error says why it could not be read.
    nodes: BTreeMap<Reference, Result<Node, String>>,
}

struct Node {
    state: State,
    is_pull: bool,
    blockers: Blockers,
}

impl Board {
    pub fn new(site: Site) -> Self {
        Self { site, tickets: BTreeMap::new(), nodes: BTreeMap::new() }
    }

    /// Adds a labelled issue whose blockers decide. `links` are those in the tracker's own records.
    pub fn add_ticket(&mut self, issue: Issue, links: Vec<Reference>) {
        self.add_blocker(Reference::local(issue.number), Ok((&issue, links)));
        self.tickets.insert(issue.number, (issue, None));
    }

    /// Adds a labelled issue that is not to be built, whatever its blockers.
    pub fn set_aside(&mut self, issue: Issue, bucket: Bucket, reason: String) {
        self.tickets.insert(issue.number, (issue, Some((bucket, reason))));
    }

    /// Adds a labelled issue of which only its entry in a list is known. Its own blockers are not
    /// looked for.
    pub fn add_unread(&mut self, issue: Issue) {
        self.add_blocker(Reference::local(issue.number), Ok((&issue, Vec::new())));
        let reason = "it is far down the queue, and is read when its turn comes near".to_owned();
        self.set_aside(issue, Bucket::Unread, reason);
    }

    pub fn add_blocker(&mut self, at: Reference, found: Result<(&Issue, Vec<Reference>), String>) {
        let node = found.map(|(issue, links)| {
            let mut blockers = blockers::read(&issue.body, &at, &self.site);
            for link in links {
                blockers.is_stated = true;
                if link != at && !blockers.named.contains(&link) {
                    blockers.named.push(link);
                }
            }
            Node { state: issue.state, is_pull: issue.is_pull, blockers }
        });
        self.nodes.insert(at, node);
    }

    /// The blockers that have not been added yet. Adding them may bring more.
    pub fn missing(&self) -> BTreeSet<Reference> {
        let is_unread =
            |at: &Reference| matches!(self.ticket_at(at), Some((_, Some((Bucket::Unread, _)))));
        let blockers = self.edges().filter(|(at, _)| !is_unread(at)).map(|(_, blocker)| blocker);
        blockers.filter(|blocker| !self.nodes.contains_key(blocker)).cloned().collect()
    }

    /// Every labelled issue, in the order of dispatch.
    pub fn frontier(&self, labels: &Labels, needs_statement: bool) -> Vec<FrontierEntry> {
        let edges = self.edges().filter(|(_, blocker)| self.open_node(blocker).is_some());
        let waits = Waits::new(edges, |at| self.ticket_at(at).is_some());

        let place = |(issue, verdict): &(Issue, Option<(Bucket, String)>)| {
            let at = Reference::local(issue.number);
            let in_body;
            let blockers = match self.open_node(&at) {
                Some(node) => &node.blockers,
                None => {
                    in_body = blockers::read(&issue.body, &at, &self.site);
                    &in_body
                }
            };
            let (bucket, reason) = match verdict.clone() {
                Some(verdict) => verdict,
                None if needs_statement && !blockers.is_stated => {
                    (Bucket::Unresolved, "it does not say what it is blocked by".to_owned())
                }
                None => self.judge(&at, blockers, &waits),
            };
            FrontierEntry {
                rank: order::rank(issue, waits.unblocked_by(&at), labels),
                blockers: blockers.named.clone(),
                open_blockers: self.open_among(blockers).cloned().collect(),
                rests_on: Vec::new(),
                files: files::read(&issue.body),
                issue: issue.clone(),
                bucket,
                reason,
            }
        };
        let mut placed: Vec<_> = self.tickets.values().map(place).collect();
        placed.sort_by_key(|placed| (placed.bucket, placed.rank));
        placed
    }

    fn judge(&self, at: &Reference, blockers: &Blockers, waits: &Waits) -> (Bucket, String) {
        let prose = blockers.prose.as_ref().map(|prose| {
            format!("it is blocked by {prose:?}, which is no issue on its forge; name one, or none")
        });
        let trouble = |blocker| self.trouble_with(blocker, at, waits);
        if let Some(trouble) = prose.or_else(|| blockers.named.iter().find_map(trouble)) {
            return (Bucket::Unresolved, trouble);
        }
        match self.open_among(blockers).collect::<Vec<_>>() {
            open if open.is_empty() => (Bucket::Ready, "nothing blocks it".to_owned()),
            open => (Bucket::Blocked, format!("waits for {}", listing(&open))),
        }
    }

    /// Why waiting for `blocker` would be of no use to the issue `at`.
    fn trouble_with(&self, blocker: &Reference, at: &Reference, waits: &Waits) -> Option<String> {
        let what = match self.nodes.get(blocker) {
            None => "was not read".to_owned(),
            Some(Err(why)) => why.clone(),
            Some(Ok(Node { state: State::Dropped, is_pull, .. })) => match is_pull {
                true => "was closed without being merged".to_owned(),
                false => "was closed as not planned".to_owned(),
            },
            Some(Ok(_)) => {
                let cycle = waits.cycle_of(blocker)?;
                let whose =
                    if cycle.binary_search(&at).is_ok() { "it is" } else { "its blocker is" };
                return Some(format!("{whose} part of a cycle: {}", listing(cycle)));
            }
        };
        Some(format!("its blocker {blocker} {what}"))
    }

    fn open_among<'a>(&self, blockers: &'a Blockers) -> impl Iterator<Item = &'a Reference> {
        blockers.named.iter().filter(|blocker| self.open_node(blocker).is_some())
    }

    fn ticket_at(&self, at: &Reference) -> Option<&(Issue, Option<(Bucket, String)>)> {
        self.tickets.get(&at.number).filter(|_| at.repo.is_none())
    }

    fn open_node(&self, at: &Reference) -> Option<&Node> {
        self.nodes.get(at)?.as_ref().ok().filter(|node| node.state == State::Open)
    }

    /// The edges from each open issue to each of its blockers.
    fn edges(&self) -> impl Iterator<Item = (&Reference, &Reference)> {
        let open = self.nodes.keys().filter_map(|at| Some((at, self.open_node(at)?)));
        open.flat_map(|(at, node)| node.blockers.named.iter().map(move |blocker| (at, blocker)))
    }
}
