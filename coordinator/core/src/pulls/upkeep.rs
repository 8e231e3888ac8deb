//! Keeping an open pull request fit to merge, and merging it.

use std::time::Duration;

use agb_model::text::{counted, one_line};
use agb_model::{Cause, Commit, Failure, Merge, Remark, RepoId, RunId, TicketId};

use super::{Checks, Errand, Next, Proposal, PullSight, Rebuff, RebuffKind};
use crate::blame::doubling;
use crate::landing::Purpose;
use crate::ticket::State;
use crate::{Core, Mode, Refusal, Ticket};

const FIRST_PAUSE: Duration = Duration::from_mins(1);
const MAX_PAUSE: Duration = Duration::from_hours(1);
const MAX_REQUESTS: usize = 20;

impl Core {
    /// Approves the change that a ticket's pull request has now.
    pub fn approve(&mut self, id: &TicketId) -> Result<(), Refusal> {
        self.take_consent(id, "the operator", |it| it.head.as_ref().map(|(head, _)| head))
    }

    /// A comment is about the head that was there at the scan before the one that finds it.
    pub(crate) fn approve_by_comment(&mut self, id: &TicketId, by: &str) -> Result<(), Refusal> {
        self.take_consent(id, by, |proposal| proposal.shown.as_ref())
    }

    fn take_consent(
        &mut self,
        id: &TicketId,
        by: &str,
        head_of: impl Fn(&Proposal) -> Option<&Commit>,
    ) -> Result<(), Refusal> {
        let lead = self.proposer_of(id)?;
        let head = head_of(&self.tickets[&lead].tracking.proposal).cloned();
        let head = head.ok_or_else(|| Refusal::Unseen(id.short()))?;
        self.note(&lead, format!("{by} approves it at {}", head.short()));
        self.edit_proposal(&lead, |it| {
            {
                // Whoever approves it now no longer asks for what could not be done.
                it.requests.clear();
                (it.consent, it.rebuff) = (Some((by.to_owned(), head)), None);
            }
        });
        Ok(())
    }

    pub(crate) fn ask_for_fix(&mut self, id: &TicketId, request: Remark) -> Result<(), Refusal> {
        let lead = self.proposer_of(id)?;
        self.edit_proposal(&lead, |proposal| proposal.request(request));
        Ok(())
    }

    fn proposer_of(&self, id: &TicketId) -> Result<TicketId, Refusal> {
        let lead = self.lead_of(id);
        let has_pull = self.tickets.get(&lead).is_some_and(|it| it.tracking.pull.is_some());
        if has_pull { Ok(lead) } else { Err(Refusal::NoPull(id.short())) }
    }

    /// agb has pushed `head` to a ticket's pull request.
    pub(crate) fn take_push(&mut self, id: &TicketId, head: Commit) {
        let now = self.now;
        self.edit_proposal(id, |proposal| {
            proposal.shown.get_or_insert(head.clone());
            proposal.head = Some((head, now));
            (proposal.sight, proposal.errand, proposal.rebuff) = (None, None, None);
        });
    }

    /// Seeing the same again stores nothing.
    pub(crate) fn take_sight(&mut self, id: &TicketId, sight: Result<PullSight, String>) {
        let Some(Ticket { tracking, hold, .. }) = self.tickets.get(id) else { return };
        let (Some(pull), proposal, now) = (&tracking.pull, &tracking.proposal, self.now) else {
            return;
        };
        let sight = match sight {
            Ok(sight) if sight.number != pull.number => return,
            Ok(sight)
                if proposal.sight.as_ref() == Some(&sight) && proposal.unreadable.is_none() =>
            {
                return;
            }
            Ok(sight) => sight,
            Err(why) if proposal.unreadable.as_ref() == Some(&why) => return,
            Err(why) => return self.edit_proposal(id, |proposal| proposal.unreadable = Some(why)),
        };
        if hold.diff != sight.files && self.tickets[id].state.is_settled() {
            self.tickets.edit(id, |ticket| ticket.hold.diff.clone_from(&sight.files));
            self.tickets.release_waiters_of(id);
        }
        self.edit_proposal(id, |proposal| {
            // Of one that it has only now found, agb may have answered the older reviews before.
            let is_known = proposal.is_known();
            for review in sight.reviews.iter().filter(|review| !review.approves) {
                let is_current =
                    review.commit.as_ref().is_some_and(|it| sight.same_as.contains(it));
                if proposal.answered.insert(review.id) && (is_known || is_current) {
                    proposal
                        .request(Remark { author: review.by.clone(), text: review.text.clone() });
                }
            }
            if proposal.head.as_ref().is_none_or(|(head, _)| *head != sight.head) {
                proposal.head = Some((sight.head.clone(), now));
            }
            let earlier = proposal.sight.as_ref().map(|it| (&it.head, &it.opinions));
            let is_news = earlier != Some((&sight.head, &sight.opinions));
            proposal.rebuff.take_if(|_| is_news);
            (proposal.shown, proposal.unreadable) = (Some(sight.head.clone()), None);
            proposal.sight = Some(sight);
        });
    }

    /// Takes each open pull request's next step, and drops a landing that is no longer that step.
    pub(crate) fn tend_pulls(&mut self) {
        let next = |ticket: &Ticket| {
            let run = self.tender_of(ticket).map(|run| run.id.clone());
            Some((ticket.id.clone(), run, self.next_for(ticket)?))
        };
        for (id, run, next) in self.tickets.proposals().filter_map(next).collect::<Vec<_>>() {
            let purpose = match next {
                Next::Merge => Some(Purpose::Merge),
                Next::Rebase => Some(Purpose::Rebase),
                _ => None,
            };
            let sight = self.tickets[&id].tracking.proposal.sight.as_ref();
            let (head, change) = sight.map(|it| (it.head.clone(), it.change.clone())).unzip();
            let landing = self.landings.iter().find(|landing| landing.ticket == id);
            if let Some(landing) = landing {
                let is_wanted = purpose.is_some() && landing.head == head;
                if is_wanted || !self.abandon_landing_of(&id) {
                    continue;
                }
            }
            let Some(run) = run.filter(|_| self.meta.mode == Mode::Active) else { continue };
            self.note_shadow(&id, &run);
            match purpose.zip(change) {
                Some((purpose, change)) => self.begin_landing(&run, &id, change, purpose, head),
                None if next == Next::Mend => self.mend(&id, &run, None),
                None => {}
            }
        }
    }

    /// What it takes to merge a pull request as it was last seen.
    pub(crate) fn opinions_on(
        &self,
        id: &TicketId,
        head: Option<&Commit>,
    ) -> Option<(u64, String)> {
        let ticket = &self.tickets[id];
        let sight = ticket.tracking.proposal.sight.as_ref().filter(|it| Some(&it.head) == head)?;
        (self.next_for(ticket)? == Next::Merge).then(|| (sight.number, sight.opinions.clone()))
    }

    /// A pull request has failed to merge, or to be rebased. That is no strike.
    pub(crate) fn turn_down(&mut self, id: &TicketId, run: &RunId, failure: Failure) {
        let proposal = &self.tickets[id].tracking.proposal;
        let Some(sight) = &proposal.sight else { return };
        let (kind, reason) = match (failure.cause, proposal.reason_not_to_mend(sight)) {
            (Cause::Conflict | Cause::Stale | Cause::IntegrationFailed, None) => {
                return self.mend(id, run, Some(failure));
            }
            (Cause::Conflict | Cause::Stale | Cause::IntegrationFailed, Some(why)) => {
                (RebuffKind::Refused, format!("{failure}, but {why}"))
            }
            (Cause::BaseRed, _) => (RebuffKind::RedBase, failure.summary),
            _ => (RebuffKind::Refused, failure.summary),
        };
        self.put_off(id, kind, format!("not merged: {reason}"));
    }

    pub(crate) fn take_queueing(&mut self, id: &TicketId) {
        self.put_off(id, RebuffKind::Queued, "it is in the repository's merge queue".to_owned());
    }

    /// The forge has something other than the last scan saw.
    pub(crate) fn doubt_sight(&mut self, id: &TicketId) {
        self.edit_proposal(id, |proposal| proposal.sight = None);
    }

    pub(crate) fn forget_red_base_refusals(&mut self, repo: &RepoId) {
        let waiting = self.tickets.proposals().filter(|ticket| {
            let rebuff = ticket.tracking.proposal.rebuff.as_ref();
            rebuff.is_some_and(|rebuff| rebuff.kind == RebuffKind::RedBase)
                && ticket.runs.keys().any(|run| self.runs[run].repo == *repo)
        });
        for id in waiting.map(|ticket| ticket.id.clone()).collect::<Vec<_>>() {
            self.edit_proposal(&id, |proposal| proposal.rebuff = None);
        }
    }

    fn put_off(&mut self, id: &TicketId, kind: RebuffKind, reason: String) {
        let earlier = self.tickets[id].tracking.proposal.rebuff.as_ref();
        let count = earlier.map_or(0, |rebuff| rebuff.count) + 1;
        let first = if kind == RebuffKind::Refused { FIRST_PAUSE } else { MAX_PAUSE };
        let until = self.now + doubling(count, first).min(MAX_PAUSE);
        if earlier.is_none_or(|rebuff| rebuff.reason != reason) {
            self.note(id, reason.clone());
        }
        self.edit_proposal(id, |it| it.rebuff = Some(Rebuff { reason, kind, count, until }));
    }

    /// Starts a round, for what the last scan saw or else for a `failure` to land.
    fn mend(&mut self, id: &TicketId, run: &RunId, failure: Option<Failure>) {
        let proposal = &self.tickets[id].tracking.proposal;
        let Some(sight) = proposal.sight.clone() else { return };
        let summary = proposal.trouble(&sight).or(failure.as_ref().map(ToString::to_string));
        let (summary, max) = (summary.unwrap_or_default(), self.runs[run].spec.policy.fix_rounds);
        if proposal.rounds >= max {
            let reason =
                format!("{summary}, and it has had {}", counted(max as usize, "fix round"));
            return self.park(id, reason);
        }
        let mut evidence = match &sight.checks {
            Checks::Failed { name, log } => vec![format!("The end of the log of {name}:\n{log}")],
            _ => Vec::new(),
        };
        evidence
            .extend(proposal.requests.iter().map(|it| format!("{} asks:\n{}", it.author, it.text)));
        let trouble = match evidence.is_empty() {
            true => failure.filter(|failure| failure.cause == Cause::IntegrationFailed),
            false => {
                Some(Failure::new(Cause::FixWanted, &summary).with_evidence(&evidence.join("\n\n")))
            }
        };
        self.note(
            id,
            format!("{}; fix round {} of {max}", one_line(&summary, 500), proposal.rounds + 1),
        );
        self.tickets.edit(id, |ticket| {
            let proposal = &mut ticket.tracking.proposal;
            (proposal.rounds, proposal.mended) = (proposal.rounds + 1, Some(sight.head));
            proposal.errand = Some(Errand { start: sight.change, trouble });
            let requests = std::mem::take(&mut proposal.requests);
            requests.into_iter().for_each(|request| ticket.hear(request));
            ticket.start_afresh();
            ticket.take_up_errand();
            ticket.state = State::Ready;
        });
    }

    fn note_shadow(&mut self, id: &TicketId, run: &RunId) {
        let ticket = &self.tickets[id];
        let proposal = &ticket.tracking.proposal;
        let sight = proposal.sight.as_ref().filter(|sight| {
            self.runs[run].spec.merge == Merge::Shadow
                && proposal.shadowed.as_ref() != Some(&sight.head)
                && self.hurdle(proposal, sight).is_none()
        });
        let Some(sight) = sight else { return };
        let (head, risk) = (sight.head.clone(), self.risk_of(ticket, sight));
        let verdict =
            risk.map_or("merge it".to_owned(), |risk| format!("not merge it, since {risk}"));
        self.note(id, format!("shadow: `auto` would {verdict}"));
        self.edit_proposal(id, |proposal| proposal.shadowed = Some(head));
    }

    fn edit_proposal(&mut self, id: &TicketId, change: impl FnOnce(&mut Proposal)) {
        self.tickets.edit(id, |ticket| change(&mut ticket.tracking.proposal));
    }
}

impl Proposal {
    fn request(&mut self, request: Remark) {
        if self.requests.len() < MAX_REQUESTS {
            self.requests.push(request);
        }
    }
}

impl Ticket {
    /// Has its next attempt start from its pull request, if a round on that is under way.
    pub(crate) fn take_up_errand(&mut self) {
        let Some(Errand { start, trouble }) = self.tracking.proposal.errand.clone() else { return };
        self.start = Some(start);
        self.feedback = match (trouble, self.feedback.take()) {
            (Some(trouble), Some(last)) => {
                let summary =
                    format!("{trouble}; an attempt at that was thrown away, since {last}");
                Some(Failure { summary, ..trouble })
            }
            (trouble, last) => trouble.or(last),
        };
    }
}
