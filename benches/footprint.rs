//! Measures how much of a machine's resources the daemons use.

use std::time::Duration;

use crate::figures::{Target, report};
use crate::support::{Machine, ticket};

const IDLE: Duration = Duration::from_secs(30);

pub(crate) fn measure() {
    let (machine, _) =
        Machine::with_builder("yes a line of the builder | head -c 250000000; write");
    let coordinator = machine.start_coordinator();
    let agent = machine.start_agent();
    let daemons = [("coordinator", &coordinator, 40.0), ("agent", &agent, 25.0)];
    let before = daemons.map(|(_, daemon, _)| daemon.cpu_time());
    std::thread::sleep(IDLE);
    for ((name, daemon, most), before) in daemons.into_iter().zip(before) {
        let share = (daemon.cpu_time() - before).div_duration_f64(IDLE) * 100.0;
        report(&format!("the idle {name}"), share, "% of a core", Target::AtMost(0.5));
        report(&format!("the idle {name}"), daemon.resident_mb(), " MB", Target::AtMost(most));
    }

    // One call is ended at 256 MiB.
    let chain = [("a", &[][..]), ("b", &["a"]), ("c", &["b"]), ("d", &["c"])];
    machine.plan("true", chain.map(|(name, needs)| ticket(name, needs)));
    machine.run("run plan.json").exits(0);
    let peak = agent.peak_resident_mb();
    report(
        "the agent's peak, while four builders in turn print 1 GB",
        peak,
        " MB",
        Target::AtMost(25.0),
    );
}
