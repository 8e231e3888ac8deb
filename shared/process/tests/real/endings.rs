//! What a job is given, what comes out of it, and how its end is reported.

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use agb_process::{Ending, Error, Job, Limits, Stream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::fixture::{Bench, NEVER, SOON};

crate::trials![
    the_status_and_both_streams_come_back,
    a_signal_is_not_an_exit_code,
    the_environment_is_the_jobs_own,
    arguments_need_not_be_text,
    what_cannot_start_is_an_error,
    a_missing_folder_is_not_a_missing_program,
    a_large_input_arrives_whole_and_ends,
    unread_input_holds_nothing_up,
    input_may_be_held_open,
    a_gigabyte_of_output_is_not_kept,
    a_flood_of_output_does_not_delay_the_time_limit,
    silence_ends_a_job,
    output_on_either_stream_is_not_silence,
    a_cancelled_job_may_say_goodbye,
    a_job_cancelled_in_advance_never_starts,
    the_longest_limits_do_not_overflow,
    jobs_side_by_side_leave_each_other_alone,
];

async fn the_status_and_both_streams_come_back(bench: Bench) {
    let ran = bench.run(bench.job("echo out; echo err >&2; exit 3")).await;
    assert_eq!(ran.ending.unwrap(), Ending::Exited(3));
    assert_eq!((&*ran.stdout, &*ran.stderr), ("out\n", "err\n"));
}

async fn a_signal_is_not_an_exit_code(bench: Bench) {
    // The signal goes to the whole group, which the keeper must not be in.
    let ran = bench.run(bench.job("kill -s KILL 0")).await;
    assert_eq!(ran.ending.unwrap(), Ending::Signalled(9));
}

async fn the_environment_is_the_jobs_own(bench: Bench) {
    let ran = bench.run(Job { program: "env".into(), args: vec![], ..bench.job("") }).await;
    let mut names: Vec<_> = ran.stdout.lines().filter_map(|line| line.split('=').next()).collect();
    names.sort();
    assert_eq!(names, ["AGB_JOB_MARK", "HOME", "PATH"]);
}

async fn arguments_need_not_be_text(bench: Bench) {
    let mut job = bench.job(r#"printf %s "$0" >said"#);
    job.args.push(OsString::from_vec(b"\xff\n".to_vec()));
    assert_eq!(bench.run(job).await.ending.unwrap(), Ending::Exited(0));
    assert_eq!(fs::read(bench.path("said")).unwrap(), b"\xff\n");
}

async fn what_cannot_start_is_an_error(bench: Bench) {
    let running = |program: &str| Job { program: program.into(), ..bench.job("") };
    for (job, kind) in [
        // This program is on the machine, but not in the job's PATH.
        (running("ls"), ErrorKind::NotFound),
        (Job { env: [].into(), ..running("sh") }, ErrorKind::NotFound),
        (running("./linger"), ErrorKind::PermissionDenied),
        (running("s\0h"), ErrorKind::Other),
    ] {
        let asked_for = job.program.clone();
        match bench.run(job).await.ending {
            Err(Error::CannotStart { program, source }) => {
                assert_eq!((program, source.kind()), (asked_for, kind));
            }
            other => panic!("{asked_for:?} gave {other:?}"),
        }
    }
}

async fn a_missing_folder_is_not_a_missing_program(bench: Bench) {
    let ending = bench.run(Job { dir: bench.path("missing"), ..bench.job("") }).await.ending;
    assert!(matches!(ending, Err(Error::CannotEnter { .. })), "{ending:?}");
}

async fn a_large_input_arrives_whole_and_ends(bench: Bench) {
    for input in [String::new(), "0123456789".repeat(200_000)] {
        let ran = bench.run(Job { stdin: input.clone().into(), ..bench.job("cat") }).await;
        assert_eq!(ran.ending.unwrap(), Ending::Exited(0));
        assert!(ran.stdout == input, "{} of {} bytes came back", ran.stdout.len(), input.len());
    }
}

async fn input_may_be_held_open(bench: Bench) {
    let mut job = bench.job("cat; echo ended");
    (job.stdin, job.holds_stdin, job.limits.silence) = (b"asked\n".into(), true, Some(SOON));
    let ran = bench.run(job).await;
    assert_eq!(ran.ending.unwrap(), Ending::Silent);
    assert!(!ran.stdout.contains("ended"));
}

async fn unread_input_holds_nothing_up(bench: Bench) {
    let fed = |script| Job { stdin: vec![b'x'; 2_000_000], ..bench.job(script) };
    assert_eq!(bench.run(fed("exit 0")).await.ending.unwrap(), Ending::Exited(0));
    let ran = bench.cancel_when_ready(fed("sh linger ready")).await;
    assert_eq!(ran.ending.unwrap(), Ending::Cancelled);
}

async fn a_gigabyte_of_output_is_not_kept(bench: Bench) {
    const GIGABYTE: usize = 1 << 30;
    let job = bench.job("dd if=/dev/zero bs=1048576 count=1024 2>/dev/null");
    let (mut seen_bytes, mut resident_bytes) = (0, None);
    let count = |_: Stream, chunk: &[u8]| {
        seen_bytes += chunk.len();
        if seen_bytes == GIGABYTE {
            let system = sysinfo::System::new_all().unwrap();
            let this = system.process(sysinfo::Pid::from_u32(std::process::id()));
            resident_bytes = this.map(sysinfo::Process::memory);
        }
    };
    let ending = bench.supervisor.run(job, &CancellationToken::new(), count).await;
    assert_eq!((ending.unwrap(), seen_bytes), (Ending::Exited(0), GIGABYTE));
    assert!(resident_bytes.unwrap() < 250_000_000, "{resident_bytes:?}");
}

async fn a_flood_of_output_does_not_delay_the_time_limit(bench: Bench) {
    let mut job = bench.job("trap '' TERM; cat /dev/zero >&2 & cat /dev/zero");
    job.limits.total = SOON;
    let ending = bench.supervisor.run(job, &CancellationToken::new(), |_, _| {}).await;
    assert_eq!(ending.unwrap(), Ending::TimedOut);
    assert!(!bench.anything_alive());
}

async fn silence_ends_a_job(bench: Bench) {
    for script in ["echo hello; sleep 300", "exec >&- 2>&-; sleep 300"] {
        let mut job = bench.job(script);
        job.limits.silence = Some(SOON);
        assert_eq!(bench.run(job).await.ending.unwrap(), Ending::Silent);
    }
}

/// The clock is stopped and moved by hand, so the speed of the machine plays no part.
async fn output_on_either_stream_is_not_silence(bench: Bench) {
    let mut job = bench.job(
        "for n in 1 2 3; do echo; await $n; done; for n in 4 5 6; do echo >&2; await $n; done",
    );
    job.limits.silence = Some(Duration::from_secs(10));
    tokio::time::pause();
    // While a blocking task runs, the stopped clock does not skip ahead by itself.
    let (_hold, held) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || held.recv());

    let (heard, mut lines) = tokio::sync::mpsc::unbounded_channel();
    let cancel = CancellationToken::new();
    let run = bench.supervisor.run(job, &cancel, move |_, _| heard.send(()).unwrap());
    let pass_time = async {
        let mut count = 0;
        while lines.recv().await.is_some() {
            count += 1;
            tokio::time::advance(Duration::from_secs(6)).await;
            fs::write(bench.path(&count.to_string()), "").unwrap();
        }
    };
    assert_eq!(tokio::join!(run, pass_time).0.unwrap(), Ending::Exited(0));
}

async fn a_cancelled_job_may_say_goodbye(bench: Bench) {
    let mut job = bench.job("trap 'echo goodbye; exit 0' TERM; sh linger ready & await ever");
    job.limits.grace = NEVER;
    let ran = bench.cancel_when_ready(job).await;
    assert_eq!((ran.ending.unwrap(), &*ran.stdout), (Ending::Cancelled, "goodbye\n"));
}

async fn a_job_cancelled_in_advance_never_starts(bench: Bench) {
    let cancel = CancellationToken::new();
    cancel.cancel();
    let ran = bench.run_with(bench.job(": >started"), &cancel).await;
    assert_eq!(ran.ending.unwrap(), Ending::Cancelled);
    assert!(!bench.path("started").exists());
}

async fn the_longest_limits_do_not_overflow(bench: Bench) {
    let limits = Limits {
        total: Duration::MAX,
        silence: Some(Duration::MAX),
        memory_bytes: Some(u64::MAX),
        grace: Duration::MAX,
    };
    let ran = bench.cancel_when_ready(Job { limits, ..bench.job("exec sh linger ready") }).await;
    assert_eq!(ran.ending.unwrap(), Ending::Cancelled);
}

async fn jobs_side_by_side_leave_each_other_alone(bench: Bench) {
    let mut runs = JoinSet::new();
    for n in 1..=16 {
        // Each job outlasts the cleanup of the one before it.
        let job = bench.job(&format!("sleep 300 & await {n}; exit {n}"));
        let supervisor = bench.supervisor.clone();
        runs.spawn(async move { supervisor.run(job, &CancellationToken::new(), |_, _| {}).await });
    }
    for n in 1..=16 {
        fs::write(bench.path(&n.to_string()), "").unwrap();
        assert_eq!(runs.join_next().await.unwrap().unwrap().unwrap(), Ending::Exited(n));
    }
    assert!(!bench.anything_alive());
}
