//! Jobs end when their supervisor, their keeper or both are lost, and nothing else ends with them.

use std::fs;
use std::process::{Child, Command};

use agb_process::{Ending, Error, Supervisor};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use crate::fixture::{Fixture, until};
use crate::leftovers::HIDING_CHILDREN;

crate::trials![
    dropping_the_future_ends_the_job,
    killing_the_supervisor_ends_the_job,
    killing_the_keeper_ends_the_job_with_an_error,
    a_frozen_keeper_cannot_block_a_cancellation,
    after_both_are_killed_the_next_supervisor_cleans_up,
    an_entry_with_the_wrong_start_time_harms_nobody,
    a_garbled_ledger_is_cleared,
];

/// Returns a script that ends in a program which has dropped its mark, so that only the ledger
/// knows it.
fn script() -> String {
    format!("{HIDING_CHILDREN} exec env -i /bin/sh linger ready")
}

async fn start_supervisor(fixture: &Fixture) -> Child {
    let mut command = Command::new(fixture.path("bin/supervise"));
    let supervisor = command.arg(fixture.path("")).arg(script()).env_clear().spawn().unwrap();
    fixture.ready().await;
    supervisor
}

fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

async fn dropping_the_future_ends_the_job(fixture: Fixture) {
    tokio::select! {
        result = fixture.run(fixture.job(&script())) => panic!("ended early: {:?}", result.ending),
        () = fixture.ready() => assert!(fixture.anything_alive()),
    }
    until(|| !fixture.anything_alive() && fixture.entries().is_empty()).await;
}

async fn killing_the_supervisor_ends_the_job(fixture: Fixture) {
    let supervisor = start_supervisor(&fixture).await;
    assert!(fixture.anything_alive());
    kill(supervisor);
    until(|| !fixture.anything_alive() && fixture.entries().is_empty()).await;
}

async fn killing_the_keeper_ends_the_job_with_an_error(fixture: Fixture) {
    let kill_keeper = async {
        fixture.ready().await;
        kill_process(fixture.keeper().await, Signal::KILL).unwrap();
    };
    let ending = tokio::join!(fixture.run(fixture.job(&script())), kill_keeper).0.ending;
    assert!(matches!(ending, Err(Error::KeeperLost)), "{ending:?}");
}

async fn a_frozen_keeper_cannot_block_a_cancellation(fixture: Fixture) {
    let job = fixture.job(&format!("{HIDING_CHILDREN} kill -s STOP $PPID; sh linger ready"));
    assert_eq!(fixture.cancel_when_ready(job).await.ending.unwrap(), Ending::Cancelled);
}

async fn after_both_are_killed_the_next_supervisor_cleans_up(fixture: Fixture) {
    let supervisor = start_supervisor(&fixture).await;
    let keeper = fixture.keeper().await;
    // The supervisor is stopped first, so that neither can react to the death of the other.
    let pid = Pid::from_child(&supervisor);
    kill_process(pid, Signal::STOP).unwrap();
    waitpid(Some(pid), WaitOptions::UNTRACED).unwrap();
    kill_process(keeper, Signal::KILL).unwrap();
    kill(supervisor);
    assert!(fixture.anything_alive());

    Supervisor::open(&fixture.path("ledger")).await.unwrap();
    assert!(!fixture.anything_alive());
    assert!(fixture.entries().is_empty());
}

async fn an_entry_with_the_wrong_start_time_harms_nobody(fixture: Fixture) {
    let other_ledger = fixture.path("other");
    let open_with = async |entry: &str| {
        fs::create_dir_all(&other_ledger).unwrap();
        fs::write(other_ledger.join("forged.job"), entry).unwrap();
        Supervisor::open(&other_ledger).await.unwrap();
    };
    let forge = async {
        fixture.ready().await;
        let entry = fixture.full_entry().await;
        open_with(&entry.replace('\n', "0\n")).await;
        assert!(fixture.anything_alive());
        // The start times were all that protected it.
        open_with(&entry).await;
    };
    let result = tokio::join!(fixture.run(fixture.job("exec sh linger ready")), forge).0;
    assert_eq!(result.ending.unwrap(), Ending::Signalled(Signal::TERM.as_raw()));
}

async fn a_garbled_ledger_is_cleared(fixture: Fixture) {
    fs::write(fixture.path("ledger/empty.job"), "").unwrap();
    fs::write(fixture.path("ledger/torn.job"), b"\xff\xfe\nno pid\n12").unwrap();
    fs::write(fixture.path("ledger/notes.txt"), "not an entry").unwrap();
    Supervisor::open(&fixture.path("ledger")).await.unwrap();
    assert_eq!(fixture.entries(), [fixture.path("ledger/notes.txt")]);
}
