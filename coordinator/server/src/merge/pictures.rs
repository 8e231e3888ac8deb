//! Showing a change's pictures on its pull request.

use std::collections::BTreeMap;

use agb_forge::Upload;
use agb_git::{Mirror, Push};
use agb_model::{Artifacts, Commit, Project, plain_file_name};
use anyhow::Result;
use minijinja::context;
use ring::digest::{SHA256, digest};
use serde::Serialize;

use crate::project::Access;
use crate::tracker::markdown;

const TEMPLATE: &str = include_str!("../../templates/pull-request-pictures.md");

#[derive(Serialize)]
struct Shown {
    name: String,
    address: String,
    is_recording: bool,
}

/// Puts the files on the forge, and returns the section that shows them.
pub(super) async fn publish(
    artifacts: &Artifacts,
    head: &Commit,
    number: u64,
    project: &Project,
    access: &Access,
    mirror: &Mirror,
) -> Result<String> {
    let mut left_out = artifacts.left_out.clone();
    let mut pairs = BTreeMap::<_, BTreeMap<_, _>>::new();
    let mut others = Vec::new();
    if let Some(commit) = &artifacts.commit {
        for (path, address) in addresses(artifacts, commit, number, project, access, mirror).await?
        {
            let Some(address) = address else {
                left_out.push(format!("{path}: it could not be put on the forge"));
                continue;
            };
            let (folder, name) = path.split_once('/').unwrap_or(("", path));
            let is_recording =
                Artifacts::media_type(name).is_some_and(|kind| kind.starts_with("video/"));
            let shown = Shown { name: name.to_owned(), address, is_recording };
            match folder {
                Artifacts::BEFORE | Artifacts::AFTER => {
                    _ = pairs.entry(name).or_default().insert(folder, shown)
                }
                _ => others.push(context! { folder, shown }),
            }
        }
    }
    markdown::render(
        ["", TEMPLATE, ""],
        context! { head, pairs, others, left_out },
        &access.secrets(),
    )
}

/// Where a forge takes no attachment, the files' commit is pushed to a ref that no clone fetches.
async fn addresses<'a>(
    artifacts: &'a Artifacts,
    commit: &Commit,
    number: u64,
    project: &Project,
    access: &Access,
    mirror: &Mirror,
) -> Result<Vec<(&'a str, Option<String>)>> {
    let forge = &access.forge;
    let repository = forge.repository().await?;
    let mut is_pushed = None;
    let mut addresses = Vec::new();
    for path in &artifacts.files {
        // An earlier primary may have had the files.
        let Ok(content) = mirror.read_bytes(commit, path).await else {
            addresses.push((path.as_str(), None));
            continue;
        };
        let name = plain_file_name(&format!(
            "{}-{path}",
            hex::encode(&digest(&SHA256, &content).as_ref()[..4])
        ));
        let media_type = Artifacts::media_type(path).unwrap_or_default();
        let mut address = None;
        if is_pushed.is_none() {
            address = forge
                .attach(&repository, number, Upload { name: &name, media_type, content })
                .await?;
        }
        if address.is_none() && is_pushed.is_none() {
            let name = format!("refs/agb/artifacts/{commit}");
            let pushed = mirror.push_ref(&access.remote(project), &name, commit, None).await?;
            is_pushed = Some(!matches!(pushed, Push::Refused(_)));
        }
        let in_commit = || forge.address_of_file(&repository, commit.as_str(), path);
        addresses.push((path, address.or((is_pushed == Some(true)).then(in_commit))));
    }
    Ok(addresses)
}
