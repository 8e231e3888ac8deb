//! Settings, where the token goes, and what a failure says.

use agb_forge::{App, Error};
use agb_model::ForgeKind::{GitHub, Gitea};
use serde_json::json;

use crate::fake::{Answer, Fake, TOKEN, answer, connect, page, redirect};

#[tokio::test]
async fn every_way_to_write_the_api_url_reaches_the_repository() {
    let clone_url = "https://forge.example/acme/app.git";
    for (dialect, written, api) in [
        (GitHub, "", ""),
        (GitHub, "/api/v3/", "/api/v3"),
        (Gitea, "/", "/api/v1"),
        (Gitea, "/api/v1/", "/api/v1"),
        (Gitea, "/git", "/git/api/v1"),
    ] {
        let reply = json!({ "id": 41, "full_name": "acme/app", "default_branch": "trunk", "clone_url": clone_url, "html_url": "" });
        let fake = Fake::start([answer(200, reply)]);
        let url = format!("{}{written}", fake.url());
        let forge = connect(dialect, &url, TOKEN).unwrap();

        let repository = forge.repository().await.unwrap();

        assert_eq!((&*repository.default_branch, &*repository.clone_url), ("trunk", clone_url));
        assert_eq!(fake.lines(), [format!("GET {api}/repos/acme/app")]);
        assert_eq!(fake.seen()[0].authorization, Some(format!("Bearer {TOKEN}")));
    }
}

#[tokio::test]
async fn bad_settings_are_refused() {
    let refusal = |url, token| connect(GitHub, url, token).err().unwrap();
    let good = "http://127.0.0.1";

    for url in ["", "127.0.0.1", "ftp://127.0.0.1", "http://a:b@127.0.0.1", "http://127.0.0.1?t=1"]
    {
        assert!(matches!(refusal(url, TOKEN), Error::BadApiUrl), "{url}");
    }
    let key = App::new(7, "-----BEGIN RSA PRIVATE KEY-----", &"acme/app".parse().unwrap());
    assert!(matches!(key, Err(Error::BadKey)));
    for token in ["", " ", "two\nlines", "é"] {
        assert!(matches!(refusal(good, token), Error::BadToken), "{token}");
    }
}

#[tokio::test]
async fn a_token_that_the_server_quotes_is_struck_from_the_error() {
    let fake = Fake::start([
        answer(401, json!({ "message": format!("no such token: {TOKEN}") })),
        answer(200, json!(TOKEN)),
    ]);
    let forge = fake.forge(Gitea);

    for _ in 0..2 {
        let error = forge.repository().await.unwrap_err();
        let shown = format!("{error} {error:?}");
        assert!(shown.contains("[token]") && !shown.contains(TOKEN), "{shown}");
        assert!(!error.is_transient());
    }
}

#[tokio::test]
async fn a_transient_failure_is_left_to_the_caller_to_retry() {
    for failure in [answer(502, json!({})), answer(429, json!({})), Answer::Lost] {
        let fake = Fake::start([failure]);
        let error = fake.forge(GitHub).repository().await.unwrap_err();
        assert!(error.is_transient(), "{error}");
        assert_eq!(fake.lines().len(), 1);
    }
}

#[tokio::test]
async fn neither_a_redirect_nor_a_link_leads_to_another_host() {
    let other = Fake::start([]);
    let fake = Fake::start([
        redirect(302, &format!("{}/login?state=private", other.url())),
        page(json!([]), &format!(r#"<{}/pulls?page=2>; rel="next""#, other.url())),
        answer(200, json!([])),
    ]);
    let forge = fake.forge(Gitea);

    let error = forge.repository().await.unwrap_err();
    forge.open_pulls().await.unwrap();

    assert!(error.to_string().contains(&format!("redirected to {}/login;", other.url())));
    assert_eq!(fake.lines()[2], "GET /api/v1/repos/acme/app/pulls?page=2");
    assert!(other.lines().is_empty());
}

#[tokio::test]
async fn a_list_without_end_is_an_error() {
    let endless = page(json!([]), r#"<http://127.0.0.1/pulls?page=2>; rel="next""#);
    let fake = Fake::start(vec![endless; 1000]);

    let error = fake.forge(GitHub).open_pulls().await.unwrap_err();

    assert!(matches!(error, Error::TooManyPages { limit, .. } if limit == fake.lines().len()));
}

#[tokio::test]
async fn a_link_that_cannot_be_read_does_not_end_the_list() {
    let fake = Fake::start([page(json!([]), r#"<http://[?page=2>; rel="next""#)]);

    let error = fake.forge(GitHub).open_pulls().await.unwrap_err();

    assert!(matches!(error, Error::Unreadable { .. }), "{error}");
}
