//! Everything that agb does with git: its own mirrors and worktrees, the packs that travel between
//! them, and the few careful things that it does to the owner's checkout.
//!
//! The git program does whatever touches a network, a working tree or the owner's repository,
//! since only it knows every repository format and filter. libgit2 works in the mirrors, where
//! reading, merging trees and moving refs need no process. Neither ever runs a hook.

mod checkout;
mod command;
mod disk;
mod folder_plan;
mod lfs;
mod merge_text;
mod mirror;
mod remote;
mod snapshot;
mod supply;
mod worktree;

pub use self::mirror::upkeep::RETENTION;
pub use checkout::{Advance, Checkout, Obstacle};
pub use command::{REPOSITORY_VARS, is_disk_full};
pub use disk::remove as remove_folder;
pub use folder_plan::is_plain_folder;
pub use lfs::{LargeFile, LargeFiles};
pub use merge_text::{Overlap, merge_text};
pub use mirror::{
    FileChange, LogEntry, Mirror, Pack, Replay, Signer, Tags, Trust, Version, digest_of_tags,
};
pub use remote::{Push, Remote};
pub use snapshot::Snapshot;
pub use supply::Supplier;
pub use worktree::{Stored, SubmoduleEdits, Unfiltered, Untracked, Upstream, Worktree};
