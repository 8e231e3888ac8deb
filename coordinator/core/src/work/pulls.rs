//! Recording what scans and agb's own pushes say of a ticket's pull request.

use std::collections::{BTreeMap, BTreeSet};

use agb_model::{Commit, RepoId, TicketId};

use super::{Checks, Event, PullSnapshot, PullState, Push, Ticket, Workload};
use crate::context::Context;
use crate::explain::{IssueEnding, Risk, TicketEvent};

impl Workload {
    /// A remark that the round under way is going to answer starts no further round.
    pub(super) fn drop_requests_in_hand(&mut self, id: &TicketId) {
        let ticket = &self.tickets[id];
        let mut requests = ticket.issue.pull_state.requests.clone();
        requests.retain(|request| !ticket.conversation().will_answer(request));
        if requests.len() < ticket.issue.pull_state.requests.len() {
            self.edit_pull(id, |pull| pull.requests = requests);
        }
    }

    pub(crate) fn record_push(&mut self, id: &TicketId, push: Push, cx: &Context) {
        let is_news = self.tickets[id].issue.pull_state.lowers != push.lowers;
        self.mark_head(id, None);
        self.edit_pull(id, |pull| pull.record_push(push, cx.now));
        self.request_overdue(id);
        let lowers: Vec<_> = self.tickets.rests_on(id).into_iter().cloned().collect();
        if is_news && !lowers.is_empty() {
            self.note(id, &TicketEvent::Stacked(lowers), cx);
        }
        self.follow_lower(id, cx);
    }

    /// Records what a scan saw of a repository's pull requests, except those of `ignored` tickets.
    pub(crate) fn record_snapshots(
        &mut self,
        repo: &RepoId,
        snapshots: BTreeMap<TicketId, Result<PullSnapshot, String>>,
        ignored: &BTreeSet<TicketId>,
        cx: &Context,
    ) {
        // A scan lists a pull request under the issue whose branch it is on. Another ticket may have
        // the same pull request and have left that issue's clump. It will never get a snapshot, so
        // it is told where its pull request went, rather than waiting for ever.
        let unseen = self.tickets.with_pulls().filter(|ticket| !snapshots.contains_key(&ticket.id));
        let shared = unseen.filter(|ticket| ticket.follows_scans_of(repo)).filter_map(|ticket| {
            let number = ticket.issue.pull.as_ref()?.number;
            let (owner, _) = snapshots
                .iter()
                .find(|(_, seen)| seen.as_ref().is_ok_and(|seen| seen.number == number))?;
            Some((ticket.id.clone(), Err(IssueEnding::SharesPull(owner).to_string())))
        });
        let shared: Vec<_> = shared.collect();
        let seen = snapshots.into_iter().filter(|(id, _)| !ignored.contains(id));
        for (id, snapshot) in shared.into_iter().chain(seen) {
            self.record_snapshot(&id, snapshot, cx);
        }
    }

    /// The forge may have something other than the last scan saw, so nothing merges until the next.
    pub(crate) fn forget_snapshot(&mut self, id: &TicketId) {
        self.edit_pull(id, |pull| pull.snapshot = None);
    }

    /// Notes what `auto` would have done with `head`. With no `risk`, it would have merged.
    pub(crate) fn record_shadow(
        &mut self,
        id: &TicketId,
        head: Commit,
        risk: Option<Risk>,
        cx: &Context,
    ) {
        let would_merge = risk.is_none();
        self.note(id, &TicketEvent::Shadowed(risk), cx);
        self.edit_pull(id, |pull| {
            pull.shadowed = Some(head);
            pull.shadow_verdict = (!pull.is_shadow_settled).then_some(would_merge);
        });
    }

    /// The owner has merged a pull request's change as it is, or has closed or corrected it.
    pub(super) fn settle_shadow(&mut self, id: &TicketId, was_merged: bool) {
        if let Some(would_merge) = self.tickets[id].issue.pull_state.shadow_verdict {
            self.edit_pull(id, |pull| (pull.shadow_verdict, pull.is_shadow_settled) = (None, true));
            self.events.push(Event::ShadowSettled { would_merge, was_merged });
        }
    }

    /// The commits that agb may yet need for a repository's open pull requests.
    pub(crate) fn commits_of_pulls(&self, repo: &RepoId) -> BTreeSet<Commit> {
        let tickets = self
            .tickets
            .with_pulls()
            .filter(|ticket| self.runs_of(ticket).any(|run| run.repo == *repo));
        tickets
            .flat_map(|ticket| ticket.issue.pull_state.commits().chain(&ticket.start))
            .cloned()
            .collect()
    }

    /// Seeing the same again stores nothing.
    fn record_snapshot(
        &mut self,
        id: &TicketId,
        snapshot: Result<PullSnapshot, String>,
        cx: &Context,
    ) {
        let Some(ticket) = self.tickets.get(id) else { return };
        let Some(link) = &ticket.issue.pull else { return };
        let known = &ticket.issue.pull_state;
        let snapshot = match snapshot {
            Ok(snapshot) if snapshot.number != link.number => return,
            Ok(snapshot)
                if known.snapshot.as_ref() == Some(&snapshot) && known.unreadable.is_none() =>
            {
                return;
            }
            Ok(snapshot) => snapshot,
            Err(why) if known.unreadable.as_ref() == Some(&why) => return,
            Err(why) => return self.edit_pull(id, |pull| pull.unreadable = Some(why)),
        };
        let is_first_to_lack_checks = snapshot.checks == Checks::Missing(None)
            && known.snapshot.as_ref().is_none_or(|earlier| earlier.checks != snapshot.checks);
        let is_new_head = known.head() != Some(&snapshot.head);
        let unchecked = is_unchecked(ticket, &snapshot).then(|| snapshot.head.clone());
        if ticket.hold.diff != snapshot.files && ticket.state().is_settled() {
            self.tickets.edit(id, |ticket| ticket.hold.diff.clone_from(&snapshot.files));
            self.tickets.release_waiters_of(id);
        }
        if is_new_head && unchecked.is_some() {
            let corrections = snapshot.corrections.iter().cloned();
            self.events.extend(
                corrections
                    .map(|correction| Event::CorrectedByHand(id.clone(), Box::new(correction))),
            );
            self.settle_shadow(id, false);
        }
        self.mark_head(id, unchecked);
        if is_first_to_lack_checks {
            self.note(id, &TicketEvent::AwaitsChecks, cx);
        }
        self.edit_pull(id, |pull| pull.record_snapshot(snapshot, cx.now));
        self.drop_requests_in_hand(id);
    }

    /// Records whether a pull request's head is one that agb did not check, and has it say so.
    fn mark_head(&mut self, id: &TicketId, unchecked: Option<Commit>) {
        let issue = &self.tickets[id].issue;
        let Some(number) = issue.pull.as_ref().map(|pull| pull.number) else { return };
        if issue.pull_state.unchecked == unchecked {
            return;
        }
        self.tickets.edit(id, |ticket| {
            if let Some(judged) = &mut ticket.judged {
                judged.is_outdated = unchecked.is_some();
            }
            ticket.issue.pull_state.unchecked.clone_from(&unchecked);
        });
        self.events.push(Event::HeadMarked { ticket: id.clone(), number, unchecked });
    }

    pub(super) fn edit_pull(&mut self, id: &TicketId, change: impl FnOnce(&mut PullState)) {
        self.tickets.edit(id, |ticket| change(&mut ticket.issue.pull_state));
    }
}

/// During a fix round the evidence is of newer work, and says nothing against the head.
fn is_unchecked(ticket: &Ticket, snapshot: &PullSnapshot) -> bool {
    let judged = ticket.judged.as_ref().filter(|_| ticket.delivery().is_some());
    let is_built = ticket.issue.pull_state.built_head.as_ref() == Some(&snapshot.head);
    !(snapshot.is_sealed || is_built)
        || judged.is_some_and(|judged| !snapshot.same_as.contains(&judged.evidence.commit))
}
