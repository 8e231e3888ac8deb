//! The core's policy, one topic a file.

mod box_check;
mod caps;
mod drain;
mod graph;
mod landing;
mod leases;
mod members;
mod placement;
mod reconciling;
mod resume;
mod retention;
mod sharing;
mod strikes;
mod waits;
