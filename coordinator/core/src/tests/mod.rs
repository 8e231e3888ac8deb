//! The core under test: short stories on a virtual clock, and a seeded simulation.
//!
//! Both run it through [`driver::Driver`], which checks the invariants after every step.

mod architecture;
mod driver;
mod fixtures;
mod inputs;
mod invariants;
mod quota_rules;
mod sim;
mod stories;
mod story;
mod tracker;
