//! Measurements of the machine that the tests run on, where anything else may be running too.

use std::process::Stdio;

use agb_process::{Headroom, default_slots, host_name};
use tokio::process::Command;

use crate::bench::{Bench, until};

crate::trials![the_machine_is_measured, a_coding_cli_is_counted];

async fn the_machine_is_measured(bench: Bench) {
    let room = Headroom::measure(&bench.path(""));
    assert!(room.disk_free_bytes.unwrap() > 0);
    assert!((1..=room.memory_total_bytes.unwrap()).contains(&room.memory_available_bytes.unwrap()));
    assert!(room.load_per_core.unwrap().is_finite());
    assert_eq!(Headroom::measure(&bench.path("missing")).disk_free_bytes, None);
    assert!((1..=8).contains(&default_slots()));
    assert!(!host_name().unwrap().contains('.'));
}

async fn a_coding_cli_is_counted(bench: Bench) {
    let mut command = Command::new(bench.path("bin/agy"));
    let mut namesake = command.env_clear().stdin(Stdio::piped()).spawn().unwrap();
    until(|| Headroom::measure(&bench.path("")).coding_processes >= Some(1)).await;
    assert!(namesake.wait().await.unwrap().success());
}
