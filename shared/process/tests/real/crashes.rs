//! Jobs end when their supervisor, their keeper or both are lost, and nothing else ends with them.

use std::fs;
use std::process::{Child, Command};

use agb_process::{Ending, Error, Supervisor};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use crate::fixture::{Bench, until};
use crate::leftovers::BROOD;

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
    format!("{BROOD} exec env -i /bin/sh linger ready")
}

async fn start_supervisor(bench: &Bench) -> Child {
    let mut command = Command::new(bench.path("bin/supervise"));
    let supervisor = command.arg(bench.path("")).arg(script()).env_clear().spawn().unwrap();
    bench.ready().await;
    supervisor
}

fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

async fn dropping_the_future_ends_the_job(bench: Bench) {
    tokio::select! {
        ran = bench.run(bench.job(&script())) => panic!("ended early: {:?}", ran.ending),
        () = bench.ready() => assert!(bench.anything_alive()),
    }
    until(|| !bench.anything_alive() && bench.entries().is_empty()).await;
}

async fn killing_the_supervisor_ends_the_job(bench: Bench) {
    let supervisor = start_supervisor(&bench).await;
    assert!(bench.anything_alive());
    kill(supervisor);
    until(|| !bench.anything_alive() && bench.entries().is_empty()).await;
}

async fn killing_the_keeper_ends_the_job_with_an_error(bench: Bench) {
    let kill_keeper = async {
        bench.ready().await;
        kill_process(bench.keeper().await, Signal::KILL).unwrap();
    };
    let ending = tokio::join!(bench.run(bench.job(&script())), kill_keeper).0.ending;
    assert!(matches!(ending, Err(Error::KeeperLost)), "{ending:?}");
}

async fn a_frozen_keeper_cannot_block_a_cancellation(bench: Bench) {
    let job = bench.job(&format!("{BROOD} kill -s STOP $PPID; sh linger ready"));
    assert_eq!(bench.cancel_when_ready(job).await.ending.unwrap(), Ending::Cancelled);
}

async fn after_both_are_killed_the_next_supervisor_cleans_up(bench: Bench) {
    let supervisor = start_supervisor(&bench).await;
    let keeper = bench.keeper().await;
    // The supervisor is stopped first, so that neither can react to the death of the other.
    let pid = Pid::from_child(&supervisor);
    kill_process(pid, Signal::STOP).unwrap();
    waitpid(Some(pid), WaitOptions::UNTRACED).unwrap();
    kill_process(keeper, Signal::KILL).unwrap();
    kill(supervisor);
    assert!(bench.anything_alive());

    Supervisor::open(&bench.path("ledger")).await.unwrap();
    assert!(!bench.anything_alive());
    assert!(bench.entries().is_empty());
}

async fn an_entry_with_the_wrong_start_time_harms_nobody(bench: Bench) {
    let other_ledger = bench.path("other");
    let open_with = async |entry: &str| {
        fs::create_dir_all(&other_ledger).unwrap();
        fs::write(other_ledger.join("forged.job"), entry).unwrap();
        Supervisor::open(&other_ledger).await.unwrap();
    };
    let forge = async {
        bench.ready().await;
        let entry = bench.full_entry().await;
        open_with(&entry.replace('\n', "0\n")).await;
        assert!(bench.anything_alive());
        // The start times were all that protected it.
        open_with(&entry).await;
    };
    let ran = tokio::join!(bench.run(bench.job("exec sh linger ready")), forge).0;
    assert_eq!(ran.ending.unwrap(), Ending::Signalled(Signal::TERM.as_raw()));
}

async fn a_garbled_ledger_is_cleared(bench: Bench) {
    fs::write(bench.path("ledger/empty.job"), "").unwrap();
    fs::write(bench.path("ledger/torn.job"), b"\xff\xfe\nno pid\n12").unwrap();
    fs::write(bench.path("ledger/notes.txt"), "not an entry").unwrap();
    Supervisor::open(&bench.path("ledger")).await.unwrap();
    assert_eq!(bench.entries(), [bench.path("ledger/notes.txt")]);
}
