//! The files that jobs leave in `$AGB_ARTIFACTS`.

use serde_json::json;

use super::Shop;
use crate::support::assert_has;

const SETTINGS: &str = r#"projects.shop.gate.test = 'echo gate >"$AGB_ARTIFACTS/run.webm"'
projects.shop.screenshot = 'cat README.md >"$AGB_ARTIFACTS/home.png"; echo >"$AGB_ARTIFACTS/same.png"'"#;

const BUILDER: &str = r#"echo New >README.md; cd "$AGB_ARTIFACTS"; echo mine >'my [shot].png'
    ln -s "$MARKS/prompt-1" link.png; echo '<script>' >page.svg; yes | head -c 11000000 >large.png"#;

#[test]
fn pictures_are_kept_within_limits_and_shown_before_and_after() {
    let mut shop = Shop::new(BUILDER, SETTINGS);
    let pull = shop.propose();
    let Shop { github, machine, .. } = &shop;
    let kept = ["after/home.png", "before/home.png", "builder/my--shot-.png", "gates/run.webm"];
    assert_eq!(machine.why("1")["evidence"]["artifacts"]["files"], json!(kept));
    let dashboard = machine.dashboard();
    let get = |path: &str| dashboard.ask(&format!("GET /api/artifact?ticket=1&path={path}"), "");
    assert_eq!(
        (get(kept[1]).body().as_str(), get("../HEAD").status().as_u16()),
        ("A shop.\n", 404)
    );
    assert_eq!(
        dashboard.send("GET /api/artifact?ticket=1&path=after/home.png", &[], "").status(),
        401
    );

    let hub = github.hub();
    assert_eq!(hub.uploads.files, ["New\n", "A shop.\n", "mine\n", "gate\n"].map(str::as_bytes));
    let [after, before] =
        [1, 2].map(|file| format!("{}/user-attachments/assets/file-{file}", hub.url));
    for part in [
        &format!("| ![home.png]({before}) | ![home.png]({after}) |"),
        "same.png: it is the same before and after",
        "large.png: it is over the limit",
        "link.png: it is no picture",
        "page.svg: it is no picture",
    ] {
        assert_has(&hub.issue(pull).body, part);
    }
}

#[test]
fn pictures_go_to_a_ref_if_the_forge_takes_no_upload_and_a_failed_command_fails_nothing() {
    let shop = Shop::new(
        r#"write; echo mine >"$AGB_ARTIFACTS/a.png""#,
        "projects.shop.screenshot = 'exit 3'",
    );
    shop.github.hub().uploads.is_refused = true;
    shop.github.hub().ready("Work", "");
    shop.burn();
    let commit = shop.github.repo.git("for-each-ref --format=%(objectname) refs/agb/artifacts");
    assert_eq!(shop.github.repo.git(&format!("show {commit}:builder/a.png")), "mine");
    let body = shop.github.hub().issue(2).body.clone();
    assert_has(&body, &format!("/acme/shop/blob/{commit}/builder/a.png?raw=true)"));
    assert_has(body, "`exit 3` exited with status 3");
}
