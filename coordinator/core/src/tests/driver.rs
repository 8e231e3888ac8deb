//! An in-memory stand-in for the server: a clock, a store, and steps that commit before any message
//! is sent.

use std::collections::BTreeMap;

use agb_model::Timestamp;
use agb_model::settings::Settings;

use super::fixtures::START;
use super::invariants;
use crate::persist::Meta;
use crate::table::Changes;
use crate::{Change, Core, Output, Record};

pub(super) type Store = BTreeMap<String, Record>;

pub(super) struct Driver {
    pub(super) core: Core,
    pub(super) now: Timestamp,
    store: Store,
}

impl Driver {
    pub(super) fn new(settings: Settings) -> Self {
        let now = START;
        Self { core: Core::load(Vec::new(), settings, now), now, store: Store::new() }
    }

    /// Begins a step. Its inputs go straight to `core`.
    pub(super) fn advance(&mut self) {
        self.core.advance(self.now);
    }

    /// Ends a step, and returns what may now be sent and done.
    pub(super) fn commit(&mut self) -> Output {
        let output = self.core.decide();
        invariants::check_output(&self.core, &output, &self.store);
        if !output.changes.is_empty() {
            invariants::check_state(&self.core);
        }
        self.store_changes(&output);
        output
    }

    fn store_changes(&mut self, output: &Output) {
        for Change { key, record } in &output.changes {
            match record {
                Some(record) => self.store.insert(key.clone(), record.clone()),
                None => self.store.remove(key),
            };
        }
    }

    /// Returns the copy of the store that a standby or a backup would have.
    pub(super) fn copy(&self) -> Store {
        self.store.clone()
    }

    pub(super) fn install(&mut self, copy: Store) {
        self.store = copy;
        self.crash();
    }

    /// Lets `begin` change the core, stores the result, and starts from that.
    pub(super) fn begin_term(&mut self, begin: impl FnOnce(Core) -> Output) {
        self.store_changes(&begin(self.reload()));
        self.crash();
    }

    /// Loses all that was not committed, and loads the rest from its stored form.
    pub(super) fn crash(&mut self) {
        self.core = self.reload();
    }

    /// Checks that a crash between steps would lose nothing.
    pub(super) fn check_durable(&self) {
        assert_eq!(records(&self.reload()), records(&self.core), "a change was not stored");
    }

    fn reload(&self) -> Core {
        let read = |record| serde_json::from_str(&serde_json::to_string(record).unwrap()).unwrap();
        let records = self.store.values().map(read).collect();
        let mut core = Core::load(records, self.core.settings().clone(), self.now);
        core.cx.is_daemon = self.core.cx.is_daemon;
        core
    }
}

/// Returns all of a core's state that must survive a restart.
fn records(core: &Core) -> Vec<String> {
    let meta = Meta::of(&core.fleet, &core.quota, &core.tracker, &core.merge);
    let rows = core
        .clone()
        .collect_changes(Changes::of_every_row())
        .into_iter()
        .filter_map(|change| change.record);
    // A project's row is stored only with its first scan.
    let rows =
        rows.filter(|record| !matches!(record, Record::Scans(scans) if scans.latest().is_none()));
    let records =
        rows.filter(|record| !matches!(record, Record::Meta(_))).chain([Record::Meta(meta.into())]);
    records.map(|record| serde_json::to_string(&record).unwrap()).collect()
}
