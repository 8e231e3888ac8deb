//! The trees that have passed their gates, so that none is checked twice.
//!
//! A pass counts only on the kind of machine on which the gates ran. It also counts only against
//! the same base, because a test that failed on that base too may have been excused.

use std::sync::Arc;

use agb_model::{Commit, Machine, RunSpec, Timestamp, Tree};
use serde::{Deserialize, Serialize};

use crate::fleet::Fleet;
use crate::mutant::Mutant;
use crate::table::{Changes, Row, Table};

const MAX_PASSES: usize = 256;

#[derive(Clone)]
pub(super) struct Passes {
    table: Table<Pass>,
}

/// A tree that passed a set of gates in a clean worktree.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pass {
    tree: Tree,
    #[serde(default)]
    base: Option<Commit>,
    /// A digest of the gates and the set-up.
    gates: String,
    /// The kind of machine, such as `linux-x86_64`.
    platform: String,
    at: Timestamp,
}

impl Pass {
    /// Every machine has its system and its processor among its tags.
    fn counts_on(&self, machine: &Machine) -> bool {
        let has_tag = |word| machine.tags.iter().any(|tag| tag.as_str() == word);
        self.platform.split('-').all(has_tag)
    }
}

impl Passes {
    pub(super) fn restore(table: Table<Pass>) -> Self {
        Self { table }
    }

    pub(super) fn collect_changes<Record: From<Arc<Pass>>>(
        &mut self,
        changes: &mut Changes<Record>,
    ) {
        self.table.collect_changes(changes);
    }

    /// Whether `tree` has passed on each kind of machine to which its check could go now.
    pub(super) fn has_passed(
        &self,
        tree: &Tree,
        base: &Commit,
        run: &RunSpec,
        fleet: &Fleet,
    ) -> bool {
        let of_tree = self
            .table
            .iter()
            .filter(|pass| pass.tree == *tree || Mutant::PassCountsForAnyTree.is_active());
        let passes: Vec<_> = of_tree
            .filter(|pass| pass.base.as_ref() == Some(base) && pass.gates == run.check_digest())
            .collect();
        if passes.is_empty() {
            return false;
        }
        let suited = fleet
            .agents()
            .iter()
            .filter(|agent| run.needs.allows(&agent.name) && agent.misfit(&run.needs).is_none());
        let mut machines = suited.filter_map(|agent| agent.machine.as_ref()).peekable();
        machines.peek().is_some()
            && machines.all(|machine| passes.iter().any(|pass| pass.counts_on(machine)))
    }

    pub(super) fn remember(
        &mut self,
        tree: Tree,
        base: Commit,
        run: &RunSpec,
        platform: String,
        now: Timestamp,
    ) {
        if self.table.iter().len() >= MAX_PASSES
            && let Some(oldest) = self.table.iter().min_by_key(|pass| pass.at).map(Row::id)
        {
            self.table.remove(&oldest);
        }
        self.table.insert(Pass {
            tree,
            base: Some(base),
            gates: run.check_digest(),
            platform,
            at: now,
        });
    }
}

impl Row for Pass {
    type Id = String;
    const KIND: &'static str = "pass";

    fn id(&self) -> String {
        format!("{}/{}/{}", self.tree, self.gates, self.platform)
    }
}
