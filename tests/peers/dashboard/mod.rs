//! The dashboard in a browser, against a live fleet. Screenshots are left in `target/screenshots`.

mod gestures;
mod inbox;
mod link;
mod views;

use std::process::Command;

use serde_json::json;

use crate::browser::Browser;
use crate::provided;
use crate::support::github::GitHub;
use crate::support::{
    METERED, Machine, Repo, Running, assert_has, backlog, find_tool, from_now, ticket, wait_until,
};

const ISSUES: [&str; 8] = [
    "Round sales tax to the nearest cent",
    "Print the shop's address on receipts",
    "Apply coupons before tax",
    "Take payment in euros",
    "Refund part of an order",
    "Warn when stock runs low",
    "Export the day's sales as CSV",
    "Look up a product by its barcode",
];

const BUILDER: &str = r#"
echo '{"input_tokens": 48210, "output_tokens": 3120, "cost_usd": 0.31}' >"$AGB_REPORT"
printf 'Reading \033[1mlib/\033[0m and its tests\n'
case $AGB_TICKET/$AGB_ATTEMPT in
4/1) echo 'TICKET-QUESTION: should the rate be fixed for the day, or fetched for each sale?'; exit ;;
5/1) echo 'TICKET-BLOCKED: orders do not record what was paid for each line'; exit ;;
[678]/*) await go-$AGB_TICKET; echo 'Writing the change'; await end-$AGB_TICKET ;;
esac
mkdir -p lib test
printf 'coupon() {\n    echo $(($1 * (100 - $2) / 100))\n}\n' >lib/$AGB_TICKET.sh
echo "[ -e lib/$AGB_TICKET.sh ]" >test/$AGB_TICKET.sh
"#;

/// Fixed ports, which survive a restart. No other test in this network namespace uses them.
const PORTS: &str =
    "coordinator.listen = '127.0.0.1:19434'\ncoordinator.dashboard = '127.0.0.1:3334'";

const SETTINGS: &str = "agent.slots = 2\npipeline.strikes = 1\npools.flash.cap = 8\nquota.interval = '1s'\nguards.max_memory_gb = 2\n\
    guards.job_memory_gb = 0.5\nguards.max_agent_processes = 28\nguards.min_disk_gb = 1\n\
    projects.shop.required_checks = []\ncoordinator.scan_interval = '1s'\n\
    projects.shop.gate.test = 'for t in test/*.sh; do sh $t || [ ! -e $t ] || exit; done'\n";

/// A daemon and its agent on a fake GitHub, whose issues have jobs of their own.
struct Shop {
    daemons: Vec<Running>,
    github: GitHub,
    checkout: Repo,
    machine: Machine,
}

impl Shop {
    fn new(settings: &str) -> Self {
        let builder = format!(r#"mark prompt-$AGB_TICKET "$(cat)"; {}"#, backlog::BUILDER);
        let (mut machine, checkout) = Machine::with_builder(&builder);
        let github = GitHub::start(&mut machine, &checkout);
        machine.configure(&github.settings(&format!("pipeline.strikes = 1\n{settings}")));
        Self { daemons: Vec::new(), github, checkout, machine }
    }

    /// Files a ready issue, whose builder runs `job`.
    fn file(&self, title: &str, body: &str, job: &str) -> u64 {
        let mut hub = self.github.hub();
        let issue = hub.ready(title, body);
        self.machine.assign(issue, "", job);
        issue
    }

    /// Starts the daemons, and opens the inbox on a phone once it has `count` tickets.
    fn open_inbox(&mut self, count: usize) -> Browser {
        self.daemons = vec![self.machine.start_coordinator(), self.machine.start_agent()];
        self.await_inbox(count);
        Browser::on_phone(&format!("{}#/inbox", self.machine.dashboard().url))
    }

    #[track_caller]
    fn await_inbox(&self, count: usize) {
        let length = || self.machine.status()["inbox"].as_array().unwrap().len();
        wait_until(&format!("{count} in the inbox"), || length() == count);
    }

    /// A person adds a commit to an issue's pull request.
    fn push_to(&self, issue: u64, file: &str, text: &str) {
        self.checkout.git(&format!("pull copy agb/issue-{issue}"));
        self.checkout.commit(file, text);
        self.checkout.git(&format!("push copy HEAD:agb/issue-{issue}"));
    }
}

#[test]
fn the_owner_watches_approves_answers_retries_and_drains_across_a_restart() {
    let (mut mini, checkout) = Machine::with_builder(BUILDER);
    let github = GitHub::start(&mut mini, &checkout);
    let studio = Machine::worker(BUILDER);
    mini.configure(&github.settings(&format!("{SETTINGS}{METERED}{PORTS}")));
    studio.write("agb/agb.toml", "agent.name = 'studio'");
    let set_quota =
        |percent| [&mini, &studio].map(|machine| machine.quota_is(percent, from_now(9000)));
    let mark = |name| [&mini, &studio].map(|machine| machine.mark(name));
    set_quota(92.0);
    let mut coordinator = mini.start_coordinator();
    let mut browser = Browser::open(&mini.dashboard().url);
    browser.run(
        "await see('No machine is online'); await see('No tickets yet'); await inspect('empty')",
    );
    assert!(!browser.run("return page.url()").to_string().contains("token"));

    let _agents =
        (mini.start_agent(), studio.start_agent_with(&format!("--join {}", mini.join_token(""))));
    ISSUES.iter().for_each(|title| _ = github.hub().ready(title, ""));
    for (issue, percent) in [(1, 81.0), (2, 64.0)] {
        mini.await_reason(&issue.to_string(), "waits for approval");
        mini.run(&format!("approve {issue}")).exits(0);
        set_quota(percent);
        mini.await_pool("flash", "remainingPct", percent);
        mini.await_reason(&issue.to_string(), "merged as");
    }
    browser.run(
        "await see('All is well. 3 tickets under way, with 2 machines online');
        await see('1 to answer, 1 to approve, 1 to retry'); await see('64% of 5-hour');
        await see('Print the shop', region('Landed')); await inspect('overview');

        await go('Apply coupons', region('Needs you')); await see('test gate passed'); await see('+coupon() {');
        await press('Approve'); await see('orders do not record');
        await press('Retry'); await see('5 starts afresh'); await title('Take payment in euros')",
    );
    mini.await_reason("3", "merged as");
    assert_has(github.repo.git("ls-tree -r --name-only trunk"), "lib/3.sh");

    // This part uses only the keyboard, while the page updates during the typing.
    browser.run(
        "await page.getByLabel('Your answer').focus(); await page.keyboard.type('Fixed for ')",
    );
    mini.await_reason("5", "waits for approval");
    browser.run(
        "await see('2 left');
        await withinOneFrame(async () => {
            await page.keyboard.type('the day.'); await page.keyboard.press('Control+Enter')
        });
        await see('4 goes on')",
    );
    assert_has(mini.why("4")["history"].to_string(), "answers: Fixed for the day.");

    browser
        .run("await go('Overview'); await go('Warn when stock'); await see('Reading lib/ and its tests', region('Log'))");
    mark("go-6");
    browser.run("await see('Writing the change'); await page.getByLabel('Stage: build').waitFor()");
    mark("end-6");
    browser.run(
        "await page.getByLabel('Stage: pull').waitFor(); await see('red, then green'); await see('$0.31');
        await see('+coupon() {'); await inspect('ticket');
        await go('Scans'); await see('Fetched trunk'); await inspect('scans')",
    );
    set_quota(38.0);
    browser.run(
        "await go('Quota'); await see('down from 8'); await see('quota left'); await inspect('quota');
        await go('Tickets'); await inspect('tickets');
        await go('Machines'); await page.getByLabel(/leases on 2 machines/).waitFor(); await inspect('machines');
        await page.getByRole('switch', { checked: true }).click();
        await page.getByRole('switch', { checked: false }).waitFor();
        await press('Drain', page.getByLabel('studio')); await see('paused', page.getByLabel('studio'))",
    );
    let status = mini.status();
    assert_eq!(
        json!([status["coordinator"]["parallel"], status["agents"][1]["slotsInUse"]]),
        json!([false, 0])
    );

    coordinator.kill();
    browser.run("await see('The coordinator does not answer'); await inspect('lost')");
    let _coordinator = mini.start_coordinator();
    browser.run("await see('All is well'); await page.reload(); await see('paused', page.getByLabel('studio'))");
    [&mini, &studio]
        .iter()
        .for_each(|machine| machine.quota_does("echo 'not logged in' >&2; exit 1"));
    browser.run("await go('Overview'); await see('Quota probe failed', page.locator('.health.bad')); await inspect('red')");
    mini.run("dashboard --new-token").exits(0);
    browser.run("await see('token no longer works')");
}

#[test]
fn five_thousand_tickets_make_a_small_page_and_markup_stays_text() {
    const MARKUP: &str = "<img src=x onerror=alert(1)>";
    let (machine, _repo) = Machine::with_builder(&format!("echo '{MARKUP}'; await go"));
    let mut tickets: Vec<_> = (0..5000_usize)
        .map(|number| {
            let needs = [number.checked_sub(6), number.checked_sub(7).filter(|_| number % 3 == 0)];
            let needs: Vec<_> =
                needs.into_iter().flatten().map(|number| format!("t{number}")).collect();
            ticket(&format!("t{number}"), &needs.iter().map(String::as_str).collect::<Vec<_>>())
        })
        .collect();
    tickets[0]["title"] = json!(MARKUP);
    machine.plan("true", tickets);
    let _run = machine.start("run plan.json");
    wait_until("a build", || machine.run("why t0").stdout.contains("round 1"));

    let mut browser = Browser::open(&machine.dashboard().url);
    let count = "return page.locator('*').count()";
    for script in [
        "await see('4,996 waiting')",
        "await go('Runs'); await see('120 of its 5,000'); await inspect('runs')",
        "await go('Tickets'); await see('5,000 tickets')",
    ] {
        assert!(browser.run(&format!("{script}; {count}")).as_u64().unwrap() < 1500, "{script}");
    }
    browser.run(&format!(
        "await page.getByRole('searchbox').fill('onerror'); await see('1 ticket'); await go('{MARKUP}');
        await see('{MARKUP}', region('Log'))"
    ));
    assert_eq!(browser.run("return page.locator('main img').count()"), 0);
}

#[test]
fn the_pages_types_hold() {
    let mut tsc = Command::new(find_tool("node"));
    tsc.env_clear().arg(provided("AGB_TEST_PAGE_TOOLS").join("node_modules/.bin/tsc"));
    tsc.args(["--project", concat!(env!("CARGO_MANIFEST_DIR"), "/coordinator/server/page")]);
    Running::start(&mut tsc).finish().exits(0);
}
