//! The core's records, the lease stream and the history, in sled. A commit that returns has reached the disk.
//!
//! | Key | Value |
//! |---|---|
//! | `format` | The version of this layout, in decimal |
//! | `record/KEY`, a zero byte, a 32-bit index | One piece of a [`Record`] as JSON |
//! | `event/`, a 64-bit position | A [`LeaseEvent`] as JSON |
//! | `history/`, a rising 64-bit time in microseconds | An [`Entry`] as JSON |
//! | `event-floor` | The position of the newest event that has been dropped |
//!
//! Two habits of sled 0.34 shape this. On Linux its `flush` does not sync, so the store syncs the
//! file itself. And it moves large pages to files that it never syncs, so values are kept small.

use std::fs::File;
use std::path::Path;

use agb_core::{Change, Entry, LeaseEvent, Record};
use agb_model::Timestamp;
use anyhow::{Context, Result, ensure};

const FORMAT: u32 = 1;
const FORMAT_KEY: &str = "format";
const RECORDS: &[u8] = b"record/";
const EVENTS: &[u8] = b"event/";
const HISTORY: &[u8] = b"history/";
const FLOOR_KEY: &str = "event-floor";

const PIECE_BYTES: usize = 3 << 10;
const CACHE_BYTES: u64 = 32 << 20;
const FORGOTTEN_AT_ONCE: usize = 5_000;
const MAX_EVENTS: usize = 50_000;

pub(crate) struct Store {
    db: sled::Db,
    /// A second handle to sled's log, to sync it with.
    log: File,
    events: usize,
    last_entry: u64,
}

impl Store {
    pub(crate) fn open(dir: &Path) -> Result<Self> {
        let db = sled::Config::new().path(dir).cache_capacity(CACHE_BYTES).open()?;
        let events = db.scan_prefix(EVENTS).count();
        let last = db.scan_prefix(HISTORY).keys().next_back().transpose()?;
        let last_entry =
            last.and_then(|key| key.last_chunk().copied()).map_or(0, u64::from_be_bytes);
        let store = Self { db, log: File::open(dir.join("db"))?, events, last_entry };
        let Some(format) = store.db.get(FORMAT_KEY)? else {
            store.db.insert(FORMAT_KEY, FORMAT.to_string().as_str())?;
            store.sync()?;
            File::open(dir)?.sync_all()?;
            return Ok(store);
        };
        let format: u32 = std::str::from_utf8(&format)?.parse()?;
        ensure!(
            format <= FORMAT,
            "it has format {format}, and this release reads only up to {FORMAT}; upgrade agb"
        );
        Ok(store)
    }

    pub(crate) fn records(&self) -> Result<Vec<Record>> {
        let mut texts: Vec<(sled::IVec, Vec<u8>)> = Vec::new();
        for entry in self.db.scan_prefix(RECORDS) {
            let (key, piece) = entry?;
            match texts.last_mut() {
                Some((_, text)) if !key.ends_with(&0u32.to_be_bytes()) => text.extend(&*piece),
                _ => texts.push((key, piece.to_vec())),
            }
        }
        let parse = |(key, text): (sled::IVec, Vec<u8>)| {
            let name = || String::from_utf8_lossy(&key).trim_end_matches('\0').to_owned();
            serde_json::from_slice(&text).with_context(|| format!("{} is damaged", name()))
        };
        texts.into_iter().map(parse).collect()
    }

    /// Stores all of it or none of it.
    pub(crate) fn commit(
        &mut self,
        changes: &[Change],
        events: &[LeaseEvent],
        history: &[Entry],
    ) -> Result<()> {
        if changes.is_empty() && events.is_empty() && history.is_empty() {
            return Ok(());
        }
        let mut batch = sled::Batch::default();
        for Change { key, record } in changes {
            let prefix = [RECORDS, key.as_bytes(), b"\0"].concat();
            for old in self.db.scan_prefix(&prefix).keys() {
                batch.remove(old?);
            }
            let text = record.as_ref().map(serde_json::to_vec).transpose()?.unwrap_or_default();
            for (index, piece) in (0u32..).zip(text.chunks(PIECE_BYTES)) {
                batch.insert([&prefix[..], &index.to_be_bytes()].concat(), piece);
            }
        }
        for event in events {
            batch.insert(event_key(event.seq), serde_json::to_vec(event)?);
        }
        for entry in history {
            self.last_entry = (self.last_entry + 1).max(micros(entry.at));
            batch.insert(history_key(self.last_entry), serde_json::to_vec(entry)?);
        }
        self.events += events.len();
        for old in self.db.scan_prefix(EVENTS).keys().take(self.events.saturating_sub(MAX_EVENTS)) {
            let old = old?;
            batch.insert(FLOOR_KEY, &old[EVENTS.len()..]);
            batch.remove(old);
            self.events -= 1;
        }
        self.db.apply_batch(batch)?;
        self.sync()
    }

    /// The first `limit` events after position `seq`.
    pub(crate) fn events_after(&self, seq: u64, limit: usize) -> Result<Vec<LeaseEvent>> {
        let events = self.db.range(event_key(seq.saturating_add(1))..=event_key(u64::MAX));
        events.values().take(limit).map(|text| Ok(serde_json::from_slice(&text?)?)).collect()
    }

    /// The events, newest first.
    pub(crate) fn latest_events(&self) -> impl Iterator<Item = Result<LeaseEvent>> + use<> {
        self.db.scan_prefix(EVENTS).values().rev().map(|text| Ok(serde_json::from_slice(&text?)?))
    }

    /// The history from `since` on. It may be read on another thread.
    pub(crate) fn history(&self, since: Timestamp) -> impl Iterator<Item = Result<Entry>> + use<> {
        let entries = self.db.range(history_key(micros(since))..=history_key(u64::MAX));
        entries.values().map(|text| Ok(serde_json::from_slice(&text?)?))
    }

    /// Drops some of the history before `time`, and says whether there may be more.
    pub(crate) fn forget_history(&self, time: Timestamp) -> Result<bool> {
        let old = self.db.range(history_key(0)..history_key(micros(time))).keys();
        let old = old.take(FORGOTTEN_AT_ONCE).collect::<Result<Vec<_>, _>>()?;
        let mut batch = sled::Batch::default();
        old.iter().for_each(|key| batch.remove(key));
        self.db.apply_batch(batch)?;
        Ok(old.len() == FORGOTTEN_AT_ONCE)
    }

    /// The lowest position after which no event is missing.
    pub(crate) fn event_floor(&self) -> Result<u64> {
        let floor =
            self.db.get(FLOOR_KEY)?.map(|bytes| <[u8; 8]>::try_from(&*bytes)).transpose()?;
        Ok(floor.map_or(0, u64::from_be_bytes))
    }

    fn sync(&self) -> Result<()> {
        self.db.flush()?;
        if cfg!(target_os = "linux") {
            self.log.sync_data()?;
        }
        Ok(())
    }
}

fn micros(time: Timestamp) -> u64 {
    time.0.saturating_mul(1000)
}

fn history_key(micros: u64) -> Vec<u8> {
    [HISTORY, &micros.to_be_bytes()].concat()
}

fn event_key(seq: u64) -> Vec<u8> {
    [EVENTS, &seq.to_be_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use agb_core::{Duty, Fact, LeaseChange};
    use agb_model::{Brief, Fence, TicketId, TicketSpec};

    use super::*;

    fn ticket() -> TicketId {
        TicketId::Issue { project: "acme/shop".parse().unwrap(), number: 1 }
    }

    fn put(key: &str, body: &str) -> Change {
        let (name, title, body) = (String::new(), String::new(), body.to_owned());
        let brief = Brief {
            target: None,
            name,
            title,
            body,
            comments: Vec::new(),
            scope: Vec::new(),
            rails: Vec::new(),
        };
        let spec = TicketSpec::new(ticket(), brief);
        Change { key: key.to_owned(), record: Some(Record::Spec(spec)) }
    }

    fn bodies(store: &Store) -> Vec<String> {
        let body = |record| match record {
            Record::Spec(spec) => spec.brief.body,
            other => panic!("{other:?}"),
        };
        store.records().unwrap().into_iter().map(body).collect()
    }

    #[test]
    fn large_records_come_back_whole_and_never_leave_the_synced_log() {
        let dir = tempfile::tempdir().unwrap();
        let large = "é".repeat(500_000);
        let mut store = Store::open(dir.path()).unwrap();
        store.commit(&[put("a", &large), put("ab", &large), put("b", "gone")], &[], &[]).unwrap();
        store
            .commit(&[put("a", "short"), Change { key: "b".into(), record: None }], &[], &[])
            .unwrap();
        assert_eq!(std::fs::read_dir(dir.path().join("blobs")).unwrap().count(), 0);
        assert_eq!(bodies(&store), ["short", &large]);
    }

    #[test]
    fn old_events_are_dropped_and_the_floor_says_so() {
        let dir = tempfile::tempdir().unwrap();
        let mut store = Store::open(dir.path()).unwrap();
        let event = |seq| LeaseEvent {
            seq,
            at: Timestamp(0),
            change: LeaseChange::Granted,
            ticket: ticket(),
            run: "run".parse().unwrap(),
            agent: "mini".parse().unwrap(),
            fence: Fence(seq),
            duty: Duty::Build { attempt: 1, start: None },
        };
        store.commit(&[], &[event(1), event(2), event(3)], &[]).unwrap();
        store.events = MAX_EVENTS;
        store.commit(&[], &[event(4), event(5)], &[]).unwrap();
        assert_eq!(store.event_floor().unwrap(), 2);
        assert_eq!(store.events_after(0, 10).unwrap(), [event(3), event(4), event(5)]);
        assert_eq!(store.events_after(3, 1).unwrap(), [event(4)]);
    }

    #[test]
    fn history_keeps_its_order_when_the_clock_goes_back_and_is_forgotten_by_age() {
        let dir = tempfile::tempdir().unwrap();
        let mut store = Store::open(dir.path()).unwrap();
        let entries = [5, 9, 9, 7]
            .map(|at| Entry { at: Timestamp(at), fact: Fact::Opened { ticket: ticket() } });
        store.commit(&[], &[], &entries).unwrap();
        let since =
            |at| store.history(Timestamp(at)).map(|it| it.unwrap().at.0).collect::<Vec<_>>();
        assert_eq!((since(0), since(9)), (vec![5, 9, 9, 7], vec![9, 9, 7]));
        assert!(!store.forget_history(Timestamp(6)).unwrap());
        assert_eq!(since(0), [9, 9, 7]);
    }
}
