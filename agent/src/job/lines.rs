//! Cuts a stream into lines, in bounded memory.

/// Only the beginning of a longer line is kept.
const MAX_LINE_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(crate) struct Lines {
    partial: Vec<u8>,
}

impl Lines {
    /// Returns the lines that `bytes` complete, without their line breaks.
    pub(crate) fn push(&mut self, bytes: &[u8]) -> Vec<String> {
        let mut lines = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let text = piece.strip_suffix(b"\n").unwrap_or(piece);
            self.partial.extend(&text[..text.len().min(MAX_LINE_BYTES - self.partial.len())]);
            if text.len() < piece.len() {
                lines.push(self.take());
            }
        }
        lines
    }

    /// Returns the last line, if it had no line break.
    pub(crate) fn rest(&mut self) -> Option<String> {
        (!self.partial.is_empty()).then(|| self.take())
    }

    fn take(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.partial)).into_owned()
    }
}
