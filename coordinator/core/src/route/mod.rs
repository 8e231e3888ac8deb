//! What follows from each input, and from each event that a part reports.
//!
//! A rule that concerns one part belongs in that part. These files say which part hears of what and
//! in which order, and have only the conditions that involve several.

mod events;
mod inputs;
mod learning;
