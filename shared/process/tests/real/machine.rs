//! Measurements of the machine that the tests run on, where anything else may be running too.

use std::process::Stdio;

use agb_process::{Ending, Headroom, default_slots, host_name};
use tokio::process::Command;

use crate::fixture::{Fixture, until};

const CLI_NAMES: &[&str] = &["agy", "claude"];

crate::trials![
    the_machine_is_measured,
    a_coding_cli_is_counted,
    the_jobs_own_share_is_told_apart,
    a_tree_that_outgrows_its_limit_is_ended
];

async fn the_machine_is_measured(fixture: Fixture) {
    let room = Headroom::measure(&fixture.path(""), &fixture.supervisor, CLI_NAMES);
    assert!(room.disk_free_bytes.unwrap() > 0);
    assert!((1..=room.memory_total_bytes.unwrap()).contains(&room.memory_available_bytes.unwrap()));
    assert!(room.load_per_core.unwrap().is_finite());
    assert_eq!(
        Headroom::measure(&fixture.path("missing"), &fixture.supervisor, CLI_NAMES).disk_free_bytes,
        None
    );
    assert!((1..=8).contains(&default_slots()));
    assert!(!host_name().unwrap().contains('.'));
}

async fn a_coding_cli_is_counted(fixture: Fixture) {
    let mut command = Command::new(fixture.path("bin/agy"));
    let mut namesake = command.env_clear().stdin(Stdio::piped()).spawn().unwrap();
    until(|| {
        Headroom::measure(&fixture.path(""), &fixture.supervisor, CLI_NAMES).coding_processes
            >= Some(1)
    })
    .await;
    assert!(namesake.wait().await.unwrap().success());
}

async fn the_jobs_own_share_is_told_apart(fixture: Fixture) {
    let measure = || Headroom::measure(&fixture.path(""), &fixture.supervisor, CLI_NAMES);
    assert_eq!((measure().job_coding_processes, measure().job_memory_bytes), (0, 0));
    // The shell has `claude` among its arguments, and is not one.
    let job = fixture.job("sleep 300 | agy & sleep 300 | agy; : claude");
    let look = async {
        until(|| measure().job_coding_processes == 2).await;
        assert!(measure().job_memory_bytes > 0);
        std::fs::write(fixture.path("ready"), "").unwrap();
    };
    tokio::join!(fixture.cancel_when_ready(job), look);
}

async fn a_tree_that_outgrows_its_limit_is_ended(fixture: Fixture) {
    // Each `dd` fills 100 MB and then waits on its pipe, so only their sum is over the limit.
    let hog = "dd if=/dev/zero bs=100000000 count=1 | sleep 300";
    let mut job = fixture.job(&format!("{hog} & {hog}"));
    job.limits.memory_bytes = Some(180_000_000);
    assert_eq!(fixture.run(job).await.ending.unwrap(), Ending::OutOfMemory);

    let mut job = fixture.job("sleep 0.7");
    job.limits.memory_bytes = Some(180_000_000);
    assert_eq!(fixture.run(job).await.ending.unwrap(), Ending::Exited(0));
}
