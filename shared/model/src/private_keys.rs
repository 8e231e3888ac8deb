//! Masking private keys, which span many lines and reach a log in many shapes.
//!
//! Only the key's own characters are replaced: its markers, and the runs of Base64 near them. The
//! text around those stays, such as a prefix on each line or JSON's quotes and escapes. So a key
//! that never ends hides nothing of what follows. A key whose beginning was cut off is recognised
//! by its end marker.

use std::collections::VecDeque;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use crate::secrets::MASK;

/// How many lines of something else may come in the middle of a key.
const MAX_GAP_LINES: u32 = 10;
/// An RSA key of 16,384 bits has about 200 lines.
const MAX_HELD_LINES: usize = 256;
/// A longer line is processed in pieces.
const MAX_LINE_BYTES: usize = 64 << 10;

/// Matches the markers of PEM, OpenSSH, SSH2, PGP and PuTTY keys, and the words PRIVATE KEY in
/// Base64 at each of three offsets.
const MARKER: &str = concat!(
    r"-* ?(?:BEGIN|(?<end>END)) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-+|Private-Lines:",
    r"|[A-Za-z0-9+/]*(?:UFJJVkFURSBLRV|BSSVZBVEUgS0VZ|QUklWQVRFIEtFW)[A-Za-z0-9+/=]*",
);
/// PEM wraps its lines at 64 characters, and the other formats later.
const FULL_LINE: &str = "[A-Za-z0-9+/]{60}";

static MARKERS: LazyLock<Regex> = LazyLock::new(|| pattern(MARKER));
static FULL_LINES: LazyLock<Regex> = LazyLock::new(|| pattern(FULL_LINE));
/// A run of Base64, which JSON may have escaped. The other branches step over a colour or an escape
/// such as `\n`, whose letters are no part of the run after it.
static RUNS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?<run>(?:[A-Za-z0-9+/]|\\+/|\\+u002[bBfF])+(?:=|\\+u003[dD])*)",
        r"|(?:\x1b|\\+u001[bB])\[[0-9;]*[A-Za-z]|\\+(?:u[0-9a-fA-F]{4}|[a-z])",
    ))
});

/// Masks the keys in one stream, however it is cut into chunks.
#[derive(Default)]
pub struct KeyMask {
    partial_line: Vec<u8>,
    /// The latest lines. They are held back while an end marker could still show them to be part of
    /// a key.
    held: VecDeque<Line>,
    /// For how many more lines a key that has begun may go on.
    open_for: u32,
}

struct Line {
    bytes: Vec<u8>,
    /// Whether it had a piece of a key, or looks like one.
    has_body: bool,
}

impl KeyMask {
    pub fn mask(bytes: &[u8]) -> Vec<u8> {
        if !MARKERS.is_match(bytes) {
            return bytes.to_vec();
        }
        let mut mask = Self::default();
        [mask.push(bytes), mask.finish()].concat()
    }

    /// Adds a chunk, and returns the whole lines that are now safe to show.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.partial_line.extend(bytes);
        let rest = self.partial_line.split_off(whole_lines(&self.partial_line));
        let lines = std::mem::replace(&mut self.partial_line, rest);
        let is_idle = self.open_for == 0 && self.held.is_empty();
        if is_idle && !MARKERS.is_match(&lines) && !FULL_LINES.is_match(&lines) {
            return lines;
        }
        lines.split_inclusive(|&byte| byte == b'\n').for_each(|line| self.add_line(line));
        // A key's last line is short, so one line may follow those that look like its body.
        let body = self.held.iter().rev().skip(1).take_while(|line| line.has_body).count();
        let is_undecided = body > 0 || self.held.back().is_some_and(|line| line.has_body);
        let undecided = if is_undecided { (body + 1).min(MAX_HELD_LINES) } else { 0 };
        self.held.drain(..self.held.len() - undecided).flat_map(|line| line.bytes).collect()
    }

    /// Returns all that was held back.
    pub fn finish(mut self) -> Vec<u8> {
        let line = std::mem::take(&mut self.partial_line);
        self.add_line(&line);
        self.held.into_iter().flat_map(|line| line.bytes).collect()
    }

    pub fn held_bytes(&self) -> usize {
        self.partial_line.len() + self.held.iter().map(|line| line.bytes.len()).sum::<usize>()
    }

    fn add_line(&mut self, line: &[u8]) {
        let mut bytes = Vec::new();
        let mut start = 0;
        for marker in MARKERS.captures_iter(line) {
            let place = marker.get_match().range();
            let is_end = marker.name("end").is_some();
            let mut before = line[start..place.start].to_vec();
            let had_body = (is_end || self.open_for > 0) && mask_body(&mut before);
            if had_body && is_end {
                mask_last_run(&mut before);
            }
            if is_end && start == 0 {
                self.mask_held_lines();
            }
            bytes.extend(before.iter().chain(MASK));
            self.open_for = if is_end { 0 } else { MAX_GAP_LINES };
            start = place.end;
        }
        let mut rest = line[start..].to_vec();
        let has_body = match self.open_for {
            0 => FULL_LINES.is_match(&rest),
            _ => mask_body(&mut rest),
        };
        if self.open_for > 0 {
            self.open_for = if has_body { MAX_GAP_LINES } else { self.open_for - 1 };
        }
        bytes.extend(rest);
        self.held.push_back(Line { bytes, has_body });
    }

    /// Masks the lines that lead up to an end marker.
    fn mask_held_lines(&mut self) {
        let follows_body = self.held.iter().rev().take(2).any(|line| line.has_body);
        for (distance, line) in self.held.iter_mut().rev().enumerate() {
            let had_body = mask_body(&mut line.bytes) || line.has_body;
            match distance {
                0 if follows_body => mask_last_run(&mut line.bytes),
                _ if !had_body => break,
                _ => {}
            }
            line.has_body = false;
        }
    }
}

/// How many bytes can be processed now. A line that is too long is cut between words, or else at an
/// escape, and never inside a marker.
fn whole_lines(bytes: &[u8]) -> usize {
    let whole = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
    let rest = &bytes[whole..];
    if rest.len() <= MAX_LINE_BYTES {
        return whole;
    }
    let is_break = |pair: &[u8]| match pair {
        [before, b' ' | b'\r'] => !before.is_ascii_uppercase(),
        [before, b'\\' | b'"'] => *before != b'\\',
        _ => false,
    };
    whole + rest.windows(2).rposition(is_break).map_or(rest.len(), |cut| cut + 1)
}

/// Masks each run that looks random, and says whether there was any.
fn mask_body(text: &mut Vec<u8>) -> bool {
    let mut has_body = false;
    let masked = RUNS.replace_all(text, |found: &Captures| {
        let is_body = found.name("run").is_some_and(|run| {
            let (before, after) = (&text[..run.start()], &text[run.end()..]);
            // What an ellipsis leaves of a line may be too short to be told from a word.
            let is_cut = after.starts_with("…".as_bytes())
                || has_body && (after.starts_with(b"...") || before.ends_with(b"..."));
            is_cut || looks_random(run.as_bytes())
        });
        has_body |= is_body;
        if is_body { MASK.to_vec() } else { found[0].to_vec() }
    });
    *text = masked.into_owned();
    has_body
}

/// Masks the last run of a key, which may be too short to be told from a word.
fn mask_last_run(text: &mut Vec<u8>) {
    let runs = RUNS.captures_iter(text).filter_map(|found| Some(found.name("run")?.range()));
    if let Some(last) = runs.last().filter(|last| !text[..=last.start].ends_with(&MASK[..2])) {
        text.splice(last, MASK.iter().copied());
    }
}

/// Whether a run looks like key material. Words, names in camel case, most paths and commit hashes
/// do not.
fn looks_random(run: &[u8]) -> bool {
    let count = |is_of_kind: fn(&u8) -> bool| run.iter().filter(|byte| is_of_kind(byte)).count();
    let (upper, lower) = (count(u8::is_ascii_uppercase), count(u8::is_ascii_lowercase));
    match run.len() {
        41.. => true,
        length if length % 4 == 0 && run.ends_with(b"=") && upper > 0 => true,
        16.. if lower == 0 => upper > 0,
        8.. => upper > 0 && lower > 0 && upper * 4 + count(u8::is_ascii_digit) * 2 > run.len(),
        _ => false,
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?-u){text}")).expect("a valid pattern")
}

#[cfg(test)]
mod tests {
    use super::*;

    const BODY: [&str; 4] = [
        "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj",
        "nzEfYyjiWA4R4/M2bS1GB4t7NXp98C3SC6dVMvDuictGeurT8jNbvJZHtCSuYEvu",
        "NMoSfm76oqFvAp8Gy0iz5sxjZmSnXyCdPEovGhLa0VzMaQ8s+CLOyS56YyCFGeJZ",
        "qzvw",
    ];

    fn key() -> String {
        let label = "RSA PRIVATE KEY-----";
        format!("-----BEGIN {label}\n{}\n-----END {label}\n", BODY.join("\n"))
    }

    fn masked(text: &str, chunk_bytes: usize) -> String {
        let mut mask = KeyMask::default();
        let shown: Vec<_> =
            text.as_bytes().chunks(chunk_bytes).flat_map(|chunk| mask.push(chunk)).collect();
        String::from_utf8([shown, mask.finish()].concat()).unwrap()
    }

    #[test]
    fn no_piece_of_a_key_is_left_in_any_shape_and_all_else_is() {
        let (key, quoted) = (key(), |text: &str| serde_json::to_string(text).unwrap());
        let each_line = |form: &str| key.lines().map(|line| form.replace('@', line)).collect();
        for shape in [
            key.clone(),
            key.replace('\n', "\r\n"),
            key.replace('\n', " "),
            key.replacen('\n', "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A\n\n", 1),
            key.replace("RSA PRIVATE KEY", "PGP PRIVATE KEY BLOCK"),
            key.replace("Evu\n", "Evu\nanother thread's\ntwo lines\n"),
            each_line("2027-01-01T10:00:00Z web_1 | @\n"),
            each_line("\x1b[31m+@\x1b[0m\n"),
            each_line("    '@\\n'\n"),
            quoted(&key).replace('/', r"\/").replace('+', r"\u002B"),
            quoted(&quoted(&key)),
            format!("{}{}", "pad ".repeat(MAX_LINE_BYTES / 4 - 6), quoted(&key)),
            key[key.find(BODY[1]).unwrap()..].to_owned(),
            format!("{}…", &quoted(&key)[..quoted(&key).find("iWA4").unwrap()]),
            key[..key.find("CLOy").unwrap()].to_owned(),
        ] {
            let after = "\nTestTaxRoundsDown failed in /home/user/shop/src/tax.go\n";
            for chunk_bytes in [if shape.len() < 1000 { 1 } else { 1001 }, usize::MAX] {
                let shown = masked(&format!("before\n{shape}{after}"), chunk_bytes);
                let pieces = BODY.iter().flat_map(|line| line.as_bytes().windows(4));
                for piece in pieces.map(String::from_utf8_lossy) {
                    assert!(!shown.contains(&*piece), "{piece} in {shown}");
                }
                assert!(shown.starts_with("before\n") && shown.ends_with(after), "{shown}");
            }
        }
    }

    #[test]
    fn json_stays_json() {
        let answer = serde_json::json!({ "claim": key(), "file": "a.pem" }).to_string();
        let answer: serde_json::Value = serde_json::from_str(&masked(&answer, 7)).unwrap();
        assert_eq!(answer, serde_json::json!({ "claim": "[secret]\n".repeat(6), "file": "a.pem" }));
    }

    #[test]
    fn a_certificate_is_shown_even_some_way_after_a_key_that_never_ended() {
        let after = "ok\n".repeat(10) + &key().replace("RSA PRIVATE KEY", "CERTIFICATE");
        let shown = masked(&format!("{}\n{after}", &key()[..96]), 5);
        assert_eq!(shown, format!("[secret]\n[secret]\n{after}"));
    }
}
