//! The core's policy, one topic a file.

mod caps;
mod drain;
mod graph;
mod landing;
mod leases;
mod reconciling;
mod resume;
mod sharing;
mod strikes;
mod waits;
