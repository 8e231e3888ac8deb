//! What the agent has on disk: mirrors, worktrees and temporary folders, and the limits on them.

pub(crate) mod artifacts;
pub(crate) mod cleanup;
pub(crate) mod guard;
pub(crate) mod prewarm;
pub(crate) mod private_folder;
pub(crate) mod scratch;
pub(crate) mod workspace;
pub(crate) mod worktree_root;
