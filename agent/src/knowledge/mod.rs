//! What a repository tells coding models: its guides, rules, skills and MCP servers.
//!
//! All of it is read from the base commit and never from a worktree, so nothing that a candidate or
//! an earlier round has changed gives orders. It reaches every CLI in the same way: the words in the
//! prompt, and the servers in the CLI's settings.

mod files;
mod front_matter;
mod guides;
mod servers;
mod skills;

use std::collections::{BTreeMap, BTreeSet};

use agb_git::Mirror;
use agb_model::{Commit, Globs};
use anyhow::Result;
use serde::Serialize;

pub(crate) use self::files::Files;
use self::guides::{Guide, GuideSet};
pub(crate) use self::servers::{Server, Transport};
use self::skills::Skill;

pub(crate) struct Knowledge {
    pub(crate) files: Files,
    skills: Vec<Skill>,
    servers: Vec<Server>,
    /// What is wrong with the files that declare servers.
    pub(crate) problems: Vec<String>,
}

/// What one call is told, for `prompts/knowledge.md`.
#[derive(Default, Serialize)]
pub(crate) struct PromptContext {
    base: String,
    guides: Vec<Guide>,
    /// The paths of the guides and rules whose text is left out.
    elsewhere: Vec<String>,
    skills: Vec<Skill>,
    #[serde(skip)]
    pub(crate) servers: Vec<Server>,
}

impl Knowledge {
    pub(crate) async fn read(mirror: &Mirror, base: &Commit) -> Result<Self> {
        let files = Files::list(mirror, base).await?;
        let skills = skills::find(&files).await?;
        let (servers, problems) = servers::find(&files).await?;
        Ok(Self { files, skills, servers, problems })
    }

    /// Returns the files that a scope covers, with the start of each glob, where new files will go.
    pub(crate) fn in_scope(&self, scope: &[String]) -> BTreeSet<String> {
        let Ok(globs) = Globs::new(scope) else { return BTreeSet::new() };
        let covered = self.files.paths().filter(|path| globs.matches(path)).map(str::to_owned);
        let as_paths = scope.iter().filter_map(|glob| files::join("", glob));
        covered.chain(as_paths).collect()
    }

    /// Returns the files and folders that `text` names by their paths.
    pub(crate) fn named_in(&self, text: &str) -> BTreeSet<String> {
        let is_gap = |letter: char| letter.is_whitespace() || "`'\"(),:;<>#*".contains(letter);
        let words = text.split(is_gap).map(|word| word.trim_end_matches(['.', '?', '!']));
        // A diff puts `b/` before its paths.
        let words = words.flat_map(|word| [Some(word), word.strip_prefix("b/")]).flatten();
        let paths = words.filter(|word| word.contains(['/', '.']));
        let is_known =
            |path: &String| self.files.has(path) || self.files.has_folder(files::folder_of(path));
        paths.filter_map(|word| files::join("", word)).filter(is_known).collect()
    }

    /// Returns what a call is told that concerns `paths`, in a worktree where `changed` differ from
    /// the base.
    pub(crate) async fn prompt_context(
        &self,
        paths: &BTreeSet<String>,
        changed: &BTreeSet<String>,
    ) -> Result<PromptContext> {
        let concerned = paths.union(changed).map(String::as_str).collect();
        let GuideSet { guides, elsewhere, .. } = guides::read(&self.files, &concerned).await?;
        let unchanged = self.servers.iter().filter(|server| !server.runs_any_of(changed));
        Ok(PromptContext {
            base: self.files.commit().to_string(),
            guides,
            elsewhere,
            skills: self.skills.iter().map(|skill| skill.given(changed)).collect(),
            servers: unchanged.cloned().collect(),
        })
    }

    /// Returns the guides and rules that import or link to any of `paths`, each with a text that
    /// does not.
    pub(crate) async fn guides_leading_to(
        &self,
        paths: &BTreeSet<String>,
    ) -> Result<BTreeMap<String, String>> {
        guides::leading_to(&self.files, paths).await
    }
}

impl PromptContext {
    /// Returns what this adds for a session that has been told `earlier`.
    pub(crate) fn beyond(&self, earlier: &Self) -> Self {
        let new = self.guides.iter().filter(|guide| !earlier.guides.contains(guide));
        let changed = self.skills.iter().filter(|skill| !earlier.skills.contains(skill));
        Self {
            base: self.base.clone(),
            guides: new.cloned().collect(),
            skills: changed.cloned().collect(),
            ..Self::default()
        }
    }
}
