//! The latest notes on all tickets, in order, for those who watch a run.

use std::collections::VecDeque;

use agb_core::Note;
use agb_model::TicketId;

/// A watcher that falls further behind than this misses notes. `agbctl why` still has them.
const CAPACITY: usize = 4096;

#[derive(Default)]
pub(super) struct Journal {
    notes: VecDeque<(TicketId, Note)>,
    position: usize,
}

impl Journal {
    pub(super) fn push(&mut self, ticket: TicketId, note: Note) {
        if self.notes.len() == CAPACITY {
            self.notes.pop_front();
        }
        self.notes.push_back((ticket, note));
        self.position += 1;
    }

    /// Returns how many notes there have been, including those that have been dropped.
    pub(super) fn position(&self) -> usize {
        self.position
    }

    /// Returns the notes that have come since the journal was at `position`.
    pub(super) fn since(&self, position: usize) -> impl Iterator<Item = &(TicketId, Note)> {
        let unseen = self.position.saturating_sub(position).min(self.notes.len());
        self.notes.range(self.notes.len() - unseen..)
    }
}
