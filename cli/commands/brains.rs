//! `agbctl brains`: the plans that Antigravity has saved.

use std::path::PathBuf;
use std::{env, fs, io};

use agb_model::Timestamp;
use agb_model::text::{listing, one_line};
use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde_json::json;

use super::plan::MAX_SPEC_BYTES;
use crate::output::{self, Format};
use crate::program::Exit;
use crate::text_file;

const PLAN_FILE: &str = "implementation_plan.md";

#[derive(Serialize)]
struct Brain {
    id: String,
    title: String,
    modified: String,
    path: PathBuf,
}

pub(super) fn execute(format: Format) -> Result<Exit> {
    let (dir, brains) = all()?;
    format.print(&json!({ "brains": brains }), |_| {
        let row = |brain: &Brain| {
            [one_line(&brain.id, 200), output::time(&brain.modified), brain.title.clone()]
        };
        match brains.is_empty() {
            true => format!("No folder in {} has an {PLAN_FILE}.\n", dir.display()),
            false => output::table(["ID", "SAVED", "TITLE"], brains.iter().map(row)),
        }
    })?;
    Ok(Exit::Success)
}

/// Finds the file of the plan with this id, or of the only plan whose id starts with it.
pub(super) fn find(id: &str) -> Result<Option<PathBuf>> {
    let mut brains = all()?.1;
    let is_whole = brains.iter().any(|brain| brain.id == id);
    brains.retain(|brain| {
        if is_whole { brain.id == id } else { !id.is_empty() && brain.id.starts_with(id) }
    });
    if brains.len() > 1 {
        let ids: Vec<_> = brains.iter().map(|brain| &brain.id).collect();
        bail!("{id:?} could be any of {}", listing(&ids));
    }
    Ok(brains.pop().map(|brain| brain.path))
}

/// Returns Antigravity's folder and the plans in it, the newest first.
fn all() -> Result<(PathBuf, Vec<Brain>)> {
    let named = env::var_os("AGB_BRAIN_DIR").filter(|dir| !dir.is_empty()).map(PathBuf::from);
    let dir = named.or_else(|| Some(env::home_dir()?.join(".gemini/antigravity/brain")));
    let dir = dir.context("this user has no home folder; set AGB_BRAIN_DIR")?;
    let folders = match fs::read_dir(&dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok((dir, Vec::new())),
        folders => folders.with_context(|| format!("could not read {}", dir.display()))?,
    };
    let brains = folders.flatten().filter_map(|folder| {
        let path = folder.path().join(PLAN_FILE);
        let saved = path.metadata().ok().filter(fs::Metadata::is_file)?.modified().ok()?;
        let text = text_file::read(&path, MAX_SPEC_BYTES).unwrap_or("(cannot be read)".to_owned());
        let title = text.lines().find(|line| line.starts_with('#')).unwrap_or(&text);
        Some(Brain {
            id: folder.file_name().into_string().ok()?,
            title: one_line(title.trim_start_matches('#'), 80),
            modified: Timestamp::from(saved).to_string(),
            path: path.to_str()?.into(),
        })
    });
    let mut brains: Vec<_> = brains.collect();
    brains.sort_by(|a, b| (&b.modified, &a.id).cmp(&(&a.modified, &b.id)));
    Ok((dir, brains))
}
