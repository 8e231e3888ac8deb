//! One program's output on its way into a task's log. However much it prints, the log gets the
//! beginning and the end.

use agb_model::{Failure, KeyMask};
use agb_process::Stream;

use crate::task::assignment::Assignment;

const MAX_LOGGED_BYTES: usize = 512 << 10;
/// No private key is longer than this, even with a prefix on each of its lines.
const KEY_BYTES: usize = 48 << 10;
/// No token is longer than this.
const TOKEN_BYTES: usize = 512;

pub(crate) struct Transcript<'a> {
    assignment: &'a Assignment,
    total: usize,
    /// Each stream has its own mask. They let only whole lines through, so the log sees each token
    /// whole.
    masks: [KeyMask; 2],
    tail: Tail,
}

impl<'a> Transcript<'a> {
    pub(crate) fn new(assignment: &'a Assignment) -> Self {
        Self {
            assignment,
            total: 0,
            masks: Default::default(),
            tail: Tail::new(Failure::MAX_EVIDENCE_BYTES),
        }
    }

    pub(crate) fn write(&mut self, stream: Stream, bytes: &[u8]) {
        let room = MAX_LOGGED_BYTES.saturating_sub(self.total);
        if room > 0 {
            let lines = self.masks[stream as usize].push(&bytes[..bytes.len().min(room)]);
            self.assignment.log(&lines);
        }
        self.total += bytes.len();
        self.tail.push(bytes);
    }

    /// Ends the transcript, and returns the end of the output.
    pub(crate) fn close(self) -> String {
        let tail = self.assignment.secrets.mask(&self.tail.text());
        if self.total <= MAX_LOGGED_BYTES {
            self.masks.into_iter().for_each(|mask| log_lines(self.assignment, &mask.finish()));
            return tail;
        }
        // What the masks hold back was cut off at the limit, so it is taken from the tail instead.
        let held: usize = self.masks.iter().map(KeyMask::held_bytes).sum();
        let unlogged = self.total - MAX_LOGGED_BYTES + held;
        if unlogged > tail.len() {
            self.assignment.log(b"\n");
            self.assignment.log_note(format_args!("{} bytes left out", unlogged - tail.len()));
        }
        log_lines(self.assignment, &tail.as_bytes()[tail.len().saturating_sub(unlogged)..]);
        tail
    }
}

/// Logs `bytes`, and ends their last line.
fn log_lines(assignment: &Assignment, bytes: &[u8]) {
    assignment.log(bytes);
    if bytes.last().is_some_and(|&byte| byte != b'\n') {
        assignment.log(b"\n");
    }
}

/// The last bytes of a stream. It keeps some more than it shows, because a secret that the limit
/// cuts in two could no longer be recognised.
pub(crate) struct Tail {
    kept: Vec<u8>,
    max_bytes: usize,
}

impl Tail {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { kept: Vec::new(), max_bytes }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        let needed = self.max_bytes + KEY_BYTES;
        self.kept.extend(bytes);
        if self.kept.len() > 2 * needed {
            self.kept.drain(..self.kept.len() - needed);
        }
    }

    /// Returns the tail as text. It has no private key in it, and does not begin in the middle of a
    /// token.
    pub(crate) fn text(&self) -> String {
        let masked = KeyMask::mask(&self.kept);
        let mut start = masked.len().saturating_sub(self.max_bytes);
        if start > 0 {
            let mut near = masked[start - 1..].iter().take(TOKEN_BYTES);
            start += near.position(u8::is_ascii_whitespace).unwrap_or(0);
        }
        String::from_utf8_lossy(&masked[start..]).into_owned()
    }
}
