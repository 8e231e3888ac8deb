//! Having agents gate the layers of a landing, and acting on their verdicts.

use agb_model::{Cause, Check, Commit, Failure, Outcome, RepoId, TaskId, TicketId, Work};

use super::{Composition, Landing, Purpose, Step};
use crate::lease::LeaseState;
use crate::placement::Place;
use crate::pulls::Next;
use crate::run::STOP_GRACE;
use crate::wait::Wait;
use crate::{Core, Lease};

impl Landing {
    /// The layers whose verdicts are needed now, lowest first.
    fn undecided(&self) -> Vec<&Composition> {
        match self.purpose {
            Purpose::Merge => self.batch.unproven_layers().collect(),
            _ => self.batch.next_in_bisection().into_iter().collect(),
        }
    }

    /// Those of them that no agent has.
    pub(crate) fn commits_to_check(&self) -> impl Iterator<Item = &Commit> {
        let commits = self.undecided().into_iter().map(|layer| &layer.commit);
        commits.filter(|commit| !self.batch.tasks.contains_key(*commit))
    }

    /// The ticket in whose name `commit` is checked. A ticket has one lease at a time, so each of
    /// the checks that run side by side is in the name of its own pull request.
    pub(crate) fn ticket_for_check(&self, commit: &Commit) -> &TicketId {
        let own = self.entrants().take(self.batch.height_of(commit)).last();
        &own.filter(|_| self.purpose == Purpose::Merge).unwrap_or(&self.lead).ticket
    }

    /// The check that says most about `ticket`: its own, or else any that is running.
    pub(crate) fn check_of(&self, ticket: &TicketId) -> Option<TaskId> {
        let tasks = &self.batch.tasks;
        let own = tasks.iter().find(|(commit, _)| self.ticket_for_check(commit) == ticket);
        own.or(tasks.first_key_value()).map(|(_, task)| *task)
    }

    /// Whether it can get no further until an agent takes a check.
    pub(crate) fn awaits_agent(&self) -> bool {
        self.effect().is_none() && self.batch.tasks.is_empty()
    }

    pub(crate) fn awaits_check(&self, task: TaskId) -> bool {
        self.batch.tasks.values().any(|own| *own == task)
    }
}

impl Core {
    /// Stores a landing that has news, and delivers what has passed.
    pub(super) fn proceed(&mut self, mut landing: Landing) {
        while let Some(commit) = self.known_pass_in(&landing) {
            landing.batch.take_verdict(&commit, true);
        }
        let is_decided = landing.undecided().is_empty();
        if is_decided && let Some(suspect) = landing.batch.cut() {
            self.suspect(suspect);
        }
        let ready = match landing.purpose {
            _ if matches!(landing.step, Step::Delivering(_)) => None,
            Purpose::Merge => landing.batch.next_to_merge(),
            _ => is_decided.then(|| landing.batch.whole()),
        };
        match ready {
            Some(composition) => self.deliver(landing, composition),
            None => self.landings.insert(landing),
        }
    }

    /// A layer that waits for a check, although its verdict is on record.
    fn known_pass_in(&self, landing: &Landing) -> Option<Commit> {
        let run = &self.runs[&landing.run].spec;
        let mut waiting = landing.undecided().into_iter();
        let known = waiting.find(|layer| {
            !landing.batch.tasks.contains_key(&layer.commit)
                && self.has_passed(&layer.tree, &self.base_for_check(landing, &layer.commit), run)
        });
        known.map(|layer| layer.commit.clone())
    }

    /// A pass on record may have come to count, since machines come and go.
    pub(crate) fn recall_passes(&mut self) {
        for repo in self.landings.ids_where(|landing| self.known_pass_in(landing).is_some()) {
            if let Some(landing) = self.landings.remove(&repo) {
                self.proceed(landing);
            }
        }
    }

    /// Stops each check whose landing has ended or has no more use for its verdict.
    pub(crate) fn revoke_unwanted_checks(&mut self) {
        let unwanted = self.leases.ids_where(|lease| {
            let landing = || self.landings.get(&self.runs[&lease.run].repo);
            !lease.is_build()
                && lease.tenure == LeaseState::Held
                && !landing().is_some_and(|landing| landing.awaits_check(lease.task))
        });
        if !unwanted.is_empty() {
            self.revoke_leases(|lease| unwanted.contains(&lease.task), STOP_GRACE);
        }
    }

    /// The commit whose failures may excuse those of `commit`: the tip that it will replace.
    ///
    /// A tip that owes an audit excuses nothing, since a merge on top of it settles that debt.
    fn base_for_check(&self, landing: &Landing, commit: &Commit) -> Commit {
        let is_merge = landing.purpose == Purpose::Merge;
        match (landing.batch.layer_below(commit), self.meta.unproven.get(&landing.repo)) {
            (Some(below), _) if is_merge => below.commit.clone(),
            (None, Some(debt)) if is_merge => debt.last_proven_tip().clone(),
            _ => landing.batch.bottom().onto,
        }
    }

    pub(crate) fn keep_landing_waiting(&mut self, repo: &RepoId, wait: Wait) {
        if let Some(landing) = self.landings.get_volatile(repo) {
            landing.wait = Some(wait);
        }
    }

    pub(crate) fn start_check(&mut self, repo: &RepoId, place: Place, commit: Commit) -> TaskId {
        let landing = self.landings[repo].clone();
        let held = landing.entrants().take(landing.batch.height_of(&commit));
        let batch = match landing.purpose != Purpose::Merge && landing.batch.is_raised(&commit) {
            true => held.map(|entrant| entrant.ticket.short()).collect(),
            false => Vec::new(),
        };
        let (ticket, base) =
            (landing.ticket_for_check(&commit), self.base_for_check(&landing, &commit));
        let check = Check { base, batch, commit: commit.clone() };
        let task = self.grant(place, ticket, &landing.run, Work::Check(check));
        self.assign_check(repo, commit, task);
        task
    }

    /// Hands a landing's check back to its expired lease, unless the landing has moved on.
    pub(crate) fn readopt_check(&mut self, lease: &Lease, commit: &Commit) -> bool {
        let repo = self.runs[&lease.run].repo.clone();
        let is_wanted = self.landings.get(&repo).is_some_and(|landing| {
            landing.run == lease.run && landing.commits_to_check().any(|wanted| wanted == commit)
        });
        let is_free = is_wanted && !self.is_leased(&lease.ticket);
        if is_free {
            self.assign_check(&repo, commit.clone(), lease.task);
        }
        is_free
    }

    fn assign_check(&mut self, repo: &RepoId, commit: Commit, task: TaskId) {
        if let Some(landing) = self.landings.get_mut(repo) {
            landing.batch.tasks.insert(commit, task);
        }
    }

    /// Adds a check's flakes to the evidence of its ticket, and says whether that may still land:
    /// a flaky change merges only with a person's approval.
    fn take_flakes(&mut self, landing: &Landing, commit: &Commit, flaky_gates: &[String]) -> bool {
        if flaky_gates.is_empty() || landing.purpose == Purpose::Audit {
            return true;
        }
        let id = landing.ticket_for_check(commit);
        self.tickets.edit(id, |ticket| {
            let gates = ticket.judged.iter_mut().flat_map(|judged| &mut judged.evidence.gates);
            gates.for_each(|gate| gate.was_flaky |= flaky_gates.contains(&gate.name));
        });
        landing.purpose != Purpose::Merge || self.next_for(&self.tickets[id]) == Some(Next::Merge)
    }

    pub(crate) fn settle_check(&mut self, lease: &Lease, outcome: Outcome) {
        let repo = self.runs[&lease.run].repo.clone();
        let Some(mut landing) = self.landings.get(&repo).cloned() else { return };
        let Some(layer) = landing.batch.end_task(lease.task) else { return };
        self.landings.remove(&repo);

        let spec = &self.runs[&lease.run].spec;
        let is_raised = landing.batch.is_raised(&layer.commit);
        let why = match outcome {
            Outcome::Passed { platform, flaky_gates } => {
                let base = self.base_for_check(&landing, &layer.commit);
                self.remember_pass(layer.tree, base, spec.check_digest(), platform);
                let may_go_on = self.take_flakes(&landing, &layer.commit, &flaky_gates);
                if !may_go_on && !is_raised {
                    return;
                }
                landing.batch.take_verdict(&layer.commit, may_go_on);
                return self.proceed(landing);
            }
            Outcome::Failed { failure, .. }
                if is_raised && matches!(failure.cause, Cause::GateFailed | Cause::BaseRed) =>
            {
                landing.batch.take_verdict(&layer.commit, false);
                return self.proceed(landing);
            }
            Outcome::Failed { failure, .. } if failure.cause == Cause::GateFailed => {
                let summary = format!("{failure} on top of the current {}", spec.base);
                let failure = Failure { cause: Cause::IntegrationFailed, summary, ..failure };
                return self.reject_candidate(&landing, failure);
            }
            Outcome::Failed { failure, .. } if failure.cause == Cause::BaseRed => {
                return self.fail_landing(&landing, failure);
            }
            Outcome::Failed { failure, .. } => format!("its check did not finish: {failure}"),
            Outcome::Candidate(_) => "its check gave no verdict".to_owned(),
        };
        // A rider's lost check must not cost the lead its merge. It counts once the rider leads.
        if is_raised && landing.purpose == Purpose::Merge {
            self.landings.insert(landing);
        } else if self.may_restart(&landing, &why) {
            self.landings.insert(Landing { restarts: landing.restarts + 1, ..landing });
        }
    }
}
