//! What each view says when things have gone wrong.

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use serde_json::json;

use super::Shop;
use crate::browser::Browser;
use crate::support::{METERED, Machine, ONE_CHANCE, assert_has, from_now, ticket, wait_until};

/// Waits for these words in a health line of that tone, and finds them in `status` too.
#[track_caller]
fn await_health(shop: &Shop, browser: &mut Browser, tone: &str, words: &str) {
    browser.run(&format!("await see('{words}', page.locator('.health.{tone}'))"));
    let colour = if tone == "bad" { "red" } else { "yellow" };
    let status = shop.machine.run("status").stdout;
    assert_has(&status, &format!("Its health is {colour}.\n"));
    assert_has(&status, words);
}

#[test]
fn health_names_what_keeps_tickets_waiting_and_quota_is_as_it_was_read() {
    let settings = format!("{METERED}quota.interval = '2s'\n");
    let mut shop = Shop::new(&settings);
    let reconfigure = |shop: &Shop, more: &str| {
        shop.machine.configure(&shop.github.settings(&format!("{settings}{more}")))
    };
    shop.machine.weekly_quota_is(9.6, from_now(4 * 24 * 3600));
    shop.file(
        "Work",
        "",
        r#"echo '{"unavailable": "refused"}' >"$AGB_REPORT"; echo 'Not logged in' >&2; exit 75"#,
    );
    let mut browser = shop.open_inbox(0);
    browser.run("await go('Overview')");
    await_health(
        &shop,
        &mut browser,
        "warn",
        "1 ticket cannot start: script has 9.6% of its weekly quota",
    );
    browser.run(
        "await see('9.6%', page.locator('.tile.bad'));
        await see('weekly, resets in', page.locator('.tile.bad')); await inspect('spent')",
    );

    shop.machine.run("pool pause --agent mini").exits(0);
    shop.machine.quota_is(80.0, from_now(9000));
    await_health(&shop, &mut browser, "warn", "1 ticket cannot start: mini is paused");
    reconfigure(&shop, "guards.min_disk_gb = 900000");
    shop.machine.run("pool pause").exits(0);
    shop.machine.run("pool resume --agent mini").exits(0);
    wait_until("the guard", || shop.machine.status()["agents"][0]["reason"].is_string());
    shop.machine.run("pool resume").exits(0);
    await_health(&shop, &mut browser, "bad", "GB free on mini, minimum 900000");

    reconfigure(&shop, "");
    await_health(&shop, &mut browser, "bad", "script has refused mini");
    shop.machine.run("pool pause").exits(0);
    browser.run("await see('pool is paused', page.locator('.health')); await see('has refused mini', page.locator('.health'))");

    shop.github.hub().close(1);
    browser.run(
        "await see('5-hour, read ', page.locator('.tile.idle')); await go('Quota');
        await see(' s ago', region('Quota'))",
    );

    shop.github.hub().tokens.clear();
    let scan = browser.run(
        "await see('acme/shop cannot be scanned', page.locator('.health.bad')); await go('Scans');
        await see('Could not be scanned'); await inspect('scan-failed');
        return page.locator('.scans > li').first().innerText()",
    );
    let scan = scan.as_str().unwrap();
    assert!(scan.contains("401") && !scan.contains("No labelled") && !scan.contains('`'), "{scan}");
    let took =
        &shop.machine.run("scanner status --json").json(0)["projects"][0]["scans"][0]["tookMs"];
    assert!(took.is_u64(), "{took}");
}

#[test]
fn machines_show_their_credit_their_absence_and_that_they_are_still_paused() {
    let (mut mini, _repo) = Machine::with_builder("write");
    mini.env.insert("PAID_KEY", "dummy".into());
    mini.configure(
        "coordinator.listen = '127.0.0.1:19435'\n\
        agent.credit = { provider = 'script', slots = 2, daily_usd = 5, key_env = 'PAID_KEY' }",
    );
    let studio = Machine::worker("write");
    studio.write("agb/agb.toml", "agent.name = 'studio'");
    let _daemons = (mini.start_coordinator(), mini.start_agent());
    let mut worker = studio.start_agent_with(&format!("--join {}", mini.join_token("")));
    let mut browser = Browser::on_phone(&format!("{}#/machines", mini.dashboard().url));
    browser.run(
        "await see('Credit slots (script)'); await see('$0.00 of $5.00');
        for (const name of ['mini', 'studio']) { await press('Drain', page.getByLabel(name)); await see(`${name} is drained`);
            await see(name, page.locator('.health ul')) }
        await see('No machine takes work', page.locator('.health.warn'))",
    );
    let resumed = mini.run("pool resume").stdout;
    assert_eq!(
        resumed,
        "the pool is active, but mini, studio are paused until `agbctl pool resume --all`\n"
    );
    browser
        .run("await tap('Resume all'); await see('The pool is active'); await see('All is well')");
    assert!(
        mini.status()["agents"].as_array().unwrap().iter().all(|agent| agent["state"] == "ACTIVE")
    );
    mini.run("scanner pause").exits(0);
    browser.run("await see('The scanner is paused', page.locator('.health.warn')); await press('Resume scanning');
        await see('All is well')");
    worker.kill();
    browser.run("await see('Last seen', page.getByLabel('studio')); await inspect('absent')");
}

#[test]
fn a_run_shows_what_holds_it_up_and_when_it_ended() {
    let (machine, _repo) = Machine::with_builder(
        "[ $AGB_TICKET = zone ] && echo 'TICKET-BLOCKED: api_key is `unset`' || await go",
    );
    machine.configure(ONE_CHANCE);
    let free = (0..140).map(|number| ticket(&format!("free{number}"), &[]));
    let held = (0..159).map(|number| ticket(&format!("held{number}"), &["zone"]));
    machine.plan("true", free.chain([ticket("zone", &[])]).chain(held));
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    let run = machine.start("run plan.json");
    machine.await_reason("held0", "blocked");
    assert_has(machine.run("status").stdout, "zone holds up 159 other tickets");

    let mut browser = Browser::on_phone(&format!("{}#/runs", machine.dashboard().url));
    let first = browser.run(
        "await see('Holds up 159 tickets', region('What holds it up')); await see('unset', page.locator('code'));
        await inspect('hold-up'); return page.locator('.node').first().getAttribute('transform')
            .then(async (place) => [place, await page.locator('.node.hold-up .phase').textContent()])",
    );
    assert_eq!(first, json!(["translate(2 2)", "zone · failed"]));
    browser.run("await tap('Holds up 159 tickets'); await go('held0'); await see('Blocked by zone: agent blocked: api_key')");

    drop(run);
    let id = machine.status()["runs"][0]["id"].take();
    machine.run(&format!("cancel {id}")).exits(0);
    wait_until("its end", || machine.status()["runs"][0]["endedAt"].is_string());
    let ended: Timestamp =
        machine.status()["runs"][0]["endedAt"].as_str().unwrap().parse().unwrap();
    let local = ended.to_zoned_datetime(TimeZone::fixed(Offset::from_seconds(19_800).unwrap()));
    browser.run(&format!("await go('Runs'); await see('ended {}')", local.strftime("%H:%M")));
}

#[test]
fn tickets_are_found_by_phase_and_number_and_an_unknown_address_is_not() {
    let mut shop = Shop::new("");
    shop.file("Follow up on #2", "", "write");
    shop.file("api_key is `unset`", "", "echo 'TICKET-BLOCKED: no schema'");
    let mut browser = shop.open_inbox(2);
    let found = "await page.evaluate(() => new Promise(requestAnimationFrame)); return page.locator('.all .id').allInnerTexts()";
    let mut search = |script: &str| {
        browser.run(&format!("{script}; await page.locator('.all').waitFor(); {found}"))
    };
    assert_eq!(search("await go('Tickets'); await tap('parked 1')"), json!(["shop#2"]));
    assert_eq!(
        search("await tap('All'); await page.getByRole('searchbox').fill('#2')"),
        json!(["shop#2", "shop#1"])
    );
    assert_eq!(search("await page.getByRole('searchbox').fill('#3')"), json!(["shop#1"]));
    assert_eq!(search("await page.reload()"), json!(["shop#1"]));

    browser.run(
        "await go('Overview'); await see('api_key is unset'); await go(/^Landed/);
        await page.getByRole('button', { name: 'Landed', pressed: true }).waitFor();
        for (const address of ['#/ticket/100%', '#/ticket/nobody', '#/inbox/nobody', '#/runs/nobody', '#/nowhere', '#/constructor']) {
            await open('#/quota'); await region('Quota').waitFor(); await open(address); await region('Not found').waitFor();
        }",
    );

    let pull = shop.github.hub().pull_for(1).unwrap();
    let head = shop.github.hub().head_of(pull);
    shop.github.hub().check(&head, "ci", Some("cancelled"));
    browser.run(
        "await go('Overview'); await go('Follow up'); await see('ended with no verdict', page.locator('.callout'));
        await tap('Approve'); await see('Approved 1, but it cannot merge yet: the check ci ended with no verdict')",
    );
}
