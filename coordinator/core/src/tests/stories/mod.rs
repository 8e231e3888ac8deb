//! The core's policy, one topic a file.

mod box_check;
mod caps;
mod depletion;
mod drain;
mod graph;
mod landing;
mod leases;
mod members;
mod money;
mod pacing;
mod placement;
mod probes;
mod quota;
mod reconciling;
mod red_base;
mod resume;
mod retention;
mod roles;
mod sharing;
mod strikes;
mod waits;
