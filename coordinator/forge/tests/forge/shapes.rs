//! Replies, trimmed: GitHub's follow its OpenAPI description, and Gitea's are from a real 1.25.5.

use serde_json::{Value, json};

/// The id of `acme/app`.
const REPO_ID: u64 = 41;

pub(crate) fn github_issue(number: u64, label: &str) -> Value {
    json!({
        "id": 9000 + number,
        "node_id": "MDU6SXNzdWUx",
        "url": format!("https://api.github.com/repos/acme/app/issues/{number}"),
        "html_url": format!("https://github.com/acme/app/issues/{number}"),
        "number": number,
        "state": "open",
        "title": "Found a bug",
        "body": null,
        "labels": [{ "id": 208, "name": label, "color": "f29513", "description": null }],
        "assignee": null,
        "assignees": [],
    })
}

/// A pull request, as the endpoints for issues show it.
pub(crate) fn github_pull_as_issue(number: u64, label: &str) -> Value {
    let mut issue = github_issue(number, label);
    issue["pull_request"] =
        json!({ "url": null, "html_url": null, "diff_url": null, "patch_url": null });
    issue
}

pub(crate) fn github_pull(number: u64, head: &str) -> Value {
    let repo = json!({ "id": REPO_ID, "full_name": "acme/app" });
    json!({
        "id": 7000 + number,
        "url": format!("https://api.github.com/repos/acme/app/pulls/{number}"),
        "html_url": format!("https://github.com/acme/app/pull/{number}"),
        "number": number,
        "state": "open",
        "title": "Fix the bug",
        "body": "Closes #1",
        "head": { "label": format!("acme:{head}"), "ref": head, "sha": "6dcb09b", "repo": repo },
        "base": { "label": "acme:main", "ref": "main", "sha": "c3d0be4", "repo": repo },
    })
}

pub(crate) fn gitea_issue(number: u64, label: &str) -> Value {
    json!({
        "id": number,
        "url": format!("http://gitea.example/api/v1/repos/acme/app/issues/{number}"),
        "html_url": format!("http://gitea.example/acme/app/issues/{number}"),
        "number": number,
        "title": "Found a bug",
        "body": "",
        "labels": [{ "id": 1, "name": label, "exclusive": false, "color": "336699" }],
        "assignee": null,
        "assignees": null,
        "state": "open",
        "pull_request": null,
    })
}

pub(crate) fn gitea_pull(number: u64, head: &str) -> Value {
    let repo = json!({ "id": REPO_ID, "full_name": "acme/app" });
    json!({
        "id": 1,
        "url": format!("http://gitea.example/acme/app/pulls/{number}"),
        "html_url": format!("http://gitea.example/acme/app/pulls/{number}"),
        "number": number,
        "title": "Fix the bug",
        "body": "Closes #1",
        "state": "open",
        "head": { "label": head, "ref": head, "sha": "178dd69", "repo": repo },
        "base": { "label": "main", "ref": "main", "sha": "125721a", "repo": repo },
    })
}
