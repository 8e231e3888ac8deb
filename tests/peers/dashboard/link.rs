//! The page's one stream, and what the page says when that ends.

use rustix::process::Signal;

use crate::browser::Browser;
use crate::support::{Machine, ticket};

#[test]
fn three_logs_leave_room_for_actions_and_a_hosted_run_ends_on_its_final_state() {
    let builder =
        "yes 'a long line of output' | head -c 200000; echo \"on $AGB_TICKET é\"; await go; write";
    let (machine, _repo) = Machine::with_builder(builder);
    machine.plan("true", ["a", "b", "c"].map(|id| ticket(id, &[])));
    let run = machine.start("run plan.json");
    machine.await_reason("c", "round 1");
    let mut browser = Browser::open(&machine.dashboard().url);
    let run_id = machine.status()["runs"][0]["id"].take();
    browser.run(&format!(
        "for (const id of ['a', 'b', 'c', 'a']) {{
            const window = await page.context().newPage();
            await window.goto(page.url().split('#')[0] + '#/ticket/' + encodeURIComponent({run_id} + '/' + id));
            await see(`on ${{id}} é`, window); await see('This is only its end', window);
        }}
        await go('Machines'); await press('Pause all'); await see('The pool is paused');
        await press('Resume all'); await see('The pool is active'); await go('Overview')"
    ));
    machine.mark("go");
    run.finish().exits(0);
    browser.run(
        "await see('The run has finished, with 3 of 3 done', page.locator('.health.good'));
        await see('Nothing is being built'); await inspect('ended')",
    );
}

#[test]
fn a_log_goes_on_through_the_merge_gate() {
    let mut shop = super::Shop::new("projects.shop.gate.test = 'cat later.txt || true'");
    shop.file("Work", "", "write");
    let mut browser = shop.open_inbox(1);
    browser.run("await go('Log and history'); await see('later.txt', region('Log'))");
    shop.checkout.commit("later.txt", "Only the merge gate has this.");
    shop.checkout.git("push copy main:trunk");
    browser.run("await tap('Approve'); await see('Only the merge gate has this.', region('Log'))");
}

#[test]
fn buttons_show_that_they_wait_or_are_off_and_plain_words_say_why() {
    let machine = Machine::new();
    machine.configure("coordinator.dashboard_hosts = ['mini.example']");
    let coordinator = machine.start_coordinator();
    let url = machine.dashboard().url.replace("127.0.0.1", "mini.example");
    let mut browser = Browser::on_phone(&format!("{url}#/machines"));
    // With only loopback the browser counts as offline from the start, so it has no change to report.
    let off = "await page.getByRole('button', { name: /Pause all|Resume all/, disabled: true })
        .and(page.locator('[data-off]')).waitFor()";
    browser.run(&format!(
        "await see('No machine is online'); await page.context().setOffline(true);
        await page.evaluate(() => dispatchEvent(new Event('offline')));
        await see('This device is offline'); {off}; await inspect('offline');
        await page.context().setOffline(false);
        await page.locator('.view.live button:not([aria-disabled])').getByText('Pause all').waitFor()"
    ));

    coordinator.signal(Signal::STOP);
    browser.run(&format!(
        "await tap('Pause all'); await page.locator('button[aria-busy]').waitFor();
        await see('the buttons are off'); await see('That may not have been done'); {off}"
    ));
    coordinator.signal(Signal::CONT);
    browser.run("await page.locator('.view.live').waitFor()");
    coordinator.stop(Signal::TERM);
    browser.run(&format!("await see('The coordinator was stopped at'); {off}"));
}
