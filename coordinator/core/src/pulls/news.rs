//! Taking in what people and scans say of a pull request.

use agb_model::{Commit, Remark, Review, TicketId};

use super::{Proposal, PullSnapshot};
use crate::{Composition, Core, PullMark, Refusal, Ticket};

const MAX_REQUESTS: usize = 20;

impl Core {
    /// Approves the change that a ticket's pull request has now.
    pub fn approve(&mut self, id: &TicketId) -> Result<(), Refusal> {
        self.take_consent(id, "the operator", Proposal::head)
    }

    /// The same, unless either end of its diff is no longer the one that was looked at.
    pub fn approve_at(
        &mut self,
        id: &TicketId,
        head: &Commit,
        fork_point: Option<&Commit>,
    ) -> Result<(), Refusal> {
        let proposal = &self.tickets[&self.proposer_of(id)?].tracking.proposal;
        if proposal.head().is_some_and(|known| known != head)
            || fork_point.is_some_and(|seen| proposal.fork_point() != Some(seen))
        {
            return Err(Refusal::Changed(id.short()));
        }
        self.approve(id)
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
            it.waive_requests();
            (it.consent, it.rebuff) = (Some((by.to_owned(), head)), None);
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

    /// agb has pushed a commit to a ticket's pull request.
    pub(crate) fn take_push(&mut self, id: &TicketId, pushed: Composition) {
        let (now, Composition { commit: head, onto, .. }) = (self.now, pushed);
        self.mark_head(id, None);
        self.edit_proposal(id, |proposal| {
            proposal.shown.get_or_insert(head.clone());
            proposal.head = Some((head, now));
            proposal.fork_point = Some(onto);
            (proposal.sight, proposal.errand, proposal.rebuff) = (None, None, None);
        });
    }

    /// Seeing the same again stores nothing.
    pub(crate) fn take_sight(&mut self, id: &TicketId, sight: Result<PullSnapshot, String>) {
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
        self.mark_head(id, self.tickets[id].is_unchecked(&sight).then(|| sight.head.clone()));
        self.edit_proposal(id, |proposal| {
            proposal.follow_base(&sight);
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
            let is_new =
                |review: &&Review| proposal.sight.iter().all(|it| !it.reviews.contains(review));
            if sight.reviews.iter().filter(is_new).any(|review| review.approves) {
                proposal.waive_requests();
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

    /// Notes whether a pull request's head is one that agb did not check, and has it say so.
    fn mark_head(&mut self, id: &TicketId, unchecked: Option<Commit>) {
        let tracking = &self.tickets[id].tracking;
        let pull = tracking.pull.as_ref().filter(|_| tracking.proposal.unchecked != unchecked);
        let Some(number) = pull.map(|pull| pull.number) else { return };
        self.tickets.edit(id, |ticket| {
            ticket.judged.iter_mut().for_each(|judged| judged.is_outdated = unchecked.is_some());
            ticket.tracking.proposal.unchecked.clone_from(&unchecked);
        });
        self.owe_post(id, |post| post.pull_mark = Some(PullMark { number, unchecked }));
    }
}

impl Ticket {
    /// During a fix round the evidence is of newer work, and says nothing against the head.
    fn is_unchecked(&self, sight: &PullSnapshot) -> bool {
        let judged = self.judged.as_ref().filter(|_| self.delivery().is_some());
        !sight.is_sealed
            || judged.is_some_and(|judged| !sight.same_as.contains(&judged.evidence.commit))
    }
}

impl Proposal {
    /// Whoever approves a branch that agb may not mend no longer waits for it to.
    fn waive_requests(&mut self) {
        if self.sight.as_ref().is_some_and(|sight| !sight.is_sealed) {
            self.requests.clear();
        }
    }

    fn request(&mut self, request: Remark) {
        if self.requests.len() < MAX_REQUESTS {
            self.requests.push(request);
        }
    }
}
