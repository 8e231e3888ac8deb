//! The folder `$AGB_ARTIFACTS`, in which a job may leave pictures and recordings of its work.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use agb_model::text::one_line;
use agb_model::{Artifacts, Secrets, plain_file_name};
use agb_process::Job;
use walkdir::WalkDir;

/// No more entries than this are looked at, and no more of them are named as left out.
const MAX_ENTRIES: usize = 1000;
const MAX_NOTES: usize = 10;

pub(crate) struct ArtifactFolder(PathBuf);

/// What one or more jobs have left.
#[derive(Debug, Clone, Default)]
pub(crate) struct Harvest {
    pub(crate) files: BTreeMap<String, Vec<u8>>,
    /// One line for each file that is not kept.
    pub(crate) left_out: Vec<String>,
}

impl ArtifactFolder {
    /// Makes the folder inside a job's `scratch`, and tells the job of it.
    pub(crate) fn offer(job: &mut Job, scratch: &Path) -> std::io::Result<Self> {
        let path = scratch.join("artifacts");
        fs::create_dir(&path)?;
        job.env.insert("AGB_ARTIFACTS".into(), path.clone().into());
        Ok(Self(path))
    }

    /// Reads what the job has left. No link is followed, since it could lead out of the sandbox.
    pub(crate) fn harvest(self, secrets: &Secrets) -> Harvest {
        let mut harvest = Harvest::default();
        let entries = WalkDir::new(&self.0).follow_root_links(false).sort_by_file_name();
        for entry in entries.min_depth(1).into_iter().flatten().take(MAX_ENTRIES) {
            let path = entry.path().strip_prefix(&self.0).unwrap_or(entry.path()).to_string_lossy();
            let name = plain_file_name(&secrets.mask(&path));
            let size = entry.metadata().map_or(0, |file| file.len());
            if entry.file_type().is_dir() {
                continue;
            } else if !entry.file_type().is_file() || Artifacts::media_type(&name).is_none() {
                harvest.leave_out(&name, "it is no picture or recording");
            } else if harvest.check_room(&name, usize::try_from(size).unwrap_or(usize::MAX)) {
                match fs::read(entry.path()) {
                    Ok(content) if secrets.mask_bytes(&content) != content => {
                        harvest.leave_out(&name, "it has what looks like a secret")
                    }
                    Ok(content) => harvest.add(name, content),
                    Err(error) => harvest.leave_out(&name, &error.to_string()),
                }
            }
        }
        harvest
    }
}

impl Harvest {
    pub(crate) fn is_empty(&self) -> bool {
        self.files.is_empty() && self.left_out.is_empty()
    }

    /// Adds the files of `other`, as far as there is room. Those that are in no folder go in `folder`.
    pub(crate) fn absorb(&mut self, folder: &str, other: Self) {
        for (name, content) in other.files {
            let path = if name.contains('/') { name } else { format!("{folder}/{name}") };
            if self.check_room(&path, content.len()) {
                self.add(path, content);
            }
        }
        self.left_out.extend(other.left_out);
        self.left_out.truncate(MAX_NOTES);
    }

    pub(crate) fn leave_out(&mut self, name: &str, why: &str) {
        if self.left_out.len() < MAX_NOTES {
            self.left_out.push(one_line(&format!("{name}: {why}"), 300));
        }
    }

    fn add(&mut self, name: String, content: Vec<u8>) {
        match self.files.contains_key(&name) {
            true => self.leave_out(&name, "another file has the same name"),
            false => _ = self.files.insert(name, content),
        }
    }

    /// Says whether a further file fits, and notes it as left out if not.
    fn check_room(&mut self, name: &str, size: usize) -> bool {
        let used: usize = self.files.values().map(Vec::len).sum();
        let fits = self.files.len() < Artifacts::MAX_FILES && size <= Artifacts::MAX_BYTES - used;
        if !fits {
            let limit =
                format!("{} files and {} MiB", Artifacts::MAX_FILES, Artifacts::MAX_BYTES >> 20);
            self.leave_out(name, &format!("it is over the limit of {limit} in all"));
        }
        fits
    }
}
