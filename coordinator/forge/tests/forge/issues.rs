//! Reading issues, in both dialects.

use agb_model::ForgeKind::{GitHub, Gitea};
use agb_tracker::{Issue, State};
use serde_json::json;

use crate::fake::{Fake, answer, page};
use crate::shapes::{gitea_issue, github_issue, github_pull_as_issue};

fn numbers(issues: &[Issue]) -> Vec<u64> {
    issues.iter().map(|issue| issue.number).collect()
}

#[tokio::test]
async fn githubs_pages_become_one_list_oldest_first() {
    let link =
        |query, rel| format!(r#"<http://127.0.0.1/repositories/41/issues?{query}>; rel="{rel}""#);
    let fake = Fake::start([
        page(
            json!([github_pull_as_issue(9, "ready"), github_issue(8, "Ready")]),
            &format!("{}, {}", link("page=3", "last"), link("labels=ready&after=Y3Vy%3D", "next")),
        ),
        page(json!([github_issue(8, "Ready"), github_issue(2, "Ready")]), &link("page=1", "prev")),
    ]);

    let issues = fake.forge(GitHub).issues_labelled("ready").await.unwrap();

    assert_eq!(numbers(&issues), [2, 8, 9]);
    assert!(issues[2].is_pull && !issues[1].is_pull);
    assert_eq!(
        fake.lines(),
        [
            "GET /repos/acme/app/issues?state=open&labels=ready&per_page=100",
            "GET /repos/acme/app/issues?labels=ready&after=Y3Vy%3D",
        ]
    );
}

#[tokio::test]
async fn a_label_stays_text_in_the_query() {
    for (label, filter) in [("R&D #1 é+", "&labels=R%26D+%231+%C3%A9%2B"), ("yes, do", "")] {
        let fake = Fake::start([answer(200, json!([github_issue(1, label)]))]);

        let issues = fake.forge(GitHub).issues_labelled(label).await.unwrap();

        assert_eq!(numbers(&issues), [1]);
        let expected = format!("GET /repos/acme/app/issues?state=open{filter}&per_page=100");
        assert_eq!(fake.lines(), [expected]);
    }
}

#[tokio::test]
async fn giteas_issues_are_filtered_by_us_in_any_letter_case() {
    let all = json!([gitea_issue(3, "PRÊT"), gitea_issue(2, "bug"), gitea_issue(1, "prêt")]);
    let fake = Fake::start(vec![answer(200, all); 2]);
    let forge = fake.forge(Gitea);

    assert_eq!(numbers(&forge.issues_labelled("Prêt").await.unwrap()), [1, 3]);
    assert_eq!(forge.issues_labelled("unknown").await.unwrap(), []);
    assert_eq!(
        fake.lines()[0],
        "GET /api/v1/repos/acme/app/issues?state=open&type=issues&limit=50"
    );
}

#[tokio::test]
async fn a_closed_and_assigned_issue_with_no_body_is_read() {
    let mut reply = github_issue(5, "");
    reply["state"] = json!("closed");
    reply["labels"] = json!(["bug", { "name": "ready" }]);
    reply["assignees"] = json!([{ "login": "octocat" }]);
    let fake = Fake::start([answer(200, reply)]);

    let issue = fake.forge(GitHub).issue(5).await.unwrap();

    let expected = Issue {
        number: 5,
        title: "Found a bug".into(),
        body: String::new(),
        state: State::Done,
        labels: vec!["bug".into(), "ready".into()],
        is_assigned: true,
        url: "https://github.com/acme/app/issues/5".into(),
        ..Issue::default()
    };
    assert_eq!(issue, expected);
    assert_eq!(fake.lines(), ["GET /repos/acme/app/issues/5"]);
}

#[tokio::test]
async fn giteas_nulls_mean_unassigned_and_no_pull_request() {
    let fake = Fake::start([answer(200, gitea_issue(5, "bug"))]);
    let issue = fake.forge(Gitea).issue(5).await.unwrap();
    assert!(issue.state == State::Open && !issue.is_assigned && !issue.is_pull);
}
