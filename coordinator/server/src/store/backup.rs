//! A store as lines of JSON, which owe nothing to sled. docs/backups.md describes them.

use std::io::BufRead;

use agb_core::{Entry, LeaseEvent, Record};
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use sled::IVec;

use super::{
    EVENTS, FLOOR_KEY, FORMAT, HISTORY, RECORDS, Store, event_key, joined, number, pieces, put,
};

const WRITES_AT_ONCE: usize = 2_000;

#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    pub(crate) format: u32,
    pub(crate) made_at: String,
    /// As PEM, if the fleet has one.
    pub(crate) authority: Option<String>,
    pub(crate) settings: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    AgbBackup(Header),
    Record {
        key: String,
        value: Box<Record>,
    },
    Event(LeaseEvent),
    EventFloor(u64),
    History(Entry),
    /// With the number of lines before it.
    End(usize),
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
    let lines = [Ok(Line::AgbBackup(header))].into_iter().chain(records).chain(others);
    let text = |line: serde_json::Result<Line>| Ok(serde_json::to_string(&line?)? + "\n");
    let mut texts = lines.map(text).collect::<Result<Vec<_>>>()?;
    texts.push(text(Ok(Line::End(texts.len())))?);
    Ok(texts)
}

/// Fills a new store from a backup.
pub(crate) fn read_backup(backup: impl BufRead, store: &mut Store) -> Result<Header> {
    let mut lines = backup.lines();
    let first = lines.next().and_then(|line| serde_json::from_str(&line.ok()?).ok());
    let Some(Line::AgbBackup(header)) = first else {
        bail!("it is not what `agbctl backup` writes")
    };
    let format = header.format;
    ensure!(
        format <= FORMAT,
        "it has format {format}, and this release reads only up to {FORMAT}; upgrade agb"
    );

    let mut writes = Vec::new();
    for (before, text) in (1..).zip(lines) {
        let line = text.map_err(anyhow::Error::from).and_then(|it| Ok(serde_json::from_str(&it)?));
        match line.with_context(|| format!("line {} is damaged", before + 1))? {
            Line::Record { key, value } => {
                writes.extend(pieces(&key, &serde_json::to_vec(&value)?))
            }
            Line::Event(event) => {
                writes.push(put(event_key(event.seq), serde_json::to_vec(&event)?))
            }
            Line::EventFloor(floor) => writes.push(put(FLOOR_KEY, &floor.to_be_bytes())),
            Line::History(entry) => writes.push(store.next_entry(&entry)?),
            Line::End(count) if count == before => return store.append(writes).map(|()| header),
            Line::End(_) | Line::AgbBackup(_) => break,
        }
        if writes.len() >= WRITES_AT_ONCE {
            store.append(std::mem::take(&mut writes))?;
        }
    }
    bail!("some of its lines are missing")
}
