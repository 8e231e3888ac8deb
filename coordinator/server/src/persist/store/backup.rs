//! Backups: a store as lines of JSON, which do not depend on sled. The manual describes the format.

use std::io::{BufRead, Read};

use agb_core::{HistoryEntry, LeaseEvent, Record};
use anyhow::{Context, Result, bail, ensure};
use ring::digest::{self, SHA256};
use serde::{Deserialize, Serialize};
use sled::IVec;

use super::{
    EVENTS, FLOOR_KEY, FORMAT, HISTORY, RECORDS, Store, event_key, joined, number, pieces, put,
};

const WRITES_AT_ONCE: usize = 2_000;
/// The first line is all that is read of a file that is no backup.
const MAX_HEADER_BYTES: u64 = 8 << 20;
/// No record is larger than the plan that it came from.
const MAX_LINE_BYTES: u64 = 64 << 20;
const INCOMPLETE: &str = "some of its lines are missing";

#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    pub(crate) format: u32,
    pub(crate) made_at: String,
    /// The fleet's authority as PEM, if it has one.
    pub(crate) authority: Option<String>,
    pub(crate) settings: String,
}

#[derive(Serialize, Deserialize)]
struct Opening {
    #[serde(flatten)]
    header: Header,
    /// This announces the checksum line, so that a backup which has lost that line is refused.
    #[serde(default)]
    has_checksum: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    AgbBackup(Opening),
    Record {
        key: String,
        value: Box<Record>,
    },
    Event(LeaseEvent),
    EventFloor(u64),
    History(HistoryEntry),
    /// This ends the data, and has the number of lines before it.
    End(usize),
    /// The checksum of all the lines before it.
    Sha256(String),
}

pub(crate) fn backup_lines(header: Header, snapshot: Vec<(IVec, IVec)>) -> Result<Vec<String>> {
    let (records, others): (Vec<_>, Vec<_>) =
        snapshot.into_iter().partition(|(key, _)| key.starts_with(RECORDS));
    let records = joined(records)
        .map(|(key, text)| Ok(Line::Record { key, value: serde_json::from_slice(&text)? }));
    let others = others.into_iter().filter_map(|(key, value)| match &*key {
        key if key.starts_with(EVENTS) => Some(serde_json::from_slice(&value).map(Line::Event)),
        key if key.starts_with(HISTORY) => Some(serde_json::from_slice(&value).map(Line::History)),
        key => (key == FLOOR_KEY.as_bytes()).then(|| Ok(Line::EventFloor(number(Some(value))))),
    });
    let lines = [Ok(Line::AgbBackup(Opening { header, has_checksum: true }))]
        .into_iter()
        .chain(records)
        .chain(others);
    let text = |line: serde_json::Result<Line>| Ok(serde_json::to_string(&line?)? + "\n");
    let mut texts = lines.map(text).collect::<Result<Vec<_>>>()?;
    texts.push(text(Ok(Line::End(texts.len())))?);
    let mut checksum = digest::Context::new(&SHA256);
    texts.iter().for_each(|text| checksum.update(text.as_bytes()));
    texts.push(text(Ok(Line::Sha256(hex::encode(checksum.finish()))))?);
    Ok(texts)
}

/// Fills a new store from a backup. After an error the store must be thrown away.
pub(crate) fn read_backup(backup: impl BufRead, store: &mut Store) -> Result<Header> {
    let mut lines = Lines { backup, count: 0, checksum: digest::Context::new(&SHA256) };
    let Opening { header, has_checksum } = match lines.next(MAX_HEADER_BYTES) {
        Ok(Some(Line::AgbBackup(opening))) => opening,
        Err(error) if error.is::<std::io::Error>() => return Err(error),
        _ => bail!("it is not what `agbctl backup` writes"),
    };
    let format = header.format;
    ensure!(
        format <= FORMAT,
        "it has format {format}, and this release reads only up to {FORMAT}; upgrade agb"
    );

    let mut writes = Vec::new();
    loop {
        match lines.next(MAX_LINE_BYTES)?.context(INCOMPLETE)? {
            Line::Record { key, value } => {
                writes.extend(pieces(&key, &serde_json::to_vec(&value)?))
            }
            Line::Event(event) => {
                writes.push(put(event_key(event.seq), serde_json::to_vec(&event)?))
            }
            Line::EventFloor(floor) => writes.push(put(FLOOR_KEY, &floor.to_be_bytes())),
            Line::History(entry) => writes.push(store.next_entry(&entry)?),
            Line::End(before) if before == lines.count - 1 => break,
            Line::End(_) | Line::AgbBackup(_) | Line::Sha256(_) => bail!(INCOMPLETE),
        }
        if writes.len() >= WRITES_AT_ONCE {
            store.append(std::mem::take(&mut writes))?;
        }
    }
    lines.finish(has_checksum)?;
    store.append(writes).map(|()| header)
}

/// Reads a backup's lines and computes their checksum. A byte order mark, blank lines and the kind
/// of line ending do not count, since copying a file between systems may change those.
struct Lines<R> {
    backup: R,
    count: usize,
    checksum: digest::Context,
}

impl<R: BufRead> Lines<R> {
    fn next(&mut self, max_bytes: u64) -> Result<Option<Line>> {
        let number = self.count + 1;
        let mut bytes = Vec::new();
        let mut source = self.backup.by_ref().take(max_bytes);
        while bytes.trim_ascii().is_empty() {
            bytes.clear();
            let read = source.read_until(b'\n', &mut bytes)?;
            let limit = max_bytes >> 20;
            ensure!(source.limit() > 0, "line {number} is over the limit of {limit} MiB");
            if read == 0 {
                return Ok(None);
            }
        }
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii_end();
        self.count = number;
        self.checksum.update(text);
        self.checksum.update(b"\n");
        serde_json::from_slice(text).map(Some).with_context(|| format!("line {number} is damaged"))
    }

    /// Checks what follows the `end` line.
    fn finish(mut self, has_checksum: bool) -> Result<()> {
        let expected = hex::encode(self.checksum.clone().finish());
        let mut rest = self.next(MAX_LINE_BYTES)?;
        if let Some(Line::Sha256(written)) = &rest {
            ensure!(
                *written == expected,
                "its checksum is wrong: it has changed since it was made"
            );
            rest = self.next(MAX_LINE_BYTES)?;
        } else {
            ensure!(!has_checksum, "{INCOMPLETE}, the checksum among them");
        }
        ensure!(rest.is_none(), "line {} follows its end", self.count);
        Ok(())
    }
}
