//! What the coordinator keeps on disk, and how that is backed up, restored and kept bounded.

pub mod files;
mod restore;
pub(crate) mod store;
pub(crate) mod upkeep;

pub use self::restore::{Restored, restore};
