//! The trees that have passed their gates, so that none is checked twice.
//!
//! A pass says no more than the agent's verdict did. It is of one kind of machine, and of one base,
//! since that base's own failures may have excused some of the tree's.

use agb_model::{Commit, Machine, RunSpec, Timestamp, Tree};
use serde::{Deserialize, Serialize};

use crate::Core;
use crate::record::Record;
use crate::table::{Row, Wrap};

const MAX_PASSES: usize = 256;

/// A tree that passed a set of gates in a clean worktree.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pass {
    tree: Tree,
    #[serde(default)]
    base: Option<Commit>,
    gates: String,
    /// The kind of machine, such as `linux-x86_64`.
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

impl Pass {
    /// Every machine has its system and its processor among its tags.
    fn counts_on(&self, machine: &Machine) -> bool {
        let has_tag = |word| machine.tags.iter().any(|tag| tag.as_str() == word);
        self.platform.split('-').all(has_tag)
    }
}

impl Core {
    /// Whether `tree` has passed on each kind of machine to which its check could go now.
    pub(super) fn has_passed(&self, tree: &Tree, base: &Commit, run: &RunSpec) -> bool {
        let mut passes: Vec<_> = self.passes.iter().filter(|pass| pass.tree == *tree).collect();
        passes.retain(|pass| pass.base.as_ref() == Some(base) && pass.gates == run.check_digest());
        if passes.is_empty() {
            return false;
        }
        let suited = self
            .agents
            .iter()
            .filter(|agent| run.needs.allows(&agent.name) && agent.misfit(&run.needs).is_none());
        let mut machines = suited.filter_map(|agent| agent.machine.as_ref()).peekable();
        machines.peek().is_some()
            && machines.all(|machine| passes.iter().any(|pass| pass.counts_on(machine)))
    }

    pub(super) fn remember_pass(
        &mut self,
        tree: Tree,
        base: Commit,
        gates: String,
        platform: String,
    ) {
        if self.passes.iter().len() >= MAX_PASSES
            && let Some(oldest) = self.passes.iter().min_by_key(|pass| pass.at).map(Row::id)
        {
            self.passes.remove(&oldest);
        }
        self.passes.insert(Pass { tree, base: Some(base), gates, platform, at: self.now });
    }
}
