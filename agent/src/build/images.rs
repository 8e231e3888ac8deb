//! The images of a ticket, as files that its models can read.

use std::fs;
use std::path::Path;

use agb_model::Image;
use anyhow::Result;

use crate::AgentContext;
use crate::disk::scratch::Scratch;

/// A folder that lasts as long as the attempt, and is outside its worktrees.
pub(super) struct ImageFolder(Option<Scratch>);

impl ImageFolder {
    pub(super) fn write(agent: &AgentContext, images: &[Image]) -> Result<Self> {
        if images.is_empty() {
            return Ok(Self(None));
        }
        let folder = agent.scratches.make()?;
        for image in images {
            fs::write(folder.path().join(&image.name), &image.content)?;
        }
        Ok(Self(Some(folder)))
    }

    /// Returns `None` if the ticket has no image.
    pub(super) fn path(&self) -> Option<&Path> {
        self.0.as_ref().map(Scratch::path)
    }
}
