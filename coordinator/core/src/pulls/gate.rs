//! The merge gate: what is next for an open pull request. Reading only.

use std::time::Duration;

use agb_model::text::listing;
use agb_model::{Merge, TicketId};

use super::{Checks, Proposal, PullSnapshot, RebuffKind};
use crate::{Core, Delivery, Run, Ticket};

/// How long a burn waits for a check to be reported at all, and for one to end.
const REPORT_PATIENCE: Duration = Duration::from_mins(2);
const CHECK_PATIENCE: Duration = Duration::from_hours(1);

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Next {
    Merge,
    /// It is to be pushed anew on the current base.
    Rebase,
    /// It is to go back to a builder, or at least to an agent.
    Mend,
    /// For something that comes by itself.
    Await(String),
    /// For a person.
    Rest(String),
}

impl Core {
    /// The run that sees to a ticket's pull request: of its burn and its scan run, the one that may
    /// merge the most.
    pub(crate) fn tender_of(&self, ticket: &Ticket) -> Option<&Run> {
        let runs = ticket.runs.keys().filter(|run| self.is_running(run)).map(|run| &self.runs[run]);
        let is_scanning = |run: &Run| self.dispatches(&run.repo) && !self.meta.scanner.is_paused;
        let tenders = runs.filter(|run| run.is_burn() || (run.is_scanned() && is_scanning(run)));
        tenders.max_by_key(|run| run.spec.merge)
    }

    /// Whether a pull request will get further with nobody's help.
    pub(crate) fn is_pull_moving(&self, id: &TicketId) -> bool {
        !matches!(self.next_for(&self.tickets[id]), None | Some(Next::Rest(_)))
    }

    /// Whether a burn has pull requests that it would merge if it went on.
    pub(crate) fn has_merges_left(&self, run: &Run) -> bool {
        run.is_burn()
            && self.tickets_of(&run.id).any(|ticket| {
                matches!(ticket.delivery(), Some(Delivery::PullRequest(_)))
                    && self.next_under(ticket, run.spec.merge) == Next::Merge
            })
    }

    /// `None` unless a ticket's work is with its open pull request.
    pub(crate) fn next_for(&self, ticket: &Ticket) -> Option<Next> {
        let Delivery::PullRequest(_) = ticket.delivery()? else { return None };
        if let Some(run) = self.tender_of(ticket) {
            return Some(self.next_under(ticket, run.spec.merge));
        }
        let runs = ticket.runs.keys().map(|run| &self.runs[run]);
        let latest = runs.max_by_key(|run| run.started_at)?;
        Some(match self.next_under(ticket, latest.spec.merge) {
            rest @ Next::Rest(_) => rest,
            _ => Next::Rest("waits for a person, or for the next burn or scan".to_owned()),
        })
    }

    fn next_under(&self, ticket: &Ticket, mode: Merge) -> Next {
        let proposal = &ticket.tracking.proposal;
        let clump = self.clump_of(&ticket.id);
        let bar = clump.iter().find_map(|id| Some((id, self.tickets[id].tracking.bar.as_ref()?)));
        match (bar, &proposal.unreadable, &proposal.sight) {
            (Some((id, bar)), ..) => Next::Rest(format!("{}: {}", id.cited(), bar.reason)),
            (_, Some(why), _) => Next::Rest(format!("it {why}")),
            (_, _, None) => Next::Await("waits for the next scan".to_owned()),
            (_, _, Some(sight)) => {
                self.hurdle(proposal, sight).unwrap_or_else(|| self.verdict(ticket, sight, mode))
            }
        }
    }

    /// What has to come before any merge, whoever allows it.
    pub(super) fn hurdle(&self, proposal: &Proposal, sight: &PullSnapshot) -> Option<Next> {
        if let Some(obstacle) = &sight.obstacle {
            return Some(Next::Rest(obstacle.clone()));
        }
        if let Some(trouble) = proposal.trouble(sight) {
            return Some(match proposal.reason_not_to_mend(sight) {
                Some(why) => Next::Rest(format!("{trouble}, but {why}")),
                None => Next::Mend,
            });
        }
        let age = proposal.head.as_ref().map_or(Duration::ZERO, |(_, at)| self.now.since(*at));
        let wait = |patience, why| if age < patience { Next::Await(why) } else { Next::Rest(why) };
        if let Some(rebuff) = proposal.rebuff.as_ref().filter(|it| self.now < it.until) {
            return Some(match (rebuff.kind, rebuff.count) {
                (RebuffKind::Queued, 1) => Next::Await(rebuff.reason.clone()),
                _ => Next::Rest(rebuff.reason.clone()),
            });
        }
        Some(match &sight.checks {
            Checks::Passed | Checks::Failed { .. } => return None,
            Checks::Pending(name) => wait(CHECK_PATIENCE, format!("waits for the check {name}")),
            Checks::Missing(Some(name)) => {
                wait(REPORT_PATIENCE, format!("the check {name} has not run on its head"))
            }
            Checks::Missing(None) => wait(
                REPORT_PATIENCE,
                "no check has run on its head; if none will, set `required_checks = []`".to_owned(),
            ),
            Checks::Inconclusive(name) => {
                Next::Rest(format!("the check {name} ended with no verdict; run it again"))
            }
            Checks::Inherited { is_base_mended: true, .. } if sight.is_sealed => Next::Rebase,
            Checks::Inherited { name, .. } => {
                Next::Rest(format!("the check {name} fails, and does so on its base too"))
            }
        })
    }

    fn verdict(&self, ticket: &Ticket, sight: &PullSnapshot, mode: Merge) -> Next {
        let proposal = &ticket.tracking.proposal;
        let objection = sight.reviews.iter().find(|review| {
            !review.approves && review.commit.iter().any(|head| sight.same_as.contains(head))
        });
        let ask = match proposal.was_ever_approved() {
            true => "has changed since it was approved",
            false => "waits for approval",
        };
        Next::Rest(match (mode, objection) {
            (Merge::Never, _) => "waits for a person to merge it".to_owned(),
            (_, Some(review)) => format!("{} has asked for changes", review.by),
            _ if proposal.is_approved() => return Next::Merge,
            (Merge::Auto, _) => match self.risk_of(ticket, sight) {
                Some(risk) => format!("{ask}, since {risk}"),
                None => return Next::Merge,
            },
            (Merge::Approved | Merge::Shadow, _) => ask.to_owned(),
        })
    }

    /// Why a pull request may not merge without a person's approval.
    pub(super) fn risk_of(&self, ticket: &Ticket, sight: &PullSnapshot) -> Option<String> {
        let evidence = ticket.judged.as_ref().map(|judged| &judged.evidence);
        let evidence = evidence.filter(|it| sight.is_sealed && sight.same_as.contains(&it.commit));
        let risk = match (evidence, sight.reviews.iter().find(|review| !review.approves)) {
            (None, _) => "it is not the change that agb checked",
            (_, Some(review)) => return Some(format!("{} has asked for changes", review.by)),
            (Some(it), _) if !it.test_changes.is_empty() => "it changes what the tests demand",
            (Some(evidence), _) if evidence.has_flaked() => {
                "a gate failed on it, and passed only on a second run"
            }
            (Some(it), _) if it.needs_person() => "a gate fails on it, as on its base",
            _ if self.tickets.spec(&ticket.id).waivers.changes_gates => "it may change the gates",
            _ => return sight.risk.clone(),
        };
        Some(risk.to_owned())
    }
}

impl Proposal {
    /// What is wrong with it that a round could mend, in words.
    pub(super) fn trouble(&self, sight: &PullSnapshot) -> Option<String> {
        let asked = self.requests.first().map(|it| format!("{} asks for a change", it.author));
        let failed = match &sight.checks {
            Checks::Failed { name, .. } => Some(format!("the check {name} fails on it")),
            _ => None,
        };
        let conflict = (!sight.conflicts.is_empty())
            .then(|| format!("it conflicts with its base in {}", listing(&sight.conflicts)));
        let all: Vec<_> = [asked, failed, conflict].into_iter().flatten().collect();
        (!all.is_empty()).then(|| all.join(", and "))
    }

    pub(super) fn reason_not_to_mend(&self, sight: &PullSnapshot) -> Option<&'static str> {
        if !sight.is_sealed {
            return Some("its branch has work that agb did not push");
        }
        (self.mended.as_ref() == Some(&sight.head)).then_some("this head has had its round")
    }
}
