//! The install and test commands of a project or a workspace of uv's.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Manifests, Suggestion, all_of, quoted, strings};

const MANIFEST: &str = "pyproject.toml";
const LOCKFILE: &str = "uv.lock";
/// The extras and dependency groups that hold what tests need.
const FOR_TESTS: [&str; 3] = ["test", "testing", "tests"];

/// The keys under `tool.uv` that say where packages come from.
const ORIGINS: [&str; 6] =
    ["index", "sources", "index-url", "extra-index-url", "find-links", "no-index"];

struct Workspace<'a> {
    base: &'a Manifests,
    root: Value,
    /// Each member's folder and manifest.
    members: Vec<(String, Value)>,
}

/// Returns the install command. `is_run` says whether a gate at the top of the repository runs uv.
pub(in crate::project) fn install(base: &Manifests, is_run: bool) -> Option<Suggestion> {
    let workspace = Workspace::of(base);
    if !(workspace.is_bound_to_uv() || is_run && workspace.can_sync()) {
        return None;
    }
    let locked = if base.has(LOCKFILE) { " --locked" } else { "" };
    Some((format!("uv sync{locked}{}", workspace.options()), workspace.source()))
}

pub(in crate::project) fn test(base: &Manifests) -> Option<Suggestion> {
    let workspace = Some(Workspace::of(base))
        .filter(|workspace| workspace.is_bound_to_uv() || !workspace.members.is_empty())?;
    let has_pytest = base.text(LOCKFILE).contains("name = \"pytest\"")
        || workspace.manifests().any(|manifest| {
            let lists =
                [&manifest["project"], &manifest["dependency-groups"], &manifest["tool"]["uv"]];
            lists.into_iter().any(names_pytest)
        });
    let runs = match workspace.separate_runs() {
        Some(runs) if runs.len() == 1 => all_of(&runs),
        Some(runs) => format!("sh -c {}", quoted(&all_of(&runs))),
        None => "pytest".to_owned(),
    };
    has_pytest.then(|| (format!("uv run{} {runs}", workspace.options()), workspace.source()))
}

/// Whether a list of requirements somewhere in `value` has pytest, or a plug-in that brings it.
fn names_pytest(value: &Value) -> bool {
    match value {
        Value::Object(table) => table.values().any(names_pytest),
        list => strings(list).iter().any(|need| need.to_lowercase().starts_with("pytest")),
    }
}

fn is_test(file: &str) -> bool {
    let name = file.rsplit('/').next().unwrap_or(file);
    name.starts_with("test_") && name.ends_with(".py") || name.ends_with("_test.py")
}

fn is_in(file: &str, dir: &str) -> bool {
    file.strip_prefix(dir).is_some_and(|rest| rest.starts_with('/'))
}

impl<'a> Workspace<'a> {
    fn of(base: &'a Manifests) -> Self {
        let root = base.toml(MANIFEST);
        let listed = &root["tool"]["uv"]["workspace"];
        let excluded = strings(&listed["exclude"]).into_iter().map(|glob| format!("!{glob}"));
        let globs: Vec<_> = strings(&listed["members"]).into_iter().chain(excluded).collect();
        let member = |dir: String| (dir.clone(), base.toml(&format!("{dir}/{MANIFEST}")));
        let members: Vec<_> = base.members(MANIFEST, &globs).into_iter().map(member).collect();
        Self { base, root, members }
    }

    fn can_sync(&self) -> bool {
        self.root["project"].is_object() || !self.members.is_empty()
    }

    /// Whether another installer would take other versions, or ask another index.
    fn is_bound_to_uv(&self) -> bool {
        let has_origins =
            |manifest: &Value| ORIGINS.iter().any(|key| !manifest["tool"]["uv"][key].is_null());
        let has_settings = self.base.has("uv.toml") || self.manifests().any(has_origins);
        self.base.has(LOCKFILE) || has_settings && self.can_sync() && !self.base.has("poetry.lock")
    }

    fn source(&self) -> &'static str {
        if self.base.has(LOCKFILE) { LOCKFILE } else { MANIFEST }
    }

    fn manifests(&self) -> impl Iterator<Item = &Value> {
        self.members.iter().map(|(_, manifest)| manifest).chain([&self.root])
    }

    /// Returns the options that have uv install every member, and what the tests need beyond the
    /// `dev` group.
    fn options(&self) -> String {
        let mut lists = Vec::new();
        for manifest in self.manifests() {
            let extras = &manifest["project"]["optional-dependencies"];
            for (option, table) in [("group", &manifest["dependency-groups"]), ("extra", extras)] {
                let named = table.as_object().into_iter().flatten();
                lists.extend(
                    named.map(|(name, needs)| (option, name.as_str(), names_pytest(needs))),
                );
            }
        }
        let is_default = |option: &str, name: &str| (option, name) == ("group", "dev");
        let has_pytest = lists.iter().any(|&(option, name, has_pytest)| {
            has_pytest && (is_default(option, name) || FOR_TESTS.contains(&name))
        });
        // If no usual list brings pytest, another that does is used, such as the extra `dev`.
        let fallback = lists
            .iter()
            .filter(|(_, _, brings_pytest)| *brings_pytest && !has_pytest)
            .min_by_key(|(_, name, _)| *name != "dev");
        let wanted = lists.iter().filter(|(_, name, _)| FOR_TESTS.contains(name)).chain(fallback);
        let wanted: BTreeSet<_> =
            wanted.map(|(option, name, _)| format!(" --{option} {}", quoted(name))).collect();
        let members = (!self.members.is_empty()).then(|| " --all-packages".to_owned());
        members.into_iter().chain(wanted).collect()
    }

    /// Returns one run of pytest for each package that has tests, if a single run would not do. A
    /// single run reads only the root's settings, and cannot import two modules of one name.
    fn separate_runs(&self) -> Option<Vec<String>> {
        let tests: Vec<_> = self.base.files.iter().filter(|file| is_test(file)).collect();
        let tested: Vec<_> = self
            .members
            .iter()
            .filter(|(dir, _)| tests.iter().any(|file| is_in(file, dir)))
            .collect();
        let has_settings = |(dir, manifest): &&(String, Value)| {
            manifest["tool"]["pytest"].is_object() || self.base.has(&format!("{dir}/pytest.ini"))
        };
        let settings = [MANIFEST, "pytest.ini", "setup.cfg", "tox.ini"]
            .map(|file| self.base.text(file))
            .concat();
        let paths =
            settings.split_once("testpaths").and_then(|(_, rest)| rest.split([']', '=']).nth(1));
        let is_passed_over = |(dir, _): &&(String, Value)| {
            let every_sibling =
                format!("{}/*", dir.rsplit_once('/').map_or("", |(parent, _)| parent));
            let words = paths.map(|paths| paths.split([' ', '\n', '\r', ',', '[', '"', '\'']));
            words.is_some_and(|mut words| {
                !words.any(|path| {
                    let path = path.trim_end_matches('/');
                    path == dir
                        || is_in(dir, path)
                        || is_in(path, dir)
                        || path.starts_with(&every_sibling)
                })
            })
        };
        let has_name_clash = !settings.contains("importlib") && self.has_clashing_modules();
        if tested.is_empty()
            || !(has_name_clash
                || tested.iter().any(has_settings)
                || tested.iter().any(is_passed_over))
        {
            return None;
        }
        let has_own = tests.iter().any(|file| !tested.iter().any(|(dir, _)| is_in(file, dir)));
        let ignored = tested.iter().map(|(dir, _)| format!(" --ignore={}", quoted(dir)));
        // What looks like a test of the root's may be a sample, and status 5 says that none was found.
        let own = has_own.then(|| format!("pytest{} || [ $? = 5 ]", ignored.collect::<String>()));
        let members = tested.iter().map(|(dir, _)| format!("pytest {}", quoted(dir)));
        Some(own.into_iter().chain(members).collect())
    }

    /// Whether two packages have tests that pytest imports by the same top name.
    fn has_clashing_modules(&self) -> bool {
        let packages: BTreeSet<_> =
            self.base.files.iter().filter_map(|file| file.strip_suffix("/__init__.py")).collect();
        let modules = self.base.files.iter().filter(|file| is_test(file));
        let tops: BTreeSet<_> = modules
            .map(|file| {
                let mut top = file.as_str();
                while let Some((parent, _)) =
                    top.rsplit_once('/').filter(|(parent, _)| packages.contains(parent))
                {
                    top = parent;
                }
                top
            })
            .collect();
        let names: BTreeSet<_> = tops.iter().map(|top| top.rsplit('/').next()).collect();
        names.len() < tops.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOT: &str = "[tool.uv.workspace]\nmembers = ['p/*']\nexclude = ['p/old']\n\
        [dependency-groups]\ndev = ['pytest>=8']\n";

    #[test]
    fn what_the_tests_need_is_installed_wherever_it_is_declared() {
        for (manifest, options) in [
            ("[dependency-groups]\ndev = ['pytest']\ndocs = ['sphinx']", ""),
            ("[dependency-groups]\ndev = ['pytest']\ntests = ['httpx']", " --group tests"),
            ("[project.optional-dependencies]\nall = ['pytest']\ndev = ['PyTest']", " --extra dev"),
        ] {
            let base = Manifests::of(&[(MANIFEST, manifest), (LOCKFILE, "")]);
            assert_eq!(install(&base, false).unwrap().0, format!("uv sync --locked{options}"));
            assert_eq!(test(&base).unwrap().0, format!("uv run{options} pytest"));
        }
    }

    #[test]
    fn a_project_with_no_lockfile_is_synced_if_it_has_uvs_indexes_or_a_gate_runs_uv() {
        for (manifest, other_file, is_run, is_synced) in [
            ("[project]\n[[tool.uv.index]]\nurl = 'x'", "a", false, true),
            ("[project]\n[tool.uv.sources]\nrates = { path = 'x' }", "a", false, true),
            ("[project]", "uv.toml", false, true),
            ("[project]", "a", true, true),
            ("[project]", "a", false, false),
            ("[tool.ruff]", "uv.toml", true, false),
        ] {
            let found = install(&Manifests::of(&[(MANIFEST, manifest), (other_file, "")]), is_run);
            assert_eq!(found, is_synced.then(|| ("uv sync".to_owned(), MANIFEST)), "{manifest}");
        }
    }

    #[test]
    fn members_get_runs_of_their_own_only_if_one_run_would_miss_or_confuse_their_tests() {
        let apart = "sh -c 'pytest p/a || red=1; pytest p/b || red=1; exit ${red-0}'";
        let paths = |paths: &str| format!("{ROOT}[tool.pytest.ini_options]\ntestpaths = {paths}");
        for (root, more, expected) in [
            (ROOT.to_owned(), &[][..], "pytest"),
            (paths("['tests', 'p/*/tests']"), &[], "pytest"),
            (paths("[\n  'p',\n]"), &[], "pytest"),
            (paths("['tests']"), &[], apart),
            (ROOT.to_owned(), &[("p/b/tests/test_a.py", "")], apart),
            (
                ROOT.to_owned(),
                &[("p/a/tests/__init__.py", ""), ("p/b/tests/__init__.py", "")],
                apart,
            ),
            (ROOT.to_owned(), &[("p/b/pytest.ini", "")], apart),
        ] {
            let usual = [
                (MANIFEST, root.as_str()),
                ("p/a/pyproject.toml", ""),
                ("p/a/tests/test_a.py", ""),
                ("p/b/pyproject.toml", ""),
                ("p/b/tests/test_b.py", ""),
                ("p/untested/pyproject.toml", ""),
            ];
            let (command, _) = test(&Manifests::of(&[&usual, more].concat())).unwrap();
            assert_eq!(command, format!("uv run --all-packages {expected}"), "{root} {more:?}");
        }
    }
}
