//! Checks agb and the fake GitHub against GitHub's API description and independent cryptography.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};

use crate::provided;
use crate::support::github::GitHub;
use crate::support::{Machine, Running, assert_has, find_tool};

fn node() -> Command {
    let mut node = Command::new(find_tool("node"));
    node.env_clear();
    node
}

/// The operations that the exchanges in `files` use, and where they depart from the description.
fn check(files: impl IntoIterator<Item = PathBuf>) -> Value {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers/openapi.mjs");
    Running::start(node().arg(script).arg(provided("AGB_TEST_OPENAPI")).args(files))
        .finish()
        .json(0)
}

/// Runs the product tests that talk to the fake, which leave their exchanges in `folder`.
fn record(folder: &Path) -> PathBuf {
    let mut tests = Command::new(provided("AGB_TEST_PRODUCT"));
    let done = tests.arg("github::").env("AGB_TEST_EXCHANGES", folder).output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stdout));
    folder.to_owned()
}

#[test]
fn every_exchange_in_the_product_tests_is_as_github_describes_it() {
    let scratch = tempfile::tempdir().unwrap();
    let folder =
        env::var_os("AGB_TEST_RECORDED").map_or_else(|| record(scratch.path()), PathBuf::from);

    let found = check(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    assert_eq!(found["faults"], json!([]));
    for operation in [
        "graphql",
        "issues/list-for-repo",
        "checks/list-for-ref",
        "pulls/merge",
        "pulls/get-merge-async-result",
        "pull-request-stacks/add",
        "pull-request-stacks/unstack",
    ] {
        assert_has(found["operations"].to_string(), &format!("\"{operation}\""));
    }
}

#[test]
fn an_exchange_that_github_does_not_describe_is_found() {
    let rows = [
        ("GET", "/wishes", 200, json!(null), "there is no such operation"),
        ("GET", "/issues?limit=5", 304, json!(null), "takes no parameter limit"),
        ("GET", "/issues?state=shut", 304, json!(null), "state must be equal to one of"),
        ("GET", "/issues/1", 200, json!(null), "reply must have required property"),
        ("GET", "/issues/1", 201, json!(null), "never answers 201"),
        ("POST", "/pulls", 502, json!({ "head": "a" }), "required property 'base'"),
    ];
    let exchanges = rows.iter().map(|(method, route, status, request, _)| {
        let url = format!("/api/v3/repos/acme/shop{route}");
        json!({ "method": method, "url": url, "status": status, "request": request, "reply": {} })
    });
    let query =
        json!({ "method": "POST", "url": "/api/graphql", "request": { "query": "{ wishes }" } });
    let machine = Machine::new();
    let file = machine.write("log.json", exchanges.chain([query]).collect::<Value>().to_string());
    let faults = check([file])["faults"].to_string();
    rows.iter().for_each(|(.., fault)| assert_has(&faults, fault));
    assert_has(faults, "Cannot query field");
}

const MAKE_KEY: &str = "crypto.generateKeyPairSync('rsa', { modulusLength: 2048 })
    .privateKey.export({ type: 'pkcs1', format: 'pem' })";

/// A script that checks an App's token against what GitHub documents.
const VERIFY: &str = "const [head, claims, signature] = process.env.JWT.split('.');
    const read = (part) => JSON.parse(Buffer.from(part, 'base64url'));
    const [{ iss, iat, exp }, now] = [read(claims), Date.now() / 1000];
    crypto.verify('sha256', `${head}.${claims}`, process.env.KEY, Buffer.from(signature, 'base64url'))
        && read(head).alg === 'RS256' && iss == 77 && iat <= now && now < exp && exp <= now + 600";

#[test]
fn an_app_signs_in_with_its_key_and_again_when_its_token_is_refused() {
    let make_key = || Running::start(node().args(["--print", MAKE_KEY])).finish().stdout;
    let (mut machine, checkout) = Machine::with_builder("write");
    let github = GitHub::start(&mut machine, &checkout);
    machine.configure(
        &github.settings("projects.shop.app_id = 77\nprojects.shop.app_key = 'app.pem'"),
    );
    let key = make_key();
    let known = key.clone();
    github.hub().is_app = Box::new(move |token| {
        let mut verify = node();
        verify.args(["--print", VERIFY]).envs([("JWT", token), ("KEY", &known)]);
        Running::start(&mut verify).finish().stdout == "true\n"
    });

    for (text, why) in [("Not a key.".to_owned(), "private key"), (make_key(), "401")] {
        machine.write("agb/app.pem", text);
        machine.run("frontier").refuses(why);
    }
    machine.write("agb/app.pem", key);
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    for _ in 0..2 {
        github.hub().tokens.clear();
        let issue = github.hub().ready("Work", "");
        github.await_pull(issue);
    }

    let hub = github.hub();
    let grants = hub.writes().filter(|request| request.url.ends_with("/access_tokens")).count();
    assert!((2..=3).contains(&grants), "{grants}");
    let found = check([machine.write("log.json", json!(hub.log).to_string())]);
    assert_eq!(found["faults"], json!([]));
}
