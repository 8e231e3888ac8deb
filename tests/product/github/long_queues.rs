//! A queue that is too long to be read in full.

use std::collections::BTreeSet;

use super::Shop;
use crate::support::github::{OWNER, READY};

/// The issues whose events have been asked for.
fn read_issues(shop: &Shop) -> BTreeSet<u64> {
    let hub = shop.github.hub();
    let paths = hub.log.iter().filter_map(|exchange| exchange.url.split_once("/issues/"));
    let events = paths
        .filter_map(|(_, rest)| rest.split_once('/'))
        .filter(|(_, what)| what.starts_with("events"));
    events.map(|(number, _)| number.parse().unwrap()).collect()
}

#[test]
fn only_the_front_is_read_and_an_urgent_issue_is_in_it() {
    let mut shop = Shop::new("mark started-$AGB_TICKET; await never", "agent.slots = 1");
    (0..300).for_each(|_| _ = shop.github.hub().ready("Work", ""));
    shop.github.hub().label(OWNER, 300, "bug");
    shop.start();
    shop.machine.await_mark("started-300");
    shop.await_scan();
    assert_eq!(read_issues(&shop), (1..=100).chain([300]).collect());
    shop.machine.await_reason("200", "is read when its turn comes near");
}

#[test]
fn a_burn_reads_on_past_a_front_that_cannot_start_and_builds_no_issue_unchecked() {
    let shop = Shop::with_backlog("");
    let mut hub = shop.github.hub();
    let blocker = hub.open(OWNER, "Later", "");
    (0..210).for_each(|_| _ = hub.ready("Work", &format!("Blocked by #{blocker}")));
    let untrusted = hub.open("outsider", "Work", "");
    hub.label("outsider", untrusted, READY);
    drop(hub);
    let last = shop.file("", "", "write");
    shop.burn();
    assert_eq!(shop.machine.builder_calls(), last.to_string());
}
