//! The trees that have passed their gates, so that none is checked twice.

use agb_model::{RunSpec, Timestamp, Tree};
use serde::{Deserialize, Serialize};

use crate::Core;
use crate::record::Record;
use crate::table::{Row, Wrap};

const MAX_PASSES: usize = 256;

/// A tree that passed a set of gates in a clean worktree.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pass {
    tree: Tree,
    gates: String,
    platform: String,
    at: Timestamp,
}

impl Row for Pass {
    type Id = String;
    const KIND: &'static str = "pass";
    const RECORD: Wrap<Self> = Record::Pass;

    fn id(&self) -> String {
        format!("{}/{}/{}", self.tree, self.gates, self.platform)
    }
}

impl Core {
    pub(super) fn has_passed(&self, tree: &Tree, run: &RunSpec) -> bool {
        let gates = run.check_digest();
        self.passes.iter().any(|pass| pass.tree == *tree && pass.gates == gates)
    }

    pub(super) fn remember_pass(&mut self, tree: Tree, gates: String, platform: String) {
        if self.passes.iter().len() >= MAX_PASSES
            && let Some(oldest) = self.passes.iter().min_by_key(|pass| pass.at).map(Row::id)
        {
            self.passes.remove(&oldest);
        }
        self.passes.insert(Pass { tree, gates, platform, at: self.now });
    }
}
