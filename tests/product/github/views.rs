//! The fields that only the view of an issue has.

use super::Shop;

#[test]
fn an_issue_has_a_short_name_and_a_reason_without_its_link() {
    let mut shop = Shop::new("write", "");
    shop.propose();
    shop.machine.await_reason("1", "waits for approval");

    let ticket = shop.machine.why("1");
    assert_eq!(ticket["issueName"], "shop#1");
    assert_eq!(ticket["summary"], "waits for approval");
    let url = ticket["pull"]["url"].as_str().unwrap();
    assert_eq!(ticket["reason"], format!("{url}: waits for approval"));

    let timeline = shop.machine.dashboard().json("/api/timeline?periodMs=3600000");
    assert_eq!(timeline["leases"][0]["ticketName"], "shop#1");
}
