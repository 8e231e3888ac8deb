//! A repository's skills. A model is told what each is for, and reads the one that it needs.

use std::collections::BTreeSet;

use agb_model::text::one_line;
use anyhow::Result;
use serde::Serialize;

use super::files::{Files, folder_of, within};
use super::front_matter::FrontMatter;
use crate::coding_cli;

const MAX_SKILLS: usize = 100;
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 500;

#[derive(Clone, PartialEq, Serialize)]
pub(super) struct Skill {
    name: String,
    description: String,
    /// The path of its `SKILL.md`.
    path: String,
    /// Whether the worktree's copy of its folder differs from the base's.
    is_changed: bool,
}

impl Skill {
    pub(super) fn given(&self, changed: &BTreeSet<String>) -> Self {
        let is_changed = changed.iter().any(|path| within(folder_of(&self.path), path).is_some());
        Self { is_changed, ..self.clone() }
    }
}

pub(super) async fn find(files: &Files) -> Result<Vec<Skill>> {
    let mut skills = Vec::new();
    let mut seen = BTreeSet::new();
    let mut folders = coding_cli::gather(|cli| cli.project.skill_folders);
    folders.sort();
    let mut manifests = files.inside(&folders).await?;
    manifests.retain(|(_, path)| path.ends_with("/SKILL.md"));
    manifests.truncate(MAX_SKILLS * folders.len());
    for (owner, path) in &manifests {
        let Some(document) = files.read(path).await? else { continue };
        let matter = FrontMatter::of(&document.text);
        let folder_name = folder_of(path).rsplit('/').next().unwrap_or_default();
        let name = Some(matter.text("name")).filter(|name| !name.is_empty());
        let name = one_line(name.as_deref().unwrap_or(folder_name), MAX_NAME_CHARS);
        // Such a skill, say one that deploys, is only for a person to start.
        let is_manual = matter.text("disable-model-invocation") == "true";
        // A repository often has a copy of each skill for each CLI.
        if seen.insert((owner, name.clone())) && !is_manual {
            let description = one_line(&matter.text("description"), MAX_DESCRIPTION_CHARS);
            skills.push(Skill { name, description, path: document.path, is_changed: false });
        }
    }
    skills.truncate(MAX_SKILLS);
    Ok(skills)
}
