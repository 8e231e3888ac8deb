//! What people have said about a ticket, and what its builder has written back.
//!
//! A remark is heard once. It becomes a point of the next attempt that calls a builder, and stays one
//! until that work is published or has been answered.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use agb_model::{Brief, CommentId, Commit, Remark, WriteUp};
use serde::{Deserialize, Serialize};

/// The newest remarks that fit in this many bytes are kept, in each list.
const MAX_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Conversation {
    heard: BTreeSet<CommentId>,
    /// The remarks that no builder has had, oldest first.
    unread: Vec<Remark>,
    /// Whether a builder must have those before any more work is published.
    is_urgent: bool,
    /// The remarks that the present work is to answer.
    points: Vec<Remark>,
    pub(super) write_up: WriteUp,
    /// The write-up that its pull request has.
    published: WriteUp,
    /// Work that needs no judging unless a builder changes it.
    pub(super) accepted: Option<Commit>,
    /// The trailers that credit the people who have handed work back.
    pub(crate) credits: BTreeSet<String>,
}

pub(super) static SILENCE: LazyLock<Conversation> = LazyLock::new(Conversation::default);

impl Conversation {
    pub(crate) fn heard(&self) -> &BTreeSet<CommentId> {
        &self.heard
    }

    pub(crate) fn write_up(&self) -> &WriteUp {
        &self.write_up
    }

    pub(crate) fn has_new_message(&self) -> bool {
        self.write_up.message != self.published.message
    }

    pub(super) fn has_new_summary(&self) -> bool {
        self.write_up.summary != self.published.summary
    }

    pub(super) fn has_unread(&self) -> bool {
        !self.unread.is_empty()
    }

    pub(super) fn is_urgent(&self) -> bool {
        self.is_urgent
    }

    pub(super) fn points(&self) -> &[Remark] {
        &self.points
    }

    pub(super) fn unanswered(&self) -> impl Iterator<Item = &Remark> {
        self.points.iter().chain(&self.unread)
    }

    pub(super) fn mark_heard(&mut self, comments: impl IntoIterator<Item = CommentId>) {
        self.heard.extend(comments);
    }

    /// Keeps a remark for the next builder, whenever one is called.
    pub(super) fn keep(&mut self, remark: Remark) {
        self.heard.extend(remark.comment);
        match self.unread.iter_mut().find(|known| known.is_same_as(&remark)) {
            Some(known) => *known = remark,
            None if remark.text.is_empty() => {}
            None => self.unread.push(remark),
        }
        keep_newest(&mut self.unread);
    }

    /// Keeps a remark, and has a builder called for it.
    pub(super) fn keep_urgent(&mut self, remark: Remark) {
        self.keep(remark);
        self.is_urgent = !self.unread.is_empty();
    }

    /// Whether a builder has this remark, or is sure to get it before anything is published.
    pub(super) fn will_answer(&self, remark: &Remark) -> bool {
        let unread = self.unread.iter().filter(|_| self.is_urgent);
        self.points.iter().chain(unread).any(|known| known.is_same_as(remark))
    }

    /// The points of an attempt that starts now, and calls a builder.
    pub(super) fn next_points(&self) -> Vec<Remark> {
        let mut points = [&self.points[..], &self.unread].concat();
        keep_newest(&mut points);
        points
    }

    /// Such an attempt has started, with the comments in `briefs` too.
    pub(super) fn hand_to_builder(&mut self, briefs: &[Brief]) {
        self.points = self.next_points();
        self.unread.clear();
        self.is_urgent = false;
        self.mark_heard(
            briefs.iter().flat_map(|brief| &brief.comments).flat_map(|remark| remark.comment),
        );
    }

    /// The work is on its pull request. Returns its points with their replies, and the reply to the
    /// round as a whole.
    pub(super) fn publish(&mut self) -> (Vec<Remark>, String) {
        let mut replies = std::mem::take(&mut self.write_up.replies);
        let numbered = std::mem::take(&mut self.points).into_iter().zip(1..);
        let points =
            numbered.map(|(point, number)| Remark { reply: replies.remove(&number), ..point });
        let answered = (points.collect(), std::mem::take(&mut self.write_up.reply));
        self.published = self.write_up.clone();
        answered
    }

    /// No builder is at work any more. Returns the remarks that were to reach one before that.
    pub(super) fn take_overdue(&mut self) -> Vec<Remark> {
        let mut overdue = std::mem::take(&mut self.points);
        let is_urgent = std::mem::take(&mut self.is_urgent);
        let unread = std::mem::replace(&mut self.unread, overdue.clone());
        overdue.extend(unread.iter().filter(|_| is_urgent).cloned());
        self.unread.extend(unread);
        overdue
    }

    /// Forgets what was written about work that has been given up.
    pub(super) fn drop_work(&mut self) {
        self.write_up = self.published.clone();
        self.accepted = None;
    }

    /// Its pull request has gone, so the next one gets all of the write-up.
    pub(super) fn forget_pull(&mut self) {
        self.published = WriteUp::default();
    }
}

fn keep_newest(remarks: &mut Vec<Remark>) {
    let size = |remark: &Remark| {
        remark.text.len() + remark.line.as_ref().map_or(0, |line| line.code.len())
    };
    let mut bytes: usize = remarks.iter().map(size).sum();
    while bytes > MAX_BYTES && remarks.len() > 1 {
        bytes -= size(&remarks.remove(0));
    }
}
