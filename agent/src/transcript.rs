//! One program's output on its way into a task's log. However much it prints, the log gets the
//! beginning and the end.

use agb_model::Failure;
use agb_process::Stream;

use crate::assignment::Assignment;

const MAX_LOGGED_BYTES: usize = 512 << 10;
/// Longer than any secret.
const MAX_HELD_BYTES: usize = 4 << 10;

pub(crate) struct Transcript<'a> {
    assignment: &'a Assignment,
    total: usize,
    /// The last word so far of each stream. It may be the start of a secret, which is masked only
    /// if it is whole.
    held: [Vec<u8>; 2],
    tail: Tail,
}

impl<'a> Transcript<'a> {
    pub(crate) fn new(assignment: &'a Assignment) -> Self {
        Self {
            assignment,
            total: 0,
            held: Default::default(),
            tail: Tail::new(Failure::MAX_EVIDENCE_BYTES),
        }
    }

    pub(crate) fn write(&mut self, stream: Stream, bytes: &[u8]) {
        let room = MAX_LOGGED_BYTES.saturating_sub(self.total);
        if room > 0 {
            let held = &mut self.held[stream as usize];
            held.extend(&bytes[..bytes.len().min(room)]);
            let word = held.iter().rev().take_while(|it| !it.is_ascii_whitespace()).count();
            self.assignment.log(held.drain(..held.len() - word.min(MAX_HELD_BYTES)).as_slice());
        }
        self.total += bytes.len();
        self.tail.push(bytes);
    }

    /// Ends the transcript, and returns the end of the output.
    pub(crate) fn close(self) -> String {
        let tail = self.tail.bytes();
        let unlogged = self.total.saturating_sub(MAX_LOGGED_BYTES);
        let held = self.held.concat();
        let rest = &tail[tail.len().saturating_sub(unlogged)..];
        if unlogged > tail.len() {
            self.assignment.log(b"\n");
            self.assignment
                .say(format_args!("{} bytes left out", unlogged - tail.len() + held.len()));
            self.assignment.log(rest);
        } else {
            self.assignment.log(&[&held, rest].concat());
        }
        if tail.last().is_some_and(|&byte| byte != b'\n') {
            self.assignment.log(b"\n");
        }
        self.assignment.secrets.mask(&self.tail.text())
    }
}

/// The last bytes of a stream.
pub(crate) struct Tail {
    kept: Vec<u8>,
    max_bytes: usize,
}

impl Tail {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { kept: Vec::new(), max_bytes }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.kept.extend(bytes);
        if self.kept.len() > 2 * self.max_bytes {
            self.kept.drain(..self.kept.len() - self.max_bytes);
        }
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }

    fn bytes(&self) -> &[u8] {
        &self.kept[self.kept.len().saturating_sub(self.max_bytes)..]
    }
}
