//! A run's progress on stderr: a line for each event, and on a terminal a live board below them.

use std::time::Duration;

use agb_proto::v1::{Note, RunUpdate, TicketView};
use console::{Term, truncate_str};
use indicatif::{ProgressBar, ProgressStyle};

use crate::output;

const MAX_BOARD_ROWS: usize = 12;

pub(crate) struct Progress {
    board: ProgressBar,
    /// The reason that was last given for why nothing is moving.
    standstill: String,
    latest_note: Option<Note>,
}

impl Progress {
    pub(crate) fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {pos}/{len} {bar:30} {elapsed}\n{msg}");
        let board = ProgressBar::new(0).with_style(style.expect("the template is valid"));
        if !board.is_hidden() {
            board.enable_steady_tick(Duration::from_millis(120));
        }
        Self { board, standstill: String::new(), latest_note: None }
    }

    pub(crate) fn say(&self, line: impl std::fmt::Display) {
        self.board.suspend(|| output::say(line));
    }

    pub(crate) fn report_lost_connection(&mut self) {
        self.report_standstill("lost the coordinator; waiting for it".to_owned());
    }

    /// Drops the notes that were shown before a reconnection. A stream's first update repeats them.
    pub(crate) fn drop_shown(&self, first: &mut RunUpdate) {
        if let Some(last) =
            first.notes.iter().position(|note| Some(note) == self.latest_note.as_ref())
        {
            first.notes.drain(..=last);
        }
    }

    pub(crate) fn show(&mut self, update: &RunUpdate) {
        self.latest_note = update.notes.last().cloned().or(self.latest_note.take());
        for note in &update.notes {
            self.say(format_args!("{}: {}", note.ticket, note.text));
        }
        if let Some(run) = &update.run {
            self.board.set_length(run.total.into());
            self.board.set_position((run.delivered + run.abandoned).into());
        }
        self.board.set_message(board(&update.foreground));
        if self.board.is_hidden() {
            let is_idle = update.report.is_none()
                && update.foreground.iter().all(|ticket| ticket.agent.is_none());
            let held_up =
                update.foreground.iter().find(|ticket| ticket.held_up).filter(|_| is_idle);
            self.report_standstill(
                held_up
                    .map(|ticket| format!("{}: {}", ticket.id, ticket.reason))
                    .unwrap_or_default(),
            );
        }
    }

    /// Says why nothing is moving, unless that would repeat what was just said.
    fn report_standstill(&mut self, why: String) {
        // A reason may hold a measurement, which changes all the time.
        let without_digits = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
        let is_noted = self.latest_note.as_ref().is_some_and(|note| why.ends_with(&note.text));
        if without_digits(&why) != without_digits(&self.standstill) && !why.is_empty() && !is_noted
        {
            self.say(&why);
        }
        self.standstill = why;
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.board.finish_and_clear();
    }
}

fn board(tickets: &[TicketView]) -> String {
    let rows = tickets.iter().take(MAX_BOARD_ROWS).map(|ticket| {
        [
            ticket.id.clone(),
            output::phase(&ticket.phase).for_stderr().to_string(),
            ticket.reason.clone(),
        ]
    });
    let table = output::columns(rows);
    let width = usize::from(Term::stderr().size().1);
    table.lines().map(|line| truncate_str(line, width, "…")).collect::<Vec<_>>().join("\n")
}
