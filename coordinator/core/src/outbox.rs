//! What the coordinator owes the world: effects on repositories and forges.
//!
//! An effect is stored with the decision that caused it, and stays until its result comes back. A
//! crash repeats it, so performing one twice must equal performing it once.

use std::fmt;
use std::time::Duration;

use agb_model::{Brief, Commit, Design, Finding, RepoId, RunId, RunSpec, TicketId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::blame::backoff;
use crate::landing::Step;
use crate::record::Record;
use crate::table::{Row, Wrap};
use crate::{Composition, Core, Delivery, Judged, Run};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct EffectId(u64);

impl fmt::Display for EffectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Replay a candidate on the current base, as the commit to land.
    Compose { candidate: Commit },
    /// Move the base from `onto` to `commit`, or open a pull request with it. The stored effect is
    /// the landing's intent.
    Deliver(Composition),
    /// Keep a candidate that failed its integration where the owner can find it.
    Quarantine { candidate: Commit },
    /// Have the forge merge a pull request, if its head, its base and what is thought of it are
    /// still as they were when `composition` was tested.
    Merge { composition: Composition, number: u64, head: Commit, opinions: String },
    /// Open one issue with these findings, unless there is one with this key.
    FileLeftovers { key: String, findings: Vec<(TicketId, Vec<Finding>)> },
}

/// An effect, with all that it takes to perform it.
#[derive(Debug, Clone)]
pub struct EffectInput {
    pub effect: Effect,
    pub run: RunSpec,
    pub ticket: TicketId,
    pub brief: Brief,
    /// The other tickets of its clump.
    pub followers: Vec<(TicketId, Brief)>,
    pub design: Option<Design>,
    pub judged: Option<Box<Judged>>,
    /// The candidates to compose on top of it, lowest first.
    pub riders: Vec<EffectInput>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum EffectResult {
    /// With one for each rider, or none if that does not go cleanly on top of those before it.
    Composed(Composition, Vec<Option<Composition>>),
    /// The candidate and the base both changed these files.
    Conflict(Vec<String>),
    /// The same in a project with a generator, whether or not git can merge them.
    Stale(Vec<String>),
    Delivered(Delivery),
    /// The forge has merged it, and the result is not the tree that was tested.
    MergedAstray(Composition),
    /// The forge will merge it only once it is on top of the base.
    Behind,
    /// It is in the repository's own merge queue.
    Queued,
    /// The pull request is no longer as it was seen.
    Outdated,
    /// The URL of the new issue.
    Filed(String),
    /// The base is no longer at the commit that was tested on.
    BaseMoved,
    /// The forge said no, and would again.
    Refused(String),
    /// The issue has been closed, or has lost its ready label. Nothing was published.
    Withdrawn(String),
    /// The mirror lacks the candidate: an earlier primary had it, or the store is from a backup.
    Missing,
    Quarantined,
    /// The owner's checkout is not fit to land in. Nothing was changed.
    Obstructed(String),
    /// It went wrong in a way that may pass.
    Failed {
        reason: String,
        retry_after: Option<Duration>,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pending {
    id: EffectId,
    pub(crate) run: RunId,
    ticket: TicketId,
    effect: Effect,
    pub(crate) retry: Option<Retry>,
    /// Whether it has been handed out, with no result yet.
    #[serde(skip)]
    pub(crate) is_started: bool,
}

/// Of something that has been failing `since`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Retry {
    pub(crate) reason: String,
    pub(crate) failures: u32,
    pub(crate) since: Timestamp,
    pub(crate) due: Timestamp,
}

impl Pending {
    pub(crate) fn is_due(&self, now: Timestamp) -> bool {
        !self.is_started && self.retry.as_ref().is_none_or(|retry| retry.due <= now)
    }

    pub(crate) fn is_first_try(&self) -> bool {
        self.retry.is_none()
    }
}

impl Row for Pending {
    type Id = EffectId;
    const KIND: &'static str = "effect";
    const RECORD: Wrap<Self> = Record::Effect;

    fn id(&self) -> EffectId {
        self.id
    }
}

impl Core {
    /// The effect, if it is still wanted. Ask just before performing it.
    pub fn job(&self, id: EffectId) -> Option<EffectInput> {
        let pending = self.outbox.get(&id)?;
        let run = &self.runs[&pending.run];
        let landing = self.landings.get(&run.repo);
        let landing = landing.filter(|it| matches!(it.step, Step::Composing(own) if own == id));
        let riders = landing.into_iter().flat_map(|it| &it.batch.riders).map(|rider| {
            self.job_for(run, &rider.ticket, Effect::Compose { candidate: rider.candidate.clone() })
        });
        let job = self.job_for(run, &pending.ticket, pending.effect.clone())?;
        Some(EffectInput { riders: riders.collect::<Option<_>>()?, ..job })
    }

    fn job_for(&self, run: &Run, id: &TicketId, effect: Effect) -> Option<EffectInput> {
        let (ticket, brief) = (self.tickets.get(id)?, |id: &_| self.tickets.spec(id).brief.clone());
        Some(EffectInput {
            effect,
            run: run.spec.clone(),
            ticket: id.clone(),
            brief: brief(id),
            followers: self.clump_of(id).iter().skip(1).map(|id| (id.clone(), brief(id))).collect(),
            design: ticket.design.clone(),
            judged: ticket.judged.clone(),
            riders: Vec::new(),
        })
    }

    /// Takes in an effect's result. `None` says that it was no longer wanted.
    pub fn finish_effect(&mut self, id: EffectId, result: Option<EffectResult>) {
        let Some(pending) = self.outbox.remove(&id) else { return };
        let repo = self.runs[&pending.run].repo.clone();
        match result {
            Some(EffectResult::Obstructed(reason)) => {
                self.retry_effect(pending, &repo, reason, |_| Duration::from_secs(1));
            }
            Some(EffectResult::Failed { reason, retry_after }) => {
                let wait = |failures| {
                    backoff(failures, Duration::from_secs(1)).max(retry_after.unwrap_or_default())
                };
                self.retry_effect(pending, &repo, reason, wait);
            }
            Some(EffectResult::Filed(url)) => {
                self.runs
                    .get_mut(&pending.run)
                    .into_iter()
                    .for_each(|run| run.burn.leftovers = Some(url.clone()));
            }
            Some(result) if self.landing_awaits(&repo, id) => {
                self.continue_landing(&repo, pending.effect, result);
            }
            None if self.landing_awaits(&repo, id) => _ = self.landings.remove(&repo),
            _ => {}
        }
    }

    pub(crate) fn enqueue(&mut self, run: &RunId, ticket: &TicketId, effect: Effect) -> EffectId {
        self.meta.last_effect += 1;
        let id = EffectId(self.meta.last_effect);
        let (run, ticket) = (run.clone(), ticket.clone());
        self.outbox.insert(Pending { id, run, ticket, effect, retry: None, is_started: false });
        id
    }

    pub(crate) fn start_effects(&mut self, should_start: impl Fn(&Pending) -> bool) {
        for pending in self.outbox.iter_volatile().filter(|pending| should_start(pending)) {
            pending.is_started = true;
            self.output.effects.push((self.runs[&pending.run].repo.clone(), pending.id));
        }
    }

    /// Puts an effect back for later, until its run's patience is used up.
    fn retry_effect(
        &mut self,
        pending: Pending,
        repo: &RepoId,
        reason: String,
        wait: impl Fn(u32) -> Duration,
    ) {
        let is_landing = self.landing_awaits(repo, pending.id);
        let earlier = pending.retry.as_ref();
        let failures = earlier.map_or(0, |retry| retry.failures) + 1;
        // While the whole forge is away, waiting holds up nothing.
        let is_patient = self.is_standing && self.is_forge_away(&pending.run);
        let since = earlier.filter(|_| !is_patient).map_or(self.now, |it| it.since);
        if is_landing && earlier.is_none_or(|retry| retry.reason != reason) {
            self.note(&pending.ticket, format!("cannot land yet: {reason}"));
        }

        let patience = self.runs[&pending.run].spec.policy.landing_timeout;
        let gives_up = self.now.since(since) >= patience;
        if is_landing
            && (gives_up || !self.is_running(&pending.run))
            && let Some(landing) = self.landings.remove(repo)
        {
            let reason = format!("could not land {}: {reason}", pending.ticket.short());
            self.give_up_landing(&landing, &reason);
        } else if !gives_up {
            let retry = Retry { reason, failures, since, due: self.now + wait(failures) };
            self.outbox.insert(Pending { retry: Some(retry), is_started: false, ..pending });
        }
    }
}
