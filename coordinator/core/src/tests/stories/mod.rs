//! The core's policy, one topic a file.

mod box_check;
mod breaker;
mod caps;
mod claims;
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
mod retries;
mod roles;
mod scans;
mod sharing;
mod sightings;
mod strikes;
mod waits;
