//! Very long queues of issues.

use std::time::Duration;

use serde_json::{Value, json};

use crate::figures::{Target, median, report, report_ratio, timed};
use crate::support::Machine;
use crate::support::github::{GitHub, READY};

pub(crate) fn first_scan() {
    let (mut machine, checkout) = Machine::with_builder("mark started; await never");
    let github = GitHub::start(&mut machine, &checkout);
    machine.configure(&github.settings(""));
    (0..5000).for_each(|_| _ = github.hub().ready("Work", ""));
    let mut daemons = Vec::new();
    let time = timed(|| {
        daemons.extend([machine.start_coordinator(), machine.start_agent()]);
        machine.await_mark("started");
    });
    let what = format!("the first build of 5,000, after {} requests", github.hub().log.len());
    report(&what, time.as_secs_f64(), " s", Target::AtMost(10.0));
}

pub(crate) fn chain() {
    let [short, long] = [5_000, 50_000].map(frontier_of_chain);
    // Quadratic growth would give 100.
    report_ratio("a chain of 50,000 issues, beside one of 5,000", long, short, 15.0);
}

fn frontier_of_chain(length: u64) -> Duration {
    let machine = Machine::new();
    let issue = |number: u64| {
        let body = if number > 1 { format!("Blocked by #{}", number - 1) } else { String::new() };
        let labels = [json!({ "name": READY })];
        json!({ "number": number, "title": "Work", "state": "OPEN", "labels": labels, "body": body })
    };
    machine.write("issues.json", (1..=length).map(issue).collect::<Value>().to_string());
    median((0..3).map(|_| timed(|| _ = machine.run("frontier --issues issues.json").exits(0))))
}
