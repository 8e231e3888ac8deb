//! The forge client over real HTTP, against a fake on loopback.

mod connection;
mod fake;
mod issues;
mod pulls;
mod shapes;
