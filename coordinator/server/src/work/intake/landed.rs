//! Which tickets of a plan or a sweep the base has already.
//!
//! A run's id comes from the paths of its plan and its checkout, which move, and a ticket's id may
//! be used again for other work. So a landed ticket is known by what it asked for: its commit has
//! the fingerprint of that. A commit without one is judged by the store's record of its ticket, or
//! failing that by its title and its files.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use agb_git::Mirror;
use agb_model::plan::{Entry, Sweep};
use agb_model::text::one_line;
use agb_model::{Brief, Commit, EntryId, Globs, RunId, TicketId};
use anyhow::Result;

use crate::ServerContext;
use crate::driver::queries::PlanRecords;
use crate::merge::trailers::{FINGERPRINT_TRAILER, TARGET_TRAILER, TRAILER};

/// How `git revert` names what it undoes.
const REVERT: &str = "This reverts commit ";

/// The landings of plans and sweeps in the history of a base, as one run sees them.
pub(super) struct History<'a> {
    run: &'a RunId,
    mirror: &'a Mirror,
    /// These are in order, newest first.
    landings: Vec<Landing>,
}

/// One ticket that a commit's message names.
struct Landing {
    commit: Commit,
    run: RunId,
    id: EntryId,
    /// The lines of the message between the ticket before it and its own trailer.
    lines: Vec<String>,
    fingerprint: Option<String>,
    target: Option<String>,
}

/// How tickets compare with the history. They are named by their ids, or in a sweep by their targets.
#[derive(Default)]
pub(super) struct Comparison {
    pub(super) merged: BTreeMap<String, Commit>,
    /// The merged tickets that landed when the plan or the checkout had another path.
    pub(super) from_elsewhere: BTreeSet<String>,
    /// The tickets whose names have landed with other text. Each may be new work, or done and then
    /// edited.
    pub(super) changed: BTreeSet<String>,
}

#[derive(PartialEq)]
enum Likeness {
    Same,
    Changed,
    Unrelated,
}

impl<'a> History<'a> {
    pub(super) async fn read(
        server: &ServerContext,
        run: &'a RunId,
        mirror: &'a Mirror,
        tip: &Commit,
    ) -> Result<Self> {
        let messages = mirror.messages_with(&format!("{TRAILER}: "), tip).await?;
        let landings = messages.iter().flat_map(|(commit, message)| landings_in(commit, message));
        let mut landings: Vec<_> = landings.collect();
        let reverts = mirror.messages_with(REVERT, tip).await?;
        let is_reverted = |landing: &Landing| {
            let line = format!("{REVERT}{}", landing.commit);
            reverts.iter().any(|(_, message)| message.contains(&line))
        };
        let is_named_alike = |landing: &Landing| file_name_in(&landing.run) == file_name_in(run);
        landings.retain(|landing| is_named_alike(landing) || !is_reverted(landing));
        let unmarked = landings.iter().filter(|landing| landing.fingerprint.is_none());
        let tickets = unmarked.map(Landing::ticket).collect();
        let PlanRecords { fingerprints, paths: mut plans } =
            server.queries.plan_records(tickets).await?;
        for landing in landings.iter_mut().filter(|landing| landing.fingerprint.is_none()) {
            landing.fingerprint = fingerprints.get(&landing.ticket()).cloned();
        }
        // A plan of another name that is still in its place has not moved here. It is another plan.
        plans.retain(|(id, path)| file_name_in(id) != file_name_in(run) && path.exists());
        landings.retain(|landing| plans.iter().all(|(id, _)| *id != landing.run));
        Ok(Self { run, mirror, landings })
    }

    pub(super) async fn compare_plan(&self, entries: &[Entry]) -> Result<Comparison> {
        let key = |id: &EntryId| id.as_str().to_ascii_lowercase();
        let briefs: HashMap<_, _> =
            entries.iter().map(|entry| (key(&entry.id), &entry.brief)).collect();
        let mut comparison = Comparison::default();
        for landing in self.own_first() {
            if let Some(brief) = briefs.get(&key(&landing.id)) {
                let likeness = self.likeness(landing, brief).await?;
                comparison.note(&brief.name, likeness, landing, self.run);
            }
        }
        Ok(comparison)
    }

    /// Compares a sweep's targets with the history. It also gives each target that it names a
    /// number of its own, if possible the one that the target landed under.
    pub(super) async fn compare_sweep(
        &self,
        sweep: &Sweep,
    ) -> Result<(Comparison, BTreeMap<String, usize>)> {
        let mut comparison = Comparison::default();
        let mut numbers = BTreeMap::new();
        let mut taken = BTreeSet::new();
        let mut unnumbered = BTreeSet::new();
        for landing in self.own_first() {
            let Some((number, target)) =
                Sweep::number_of(landing.id.as_str()).zip(landing.target.as_ref())
            else {
                continue;
            };
            let Some(brief) = sweep.brief(number, target) else { continue };
            let likeness = self.likeness(landing, &brief).await?;
            if likeness != Likeness::Unrelated && !numbers.contains_key(target) {
                if taken.insert(number) {
                    numbers.insert(target.clone(), number);
                    unnumbered.remove(target);
                } else {
                    unnumbered.insert(target.clone());
                }
            }
            comparison.note(target, likeness, landing, self.run);
        }
        numbers.extend(unnumbered.into_iter().zip((1..).filter(|number| !taken.contains(number))));
        Ok((comparison, numbers))
    }

    fn own_first(&self) -> Vec<&Landing> {
        let mut landings: Vec<_> = self.landings.iter().collect();
        landings.sort_by_key(|landing| landing.run != *self.run);
        landings
    }

    async fn likeness(&self, landing: &Landing, brief: &Brief) -> Result<Likeness> {
        let is_same = match &landing.fingerprint {
            Some(fingerprint) => *fingerprint == brief.fingerprint(),
            None => landing.has_title_of(brief) && self.is_in_scope(landing, brief).await?,
        };
        if !is_same {
            // The same title in a file of the same name is this plan's, from before it moved.
            let is_moved = landing.fingerprint.is_some()
                && file_name_in(&landing.run) == file_name_in(self.run)
                && landing.has_title_of(brief);
            let is_own = landing.run == *self.run || is_moved;
            return Ok(if is_own { Likeness::Changed } else { Likeness::Unrelated });
        }
        // Two sweeps over the same targets may well start with the same words.
        let is_doubtful = landing.fingerprint.is_none()
            && brief.target.is_some()
            && file_name_in(&landing.run) != file_name_in(self.run)
            && !brief.title.ends_with(&one_line(&brief.body, 240));
        Ok(if is_doubtful { Likeness::Changed } else { Likeness::Same })
    }

    /// Whether the commit could be the work that `brief` asks for, by the files that it changed.
    async fn is_in_scope(&self, landing: &Landing, brief: &Brief) -> Result<bool> {
        if brief.target.is_some() {
            return Ok(landing.target == brief.target);
        }
        let scope = Globs::new(&brief.scope)?;
        let files = self.mirror.changed_files(&landing.commit).await?;
        Ok(files.is_empty() || files.iter().any(|file| scope.matches(file)))
    }
}

impl Comparison {
    fn note(&mut self, name: &str, likeness: Likeness, landing: &Landing, run: &RunId) {
        match likeness {
            _ if self.merged.contains_key(name) => {}
            Likeness::Same => {
                self.changed.remove(name);
                self.merged.insert(name.to_owned(), landing.commit.clone());
                if landing.run != *run {
                    self.from_elsewhere.insert(name.to_owned());
                }
            }
            Likeness::Changed => _ = self.changed.insert(name.to_owned()),
            Likeness::Unrelated => {}
        }
    }
}

impl Landing {
    fn ticket(&self) -> TicketId {
        TicketId::Entry { run: self.run.clone(), id: self.id.clone() }
    }

    fn has_title_of(&self, brief: &Brief) -> bool {
        let title = if brief.title.is_empty() { &brief.name } else { &brief.title };
        // A forge that squashes commits makes a list of their subjects.
        self.lines.iter().any(|line| line == title || line.strip_prefix("* ") == Some(title))
    }
}

/// Returns the part of a run's id that comes from its plan's file name.
fn file_name_in(run: &RunId) -> &str {
    run.as_str().rsplit_once('-').map_or("", |(name, _)| name)
}

/// Returns the tickets that a commit's message names. The whole message is read, since a squashed
/// commit has trailers in its middle. The subject never counts as a trailer, because a ticket's
/// author chose it.
fn landings_in(commit: &Commit, message: &str) -> Vec<Landing> {
    let mut landings = Vec::<Landing>::new();
    let mut lines = Vec::new();
    for (index, line) in message.lines().map(str::trim).enumerate() {
        match (line.split_once(": ").filter(|_| index > 0), landings.last_mut()) {
            (Some((TRAILER, ticket)), _) => {
                let lines = std::mem::take(&mut lines);
                landings.extend(entry_named(ticket).map(|(run, id)| {
                    let commit = commit.clone();
                    Landing { commit, run, id, lines, fingerprint: None, target: None }
                }));
            }
            (Some((FINGERPRINT_TRAILER, fingerprint)), Some(landing)) => {
                landing.fingerprint.get_or_insert_with(|| fingerprint.to_owned());
            }
            (Some((TARGET_TRAILER, value)), Some(landing)) => {
                landing.target = value.split_once(' ').map(|(_, target)| target.to_owned());
            }
            _ => lines.push(line.to_owned()),
        }
    }
    landings
}

/// Returns the run and the id in a ticket's full name, unless the ticket is an issue.
fn entry_named(ticket: &str) -> Option<(RunId, EntryId)> {
    let (run, id) = ticket.split_once('/')?;
    Some((run.parse().ok()?, id.parse().ok()?))
}
