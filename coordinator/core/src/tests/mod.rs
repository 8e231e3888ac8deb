//! The core under test: short stories on a virtual clock, and a seeded simulation.
//!
//! Both run it through [`driver::Driver`], which checks the invariants after every step.

mod driver;
mod fixtures;
mod invariants;
mod sim;
mod stories;
mod story;
mod tracker;
