//! Listing pull requests, and opening each exactly once.

use agb_forge::{Error, NewPull};
use agb_model::ForgeKind::{GitHub, Gitea};
use serde_json::{Value, json};

use crate::fake::{Answer, Fake, answer, redirect};
use crate::shapes::{gitea_pull, github_pull};

const HEAD: &str = "agb/issue-1";
const LOOK: &str = "GET /repos/acme/app/pulls?state=open&head=acme%3Aagb%2Fissue-1&per_page=100";
const CREATE: &str = "POST /repos/acme/app/pulls";

fn wanted() -> NewPull {
    NewPull {
        is_draft: false,
        head: HEAD.into(),
        base: "main".into(),
        title: "Fix the bug".into(),
        body: "Closes #1".into(),
    }
}

fn none() -> Answer {
    answer(200, json!([]))
}

fn with_head_in(repo: Value, mut pull: Value) -> Value {
    pull["head"]["repo"] = repo;
    pull
}

fn invalid(message: &str) -> Answer {
    let errors = json!([{ "resource": "PullRequest", "code": "custom", "message": message }]);
    answer(422, json!({ "message": "Validation Failed", "errors": errors }))
}

#[tokio::test]
async fn a_forks_branch_is_not_taken_for_one_of_ours() {
    let from_a_fork = with_head_in(json!({ "id": 77 }), github_pull(4, HEAD));
    let from_a_deleted_fork = with_head_in(Value::Null, github_pull(3, HEAD));
    let listed = json!([from_a_fork, from_a_deleted_fork, github_pull(2, HEAD)]);
    let fake = Fake::start([answer(200, listed)]);

    let pulls = fake.forge(GitHub).open_pulls().await.unwrap();

    let heads: Vec<_> = pulls.iter().map(|pull| (pull.link.number, pull.head.as_deref())).collect();
    assert_eq!(heads, [(2, Some(HEAD)), (3, None), (4, None)]);
}

#[tokio::test]
async fn a_pull_request_is_created_when_no_branch_of_ours_has_one() {
    let from_a_fork = with_head_in(json!({ "id": 77 }), gitea_pull(3, HEAD));
    let others = json!([from_a_fork, gitea_pull(2, "agb/issue-10")]);
    let fake = Fake::start([answer(200, others), answer(201, gitea_pull(4, HEAD))]);

    let pull = fake.forge(Gitea).open_pull(&wanted()).await.unwrap();

    assert_eq!(pull.link.number, 4);
    assert_eq!(fake.lines()[1], "POST /api/v1/repos/acme/app/pulls");
    let sent = json!({ "head": HEAD, "base": "main", "title": "Fix the bug", "body": "Closes #1" });
    assert_eq!(fake.seen()[1].body, sent);
}

#[tokio::test]
async fn an_edit_is_made_to_the_latest_text_and_sends_only_what_differs() {
    let with_body = |body: &str| {
        let mut pull = github_pull(2, HEAD);
        pull["body"] = json!(body);
        answer(200, pull)
    };
    let fake = Fake::start(["New.", "Old.", "Mine. Old.", ""].map(with_body));
    let forge = fake.forge(GitHub);

    for _ in 0..2 {
        forge.edit_pull(2, |title, body| (title.into(), body.replace("Old", "New"))).await.unwrap();
    }

    assert_eq!(fake.lines()[3], "PATCH /repos/acme/app/pulls/2");
    assert_eq!(fake.seen()[3].body, json!({ "body": "Mine. New." }));
}

#[tokio::test]
async fn a_write_that_took_effect_despite_its_answer_is_found_and_not_repeated() {
    for unclear in [
        Answer::Lost,
        answer(502, json!({})),
        answer(201, json!("half a reply")),
        invalid("A pull request already exists for acme:agb/issue-1."),
        answer(409, json!({ "message": "pull request already exists for these targets" })),
    ] {
        let fake = Fake::start([none(), unclear, answer(200, json!([github_pull(2, HEAD)]))]);
        assert_eq!(fake.forge(GitHub).open_pull(&wanted()).await.unwrap().link.number, 2);
        assert_eq!(fake.lines(), [LOOK, CREATE, LOOK]);
    }
}

#[tokio::test]
async fn a_write_that_had_no_effect_keeps_its_own_error() {
    for (failure, transient, words) in [
        (answer(502, json!({})), true, "502 Bad Gateway"),
        (invalid("No commits between main and agb/issue-1"), false, "No commits between"),
    ] {
        let fake = Fake::start([none(), failure, none()]);

        let error = fake.forge(GitHub).open_pull(&wanted()).await.unwrap_err();

        assert_eq!(error.is_transient(), transient, "{error}");
        assert!(error.to_string().contains(words), "{error}");
        assert_eq!(fake.lines(), [LOOK, CREATE, LOOK]);
    }
}

#[tokio::test]
async fn nothing_more_is_sent_after_a_rate_limit() {
    let limited = answer(403, json!({ "message": "You have exceeded a secondary rate limit." }));
    let fake = Fake::start([none(), limited]);

    let error = fake.forge(GitHub).open_pull(&wanted()).await.unwrap_err();

    assert!(matches!(error, Error::RateLimited { .. }), "{error}");
    assert_eq!(fake.lines(), [LOOK, CREATE]);
}

#[tokio::test]
async fn a_redirected_write_is_no_success() {
    for status in [301, 307] {
        let moved = redirect(status, "/repositories/41/pulls");
        let fake = Fake::start([none(), moved, answer(200, github_pull(2, HEAD))]);

        let error = fake.forge(GitHub).open_pull(&wanted()).await.unwrap_err();

        assert!(matches!(error, Error::Moved { .. }), "{error}");
        assert_eq!(fake.lines(), [LOOK, CREATE]);
    }
}
