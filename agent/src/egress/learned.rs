//! The hosts that set-up has reached on a project's base, which are taken for its registries.
//!
//! They are kept, because a set-up with a warm cache reaches none. No job can write the list.

use std::collections::BTreeSet;
use std::fs::{self, OpenOptions};
use std::io::{Result, Write};

use agb_git::Mirror;
use agb_model::Host;

const FILE: &str = "agb-hosts";
const MAX_HOSTS: usize = 256;

pub(crate) fn learned(mirror: &Mirror) -> BTreeSet<Host> {
    let text = fs::read_to_string(mirror.path().join(FILE)).unwrap_or_default();
    text.lines().filter_map(|line| line.parse().ok()).collect()
}

pub(crate) fn learn(mirror: &Mirror, reached: &BTreeSet<Host>) -> Result<()> {
    let known = learned(mirror);
    let new = reached.difference(&known).take(MAX_HOSTS.saturating_sub(known.len()));
    let lines: String = new.map(|host| format!("{host}\n")).collect();
    if lines.is_empty() {
        return Ok(());
    }
    let mut file = OpenOptions::new().create(true).append(true).open(mirror.path().join(FILE))?;
    file.write_all(lines.as_bytes())
}
