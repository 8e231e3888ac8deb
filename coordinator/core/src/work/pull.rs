//! What is known of a ticket's open pull request, and which of its approvals stand.
//!
//! An approval is of a diff, and a diff has two ends. A review or a command names only the head. So
//! every approval lapses when the other end is changed: when the base loses commits that the pull
//! request rests on, which it would then bring back, or when it is aimed at another branch.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};
use std::sync::LazyLock;

use agb_model::{
    CommentId, CommentKind, Commit, Failure, Intent, Remark, Review, TicketId, Timestamp,
};
use serde::{Deserialize, Serialize};

use super::versions::Versions;
use super::{Checks, Fate, PullSnapshot};
use crate::explain::{NoFixRound, PullTrouble};
use crate::mutant::Mutant;

const MAX_REQUESTS: usize = 20;

/// What agb remembers of a pull request between scans.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PullState {
    /// Its latest known head, and since when that is known.
    head: Option<(Commit, Timestamp)>,
    /// The head that was there at the last scan, which a new comment is taken to be about.
    #[serde(rename = "shown")]
    pub(super) commented_head: Option<Commit>,
    /// What the last scan saw, unless the pull request has changed since.
    #[serde(rename = "sight")]
    pub(crate) snapshot: Option<PullSnapshot>,
    /// Why the last scan could not read it.
    pub(crate) unreadable: Option<String>,
    /// Who approved it by a command, and which head.
    #[serde(rename = "consent")]
    command_approval: Option<(String, Commit)>,
    /// The remarks that call for a fix round.
    pub(crate) requests: Vec<Remark>,
    /// The reviews that have been turned into requests.
    answered: BTreeSet<u64>,
    /// How many fix rounds it has had.
    pub(super) rounds: u32,
    /// How many further rounds were only for stale generated files.
    pub(super) regenerations: u32,
    /// The head that the latest round started from.
    #[serde(rename = "mended")]
    pub(super) fixed_head: Option<Commit>,
    #[serde(rename = "errand")]
    pub(crate) fix_round: Option<FixRound>,
    #[serde(rename = "rebuff")]
    pub(crate) deferral: Option<MergeDeferral>,
    /// Whether its hold has begun. No later push makes that hold last longer.
    #[serde(rename = "has_rested")]
    pub(super) has_held: bool,
    /// The head for which it was noted what `auto` would have done.
    pub(crate) shadowed: Option<Commit>,
    /// Whether `auto` would have merged that head. This is kept until the owner has decided on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) shadow_verdict: Option<bool>,
    /// Only the owner's first decision counts, since `auto` holds whatever they have corrected.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_shadow_settled: bool,
    /// The commit of the base that its latest known head is on.
    #[serde(default)]
    pub(crate) fork_point: Option<Commit>,
    #[serde(default)]
    lapses: Lapses,
    /// Its latest known head, if that has a change which agb did not check.
    #[serde(default)]
    pub(super) unchecked: Option<Commit>,
    /// The tickets whose work is below its own in its latest known head, lowest first.
    #[serde(default)]
    pub(crate) lowers: Vec<TicketId>,
    /// It has been merged into a branch below it, and this ticket's pull request has its work now.
    #[serde(default)]
    pub(crate) carrier: Option<TicketId>,
    /// Whether agb's latest push to it was only a rebase.
    #[serde(default)]
    pub(crate) was_rebased: bool,
    /// Whether it was approved just before that push.
    #[serde(default)]
    pub(crate) was_approved_at_push: bool,
    /// The latest head that a builder's work has given it.
    #[serde(default)]
    pub(super) built_head: Option<Commit>,
    /// The check whose failure has started its latest round.
    #[serde(default)]
    failed_check: Option<String>,
    /// Whether agb has put it in the forge's merge queue, since its last push, approval or retry.
    #[serde(default)]
    pub(crate) is_enqueued: bool,
    /// When it got an approval that holds back its merge for a moment, so that a slip can be undone.
    #[serde(default)]
    pub(crate) grace_since: Option<Timestamp>,
    #[serde(default)]
    pub(super) versions: Versions,
}

/// A head that agb has given a pull request.
#[derive(Clone)]
pub(crate) struct Push {
    pub(crate) head: Commit,
    pub(crate) fork_point: Commit,
    /// The tickets whose work is in `fork_point`, and not on the base.
    pub(crate) lowers: Vec<TicketId>,
    pub(crate) is_rebase: bool,
}

/// A fix round that is under way. Each of its attempts starts from here.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct FixRound {
    pub(super) start: Commit,
    /// This is `None` if no builder need be called, as when the pull request has only to be rebased.
    pub(super) trouble: Option<Failure>,
    /// The change that the pull request had when the round began, if `start` is a person's instead.
    #[serde(default)]
    replaces: Option<Commit>,
    #[serde(default)]
    pub(super) has_others_commits: bool,
    /// Whether to push even if nothing has changed, so that a check that may be flaky runs again.
    #[serde(default)]
    pub(super) reruns_check: bool,
    /// Whether `start` may stay as it is, if the builder only answers.
    #[serde(default)]
    pub(super) may_stand: bool,
}

impl FixRound {
    /// The change that the pull request had when the round began, as one commit.
    pub(crate) fn published(&self) -> &Commit {
        self.replaces.as_ref().unwrap_or(&self.start)
    }
}

/// Why its last landing came to nothing, and when the next may begin.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct MergeDeferral {
    pub(crate) reason: String,
    pub(crate) kind: DeferralKind,
    /// How many landings in a row have come to nothing.
    pub(crate) count: u32,
    pub(crate) until: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DeferralKind {
    Refused,
    RedBase,
    /// It is in the repository's own merge queue.
    Queued,
}

/// The approvals that were given to another diff than their head has now.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Lapses {
    reviews: BTreeSet<u64>,
    #[serde(rename = "has_lost_consent")]
    has_lost_command_approval: bool,
    /// Whether the last scan saw it against another branch. What is approved until the next scan
    /// may have been approved there.
    was_retargeted: bool,
}

impl PullState {
    pub(crate) fn head(&self) -> Option<&Commit> {
        self.head.as_ref().map(|(head, _)| head)
    }

    pub(crate) fn head_known_since(&self) -> Option<Timestamp> {
        self.head.as_ref().map(|(_, since)| *since)
    }

    /// All that it changes, as one commit. A head that no scan has seen is agb's own, and so is one
    /// commit already.
    pub(crate) fn change(&self) -> Option<&Commit> {
        self.snapshot.as_ref().map(|snapshot| &snapshot.change).or(self.head())
    }

    /// The head at which its present change first appeared.
    pub(crate) fn version(&self) -> Option<&Commit> {
        Some(self.versions.present(self.head()?))
    }

    /// The change that it had when the owner last looked at another version than the present one.
    pub(crate) fn change_seen_before(&self) -> Option<&Commit> {
        self.versions.seen_before(self.version()?)
    }

    pub(super) fn record_look(&mut self) {
        if let Some((version, change)) = self.version().cloned().zip(self.change().cloned()) {
            self.versions.record_look(version, change);
        }
    }

    pub(crate) fn unchecked_head(&self) -> Option<&Commit> {
        self.unchecked.as_ref()
    }

    /// The head that was approved by a command.
    pub(crate) fn approved_head(&self) -> Option<&Commit> {
        self.command_approval.as_ref().map(|(_, head)| head)
    }

    /// The commits that agb may yet need for this pull request.
    pub(crate) fn commits(&self) -> impl Iterator<Item = &Commit> {
        let round = self.fix_round.iter().flat_map(|round| [&round.start, round.published()]);
        [self.head(), self.change(), self.approved_head()].into_iter().flatten().chain(round)
    }

    /// Whether somebody has approved the change that it has now.
    pub(crate) fn is_approved(&self) -> bool {
        self.approving_review().is_some()
            || self.approved_head().is_some_and(|head| self.holds(head))
    }

    /// A review that approves the change that it has now.
    pub(super) fn approving_review(&self) -> Option<&Review> {
        self.approving_reviews().find(|review| {
            !self.lapses.reviews.contains(&review.id)
                && review.commit.iter().any(|head| self.holds(head))
        })
    }

    /// Whether a command has approved the version that it has now. After a rebase, that counts only
    /// once a scan has found the change to be the same.
    pub(crate) fn has_command_approval(&self) -> bool {
        self.approved_head().is_some_and(|head| {
            self.holds(head) || (self.snapshot.is_none() && self.versions.has_rebased(head, None))
        })
    }

    fn holds(&self, approved: &Commit) -> bool {
        self.has_change_of(approved) || Mutant::ApprovalHoldsForAnyChange.is_active()
    }

    /// Whether somebody has approved it, in this form or in an earlier one.
    pub(crate) fn was_ever_approved(&self) -> bool {
        self.command_approval.is_some()
            || self.lapses.has_lost_command_approval
            || self.approving_reviews().next().is_some()
    }

    /// Whether somebody has asked for a change, and nobody has approved it since.
    pub(super) fn has_changes_requested(&self) -> bool {
        let mut reviews = self.snapshot.iter().flat_map(|snapshot| &snapshot.reviews);
        let is_objection = |review: &Review| {
            let is_current = review.commit.iter().any(|head| self.has_change_of(head));
            !review.approves && (is_current || !self.is_approved())
        };
        !self.requests.is_empty() || reviews.any(is_objection)
    }

    /// A ticket whose pull request it was put on, and which has ended without reaching the base.
    pub(crate) fn closed_lower(&self) -> Option<&TicketId> {
        let mut stack = self.snapshot.as_ref()?.stack.iter().flatten();
        stack.find(|(_, fate)| *fate == Fate::Closed).map(|(lower, _)| &lower.ticket)
    }

    pub(crate) fn is_stacked(&self) -> bool {
        !self.lowers.is_empty() || self.snapshot.iter().any(|snapshot| snapshot.stack.is_some())
    }

    /// What is wrong with it that a fix round could mend.
    pub(crate) fn trouble(&self, snapshot: &PullSnapshot) -> Option<PullTrouble> {
        let change = self.requests.iter().find(|request| request.intent == Intent::Request);
        let request = change
            .or(self.requests.first())
            .map(|request| (request.author.clone(), request.intent));
        let failed_check = match &snapshot.checks {
            Checks::Failed { name, .. } => Some(name.clone()),
            _ => None,
        };
        let has_trouble =
            request.is_some() || failed_check.is_some() || !snapshot.conflicts.is_empty();
        has_trouble.then(|| PullTrouble {
            request,
            failed_check,
            conflicts: snapshot.conflicts.clone(),
        })
    }

    pub(crate) fn reason_not_to_fix(&self, snapshot: &PullSnapshot) -> Option<NoFixRound> {
        let has_had_round = self.fixed_head.as_ref() == Some(&snapshot.head);
        (has_had_round && self.requests.is_empty()).then_some(NoFixRound::HeadHadOne)
    }

    /// Whether a round is under way that calls no builder unless git leaves a conflict.
    pub(crate) fn is_only_rebasing(&self) -> bool {
        self.fix_round
            .as_ref()
            .is_some_and(|round| round.trouble.is_none() && round.replaces.is_none())
    }

    /// Begins a round on the head that the last scan saw.
    pub(super) fn begin_round(&mut self, trouble: Option<Failure>, may_stand: bool) {
        let Some(snapshot) = &self.snapshot else { return };
        let failed_check = match &snapshot.checks {
            Checks::Failed { name, .. } => Some(name.clone()),
            _ => None,
        };
        self.fix_round = Some(FixRound {
            start: snapshot.change.clone(),
            trouble,
            replaces: None,
            may_stand,
            has_others_commits: !snapshot.is_sealed,
            reruns_check: failed_check.is_some() && failed_check != self.failed_check,
        });
        self.fixed_head = Some(snapshot.head.clone());
        self.failed_check = failed_check;
    }

    /// Begins a round in which a person's `work` takes the place of its change.
    pub(super) fn begin_round_from(&mut self, work: Commit) {
        self.begin_round(None, false);
        if let Some(round) = &mut self.fix_round {
            round.replaces = Some(std::mem::replace(&mut round.start, work));
        }
    }

    /// Ends a round that has pushed nothing. If it was only for people's remarks, it is as if there
    /// had been none.
    pub(super) fn end_round_unchanged(&mut self, had_findings: bool) {
        self.fix_round = None;
        if self.failed_check.is_none() {
            self.fixed_head = None;
            self.rounds = self.rounds.saturating_sub(u32::from(!had_findings));
        }
    }

    pub(super) fn forget_rounds(&mut self) {
        self.rounds = 0;
        self.regenerations = 0;
        self.fixed_head = None;
        self.deferral = None;
        self.is_enqueued = false;
    }

    pub(super) fn approve(&mut self, by: &str, head: Commit) {
        if self.head() == Some(&head) {
            self.record_look();
        }
        self.command_approval = Some((by.to_owned(), head));
        self.grace_since = None;
        self.deferral = None;
        self.is_enqueued = false;
    }

    pub(super) fn unapprove(&mut self) {
        self.command_approval = None;
        self.was_approved_at_push = false;
        self.grace_since = None;
    }

    pub(super) fn request(&mut self, request: Remark) {
        let is_known = self.requests.iter().any(|known| known.is_same_as(&request));
        if !is_known && self.requests.len() < MAX_REQUESTS {
            self.requests.push(request);
        }
    }

    pub(super) fn record_push(&mut self, push: Push, now: Timestamp) {
        let Push { head, fork_point, lowers, is_rebase } = push;
        self.was_approved_at_push = self.is_approved();
        match self.head().cloned() {
            Some(old) if is_rebase => self.versions.record_rebase(old, self.fork_point.clone()),
            _ => self.versions.begin_next(),
        }
        self.lowers = lowers;
        self.was_rebased = is_rebase;
        if !is_rebase {
            self.built_head = Some(head.clone());
        }
        self.commented_head.get_or_insert(head.clone());
        self.head = Some((head, now));
        self.fork_point = Some(fork_point);
        self.snapshot = None;
        self.fix_round = None;
        self.deferral = None;
        self.is_enqueued = false;
    }

    pub(super) fn record_snapshot(&mut self, snapshot: PullSnapshot, now: Timestamp) {
        self.follow_base(&snapshot);
        self.follow_reviews(&snapshot);
        let stack = snapshot.stack.iter().flatten();
        self.lowers = stack.map(|(lower, _)| lower.ticket.clone()).collect();
        if self.head() != Some(&snapshot.head) {
            self.versions.begin_next();
            self.head = Some((snapshot.head.clone(), now));
            self.is_enqueued = false;
        }
        let is_unchanged = self.snapshot.as_ref().is_some_and(|earlier| {
            earlier.head == snapshot.head
                && earlier.opinions == snapshot.opinions
                && earlier.checks == snapshot.checks
        });
        if !is_unchanged {
            self.deferral = None;
        }
        self.commented_head = Some(snapshot.head.clone());
        self.unreadable = None;
        let mut reviewed = snapshot.reviews.iter().flat_map(|review| &review.commit);
        let is_reviewed = reviewed.any(|commit| *commit == snapshot.head);
        self.snapshot = Some(snapshot);
        if is_reviewed {
            self.record_look();
        }
    }

    /// Voids the approvals up to `snapshot`, if its base is not the one that they were given on.
    fn follow_base(&mut self, snapshot: &PullSnapshot) {
        if snapshot.is_base_rewritten || snapshot.is_retargeted || self.lapses.was_retargeted {
            self.versions.begin_next();
            self.lapses.reviews.extend(snapshot.reviews.iter().map(|review| review.id));
            self.lapses.has_lost_command_approval |= self.command_approval.take().is_some();
        }
        self.lapses.was_retargeted = snapshot.is_retargeted;
        self.fork_point.clone_from(&snapshot.fork_point);
    }

    /// Turns each new review that asks for changes into a request.
    fn follow_reviews(&mut self, snapshot: &PullSnapshot) {
        // If agb has only now found the pull request, it may have answered its older reviews before.
        let is_known = self.head.is_some();
        for review in snapshot.reviews.iter().filter(|review| !review.approves) {
            let is_current =
                review.commit.as_ref().is_some_and(|commit| snapshot.same_as.contains(commit));
            if self.answered.insert(review.id) && (is_known || is_current) {
                let comment = CommentId {
                    subject: snapshot.number,
                    kind: CommentKind::Review,
                    id: review.id,
                };
                let request = Remark::new(&review.by, &review.text, Intent::Request);
                self.request(Remark { comment: Some(comment), ..request });
            }
        }
    }

    fn approving_reviews(&self) -> impl Iterator<Item = &Review> {
        self.snapshot.iter().flat_map(|snapshot| &snapshot.reviews).filter(|review| review.approves)
    }

    /// Whether its head is `commit`, or a clean rebase of that.
    fn has_change_of(&self, commit: &Commit) -> bool {
        match &self.snapshot {
            Some(snapshot) => snapshot.same_as.contains(commit),
            None => self.head() == Some(commit),
        }
    }
}

/// A [`PullState`] that is allocated when it is first changed. It is large, and most tickets never
/// have a pull request.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LazyPullState(Option<Box<PullState>>);

static EMPTY: LazyLock<PullState> = LazyLock::new(PullState::default);

impl LazyPullState {
    pub(super) fn free_if_empty(&mut self) {
        self.0.take_if(|state| **state == *EMPTY);
    }
}

impl Deref for LazyPullState {
    type Target = PullState;

    fn deref(&self) -> &PullState {
        self.0.as_deref().unwrap_or(&EMPTY)
    }
}

impl DerefMut for LazyPullState {
    fn deref_mut(&mut self) -> &mut PullState {
        self.0.get_or_insert_default()
    }
}
