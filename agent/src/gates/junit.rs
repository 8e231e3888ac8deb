//! The JUnit XML files that a gate writes.

use std::fs;
use std::path::{Path, PathBuf};

use agb_model::{Gate, Globs};
use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::Tests;

const MAX_FILE_BYTES: u64 = 64 << 20;

pub(super) struct Reports<'a> {
    worktree: &'a Path,
    /// The glob of the reports, relative to the worktree.
    glob: String,
}

impl<'a> Reports<'a> {
    /// Removes the reports that are there already, since an earlier run's or a committed one proves
    /// nothing.
    pub(super) fn cleared(worktree: &'a Path, gate: &Gate) -> Result<Option<Self>> {
        let Some(report) = &gate.report else { return Ok(None) };
        let reports = Self { worktree, glob: format!("./{}/{report}", gate.dir) };
        reports.files()?.iter().try_for_each(fs::remove_file)?;
        Ok(Some(reports))
    }

    pub(super) fn read(&self) -> Result<Tests> {
        let files = self.files()?;
        let mut tests = Tests::default();
        ensure!(!files.is_empty(), "there is none");
        for file in files {
            let mut add = || {
                ensure!(
                    file.metadata()?.len() <= MAX_FILE_BYTES,
                    "it is over {} MiB",
                    MAX_FILE_BYTES >> 20
                );
                add_cases(&String::from_utf8_lossy(&fs::read(&file)?), &mut tests)
            };
            add().with_context(|| file.file_name().unwrap_or_default().display().to_string())?;
        }
        Ok(tests)
    }

    /// Lists the reports. No link is followed, since the agent itself is in no sandbox.
    fn files(&self) -> Result<Vec<PathBuf>> {
        let globs = Globs::new(std::slice::from_ref(&self.glob))?;
        let parts = self.glob.split('/').take_while(|part| !part.contains(['*', '?', '[', '{']));
        let start: PathBuf = self.worktree.join(parts.collect::<PathBuf>()).components().collect();
        let on_the_way = |path: &Path| start.starts_with(path) || path.starts_with(&start);
        let walk =
            WalkDir::new(self.worktree).into_iter().filter_entry(|entry| on_the_way(entry.path()));
        let files =
            walk.flatten().filter(|file| file.file_type().is_file()).map(|file| file.into_path());
        let is_report = |path: &PathBuf| {
            let inside = path.strip_prefix(self.worktree).unwrap_or(path).to_string_lossy();
            globs.matches(&inside) && (*path == start || inside.ends_with(".xml"))
        };
        Ok(files.filter(is_report).collect())
    }
}

pub(super) fn add_cases(xml: &str, tests: &mut Tests) -> Result<()> {
    let document = roxmltree::Document::parse(xml)?;
    let root = document.root_element().tag_name().name();
    ensure!(root.starts_with("testsuite"), "it has <{root}> and no <testsuite>");
    for case in document.descendants().filter(|node| node.has_tag_name("testcase")) {
        let has = |tag: &str| case.children().any(|child| child.has_tag_name(tag));
        let status = match (has("failure") || has("error"), has("skipped")) {
            (true, _) => "failed",
            (false, true) => "skipped",
            (false, false) => "passed",
        };
        let name = ["classname", "name"].map(|key| case.attribute(key).unwrap_or_default());
        tests.count(status, 1);
        tests.name(status, &name.join("::"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use agb_model::TestCounts;

    use super::*;

    #[test]
    fn recorded_reports_add_up() {
        let reports = Reports {
            worktree: Path::new(env!("CARGO_MANIFEST_DIR")),
            glob: "recordings/*/*.xml".to_owned(),
        };
        let tests = reports.read().unwrap();
        assert_eq!(tests.counts, TestCounts { passed: 3, failed: 4, skipped: 4 });
        assert!(tests.failed.contains("tests.test_tax::test_stores"));
        assert!(tests.passed.contains(&"v/tax.test.mjs::tax > adds".to_owned()));
    }

    #[test]
    fn a_cut_off_or_foreign_file_is_not_zero_failures() {
        for xml in ["", "<testsuite><testcase", "<coverage/>"] {
            assert!(add_cases(xml, &mut Tests::default()).is_err(), "{xml}");
        }
    }
}
