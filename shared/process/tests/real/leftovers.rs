//! No descendant outlives its job. The fixture checks that after every run.

use std::fs;

use agb_process::Ending;
use rustix::process::{Pid, getsid};

use crate::fixture::{Fixture, NEVER};

crate::trials![
    nothing_outlives_an_exit,
    nothing_outlives_a_cancellation,
    #[cfg(target_os = "linux")]
    forking_is_no_escape,
    a_stopped_child_is_woken_to_exit,
    an_exit_stands_when_a_limit_passes_during_cleanup,
    a_job_is_outside_the_terminals_session,
    #[cfg(target_os = "linux")]
    an_orphan_without_session_or_mark_is_found,
];

/// Children that hide in different ways. All of them hold the output pipes open.
pub(crate) const HIDING_CHILDREN: &str = r#"
    sh linger background &
    detach sh linger own-session &
    (detach sh linger double-fork &)
    (trap '' TERM; detach sh linger deaf &)
    (env -i /bin/sh linger unmarked &)
    await background own-session double-fork deaf unmarked
"#;

async fn nothing_outlives_an_exit(fixture: Fixture) {
    let result = fixture.run(fixture.job(&format!("{HIDING_CHILDREN} echo done"))).await;
    assert_eq!((result.ending.unwrap(), &*result.stdout), (Ending::Exited(0), "done\n"));
}

async fn nothing_outlives_a_cancellation(fixture: Fixture) {
    let job = fixture.job(&format!("{HIDING_CHILDREN} trap '' TERM; sh linger ready"));
    assert_eq!(fixture.cancel_when_ready(job).await.ending.unwrap(), Ending::Cancelled);
}

/// Only a subreaper can be sure of a process that is never there when the table is read.
#[cfg(target_os = "linux")]
async fn forking_is_no_escape(fixture: Fixture) {
    // A hopper lives just long enough to start the next. Both loops end if the fixture is removed.
    fs::write(fixture.path("hop"), "[ -e hop ] && sh hop &").unwrap();
    let script = "
        trap '' TERM
        sh hop
        while [ -e hop ]; do detach sh linger ready & sleep 0.01; done
    ";
    assert_eq!(
        fixture.cancel_when_ready(fixture.job(script)).await.ending.unwrap(),
        Ending::Cancelled
    );
}

async fn a_stopped_child_is_woken_to_exit(fixture: Fixture) {
    let mut job = fixture.job("detach sh linger child & await child; kill -s STOP $!");
    job.limits.grace = NEVER * 2;
    assert_eq!(fixture.run(job).await.ending.unwrap(), Ending::Exited(0));
}

async fn an_exit_stands_when_a_limit_passes_during_cleanup(fixture: Fixture) {
    // The child learns from SIGTERM that the program has exited, and has the job cancelled then.
    let script = "
        (trap ': >ready; sleep 0.1; exit' TERM; sh linger child & await ever) &
        await child; exit 7
    ";
    let mut job = fixture.job(script);
    job.limits.grace = NEVER;
    assert_eq!(fixture.cancel_when_ready(job).await.ending.unwrap(), Ending::Exited(7));
}

async fn a_job_is_outside_the_terminals_session(fixture: Fixture) {
    let look = async {
        fixture.ready().await;
        let pid = fs::read_to_string(fixture.path("pid")).unwrap().trim().parse().unwrap();
        let leader = getsid(Pid::from_raw(pid)).unwrap();
        // Our own session may be 0, which `getsid` cannot return. So ask who leads the job's.
        assert_eq!(leader, fixture.keeper().await);
        fs::write(fixture.path("seen"), "").unwrap();
    };
    let job = fixture.job("echo $$ >pid; : >ready; await seen");
    assert_eq!(tokio::join!(fixture.run(job), look).0.ending.unwrap(), Ending::Exited(0));
}

#[cfg(target_os = "linux")]
async fn an_orphan_without_session_or_mark_is_found(fixture: Fixture) {
    let job = fixture.job("(detach env -i /bin/sh linger hidden &); await hidden");
    assert_eq!(fixture.run(job).await.ending.unwrap(), Ending::Exited(0));
}
