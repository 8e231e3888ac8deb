//! A review, a team's rules and pictures, on a real Gitea.

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::cli::Cli;
use crate::gitea::Gitea;
use crate::model_server::Reply;
use crate::provided;
use crate::providers::{answer, for_each_cli, observed, write};
use crate::support::review::{self, Reviewer};
use crate::support::{Machine, PNG, Repo, Running, assert_has, find_tool};

for_each_cli![sees_the_image_in_an_issue];

const READY: &str = "ready-for-agent";
const STANDING: &str = "projects.shop.gate.test = 'true'\nprojects.shop.dispatch = true\n\
    coordinator.scan_interval = '500ms'\n";

/// The owner, whose own token has opened the pull request.
impl Reviewer for Gitea {
    fn comment(&self, text: &str) {
        self.act("bot", "POST shop/issues/2/comments", json!({ "body": text }));
    }

    fn comment_on_line(&self, line: usize, text: &str) {
        let comments = json!([{ "path": "tax.txt", "new_position": line, "body": text }]);
        self.act(
            "bot",
            "POST shop/pulls/2/reviews",
            json!({ "event": "COMMENT", "comments": comments }),
        );
    }

    fn leave_comment_review(&self, text: &str) {
        self.act("bot", "POST shop/pulls/2/reviews", json!({ "event": "COMMENT", "body": text }));
    }

    fn edit(&self, title: &str, body: &str) {
        self.act("bot", "PATCH shop/pulls/2", json!({ "title": title, "body": body }));
    }

    fn title_and_body(&self) -> (String, String) {
        let pull = self.pull("shop", 2).unwrap();
        ["title", "body"].map(|key| pull[key].as_str().unwrap().to_owned()).into()
    }

    fn replies(&self) -> Vec<String> {
        self.comments("shop", 2)
            .into_iter()
            .filter(|text| text.starts_with("<!-- agb:reply"))
            .collect()
    }

    fn replies_on_line(&self, line: usize) -> Vec<String> {
        let list = |path: &str| {
            let listed = self.act("bot", &format!("GET shop/pulls/2/reviews{path}"), Value::Null);
            listed.as_array().unwrap().clone()
        };
        let comments =
            list("").into_iter().flat_map(|review| list(&format!("/{}/comments", review["id"])));
        let on_line = comments.filter(|comment| comment["position"] == line);
        let texts = on_line.map(|comment| comment["body"].as_str().unwrap().to_owned());
        texts.filter(|text| text.starts_with("<!-- agb:reply")).collect()
    }
}

#[test]
fn a_whole_review_is_heard_and_answered() {
    let gitea = Gitea::start();
    let (mut machine, repo) = Machine::with_builder(review::BUILDER);
    repo.commit(".gitea/pull_request_template.md", review::TEMPLATE);
    gitea.serve(&mut machine, &repo, STANDING);
    repo.git(&format!("remote add copy {}", gitea.remote("shop")));
    gitea.create_issue("shop", "Tax", "", &[READY]);
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    machine.await_reason("1", "waits for approval");

    review::review(&gitea, &machine, &repo, "main");
    assert_eq!(repo.git("log -1 --format=%s FETCH_HEAD"), "Sales tax, at last (#2)");
}

#[test]
fn a_branch_that_takes_only_signed_commits_gets_them_with_the_owners_gpg_key() {
    let gitea = Gitea::start();
    let (mut machine, repo) = Machine::with_builder("write");
    let settings =
        "gate.test = 'true'\nbase = 'develop'\ndraft = true\nlabels = ['agb']\nreviewers = ['ann']";
    let settings: String = settings.lines().map(|line| format!("projects.shop.{line}\n")).collect();
    gitea.serve(&mut machine, &repo, &settings);
    gitea.add_user("shop", "ann", "write");
    gitea.label_id("shop", "agb");
    repo.git(&format!("push {} main:develop", gitea.remote("shop")));
    let rule = json!({ "rule_name": "develop", "require_signed_commits": true });
    gitea.act("bot", "POST shop/branch_protections", rule);
    assert_has(machine.doctor("", 1), "fail rules: develop takes only signed commits");

    // GnuPG's socket needs a short path, and its agent ends when that folder goes.
    let keys = tempfile::tempdir().unwrap();
    machine.env.insert("GNUPGHOME", keys.path().into());
    machine.install("gpg", &find_tool("gpg"));
    let make_key = [
        "--batch",
        "--passphrase=",
        "--quick-generate-key",
        "The Owner <owner@example.invalid>",
        "ed25519",
    ];
    Running::start(machine.command("gpg").args(make_key)).finish().exits(0);
    repo.git("config --global commit.gpgSign true");
    assert_has(machine.doctor("", 0), "warn rules: the forge has no key of its own");

    machine.run("add Tax").exits(0);
    let pull = gitea.pull("shop", 2).unwrap();
    let opened = [
        &pull["title"],
        &pull["base"]["ref"],
        &pull["labels"][0]["name"],
        &pull["requested_reviewers"][0]["login"],
    ];
    assert_eq!(opened, ["WIP: Tax", "develop", "agb", "ann"]);
    repo.git(&format!("fetch {} agb/issue-1", gitea.remote("shop")));
    let verified = repo.command("verify-commit FETCH_HEAD").env("GNUPGHOME", keys.path()).output();
    assert!(verified.unwrap().status.success());
}

#[test]
fn chromium_takes_a_page_before_and_after_for_the_pull_request_and_the_dashboard() {
    let gitea = Gitea::start();
    let builder = "echo '<body bgcolor=gold><h1>Sale</h1>' >index.html; echo 'It shows the sale.'";
    let (mut machine, repo) = Machine::with_builder(builder);
    repo.commit("index.html", "<h1>A shop</h1>");
    // Debian starts Chromium with a shell script.
    let screenshot = format!(
        r#"projects.shop.screenshot = 'PATH=/usr/bin:/bin {} --headless --no-sandbox --window-size=640,400 --screenshot="$AGB_ARTIFACTS/home.png" index.html'"#,
        provided("AGB_TEST_CHROMIUM").display()
    );
    machine.install("bwrap", &provided("AGB_TEST_BWRAP"));
    gitea.serve(&mut machine, &repo, &format!("{STANDING}{screenshot}"));
    gitea.create_issue("shop", "Announce the sale", "", &[READY, "chore"]);
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    machine.await_reason("1", "waits for approval");

    let widths = |images: &str| {
        format!(
            "const images = page.locator('{images}'); await images.nth(1).scrollIntoViewIfNeeded();
            return images.evaluateAll((all) => Promise.all(all.map((one) => one.decode().then(() => one.naturalWidth))))"
        )
    };
    let mut browser = Browser::open(&machine.dashboard().url);
    browser.run("await page.evaluate(() => location.hash = '#/ticket/bot%2Fshop%231'); await see('It shows the sale.')");
    assert_eq!(browser.run(&widths("figure img")), json!([640, 640]));
    browser.run("await inspect('pictures')");

    gitea.act("bot", "PATCH shop", json!({ "private": false }));
    browser.run(&format!("await page.goto({})", gitea.pull("shop", 2).unwrap()["html_url"]));
    assert_eq!(browser.run(&widths(".markup td img")), json!([640, 640]));
}

fn sees_the_image_in_an_issue(cli: Cli) {
    let (model, last_turns) = observed(move |turn| {
        let named = turn.prompt.split('`').find(|part| part.ends_with("image-1.png")).unwrap();
        match (turn.step, cli) {
            (0, Cli::Claude) => Reply::Tool("Read", json!({ "file_path": named })),
            (0, Cli::Codex) => Reply::Tool("view_image", json!({ "path": named })),
            (0, Cli::Gemini) => Reply::Tool("read_file", json!({ "file_path": named })),
            _ if !turn.prompt.contains("# What to answer") => {
                answer(cli, json!({ "design": "Do it." }))
            }
            (1, _) => write("NOTES.md", "Black."),
            _ => Reply::Text("<commit>\nNote the colour\n</commit>".to_owned()),
        }
    });
    let gitea = Gitea::start();
    let mut machine = cli.with_key(&model, "");
    let own_settings = machine.read("agb/agb.toml");
    let repo = Repo::create(&machine, "shop");
    let project = gitea.host(&mut machine, &repo);
    machine.write(
        "agb/agb.toml",
        format!("{own_settings}\n{project}projects.shop.gate.test = 'true'"),
    );
    gitea.create_issue("shop", "Colour", "", &[]);
    let image = gitea.attach("shop", 1, PNG);
    gitea.act(
        "bot",
        "PATCH shop/issues/1",
        json!({ "body": format!("![It](/attachments/{image})") }),
    );

    machine.run("build 1").exits(0);
    let saw_it = last_turns.try_iter().map(|turn| turn.whole_request.contains("iVBORw0KGgo"));
    assert_eq!(saw_it.collect::<Vec<_>>(), [true; 2]);
    assert_eq!(gitea.pull("shop", 2).unwrap()["title"], "Note the colour");
}
