//! The install and test commands of a package or a workspace of npm, pnpm, Yarn or Bun.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{Manifests, Suggestion, all_of, quoted, strings};

const MANIFEST: &str = "package.json";
const PNPM_WORKSPACE: &str = "pnpm-workspace.yaml";

/// Each lockfile with its manager and command. The first wins, unless `packageManager` names another.
const LOCKFILES: [(&str, &str, &str); 6] = [
    ("pnpm-lock.yaml", "pnpm", "pnpm install --frozen-lockfile"),
    ("yarn.lock", "yarn", "yarn install --frozen-lockfile"),
    ("bun.lock", "bun", "bun install --frozen-lockfile"),
    ("bun.lockb", "bun", "bun install --frozen-lockfile"),
    ("npm-shrinkwrap.json", "npm", "npm ci"),
    ("package-lock.json", "npm", "npm ci"),
];

const DEPENDENCIES: [&str; 4] =
    ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"];

/// This matches a script that starts the scripts of a workspace's members.
static DELEGATES: LazyLock<Regex> = LazyLock::new(|| {
    let flags = r"(npm|pnpm|bun)\b[^&|;]* (-r|-F|-w|-ws|--recursive|--filter|--workspaces?)\b";
    let tools = r"yarn workspaces?|turbo|nx|lerna|lage|moon|rush|wireit|wsrun";
    Regex::new(&format!(r"\b({flags}|({tools})\b)")).expect("a valid pattern")
});

struct Workspace<'a> {
    base: &'a Manifests,
    root: Value,
    members: Vec<Member>,
}

struct Member {
    dir: String,
    manifest: Value,
}

/// Whether a package has a test script.
#[derive(PartialEq)]
enum Tests {
    None,
    /// It has the script that `npm init` writes, which always fails.
    Placeholder,
    Real,
}

/// Returns the command that installs what a lockfile pins.
pub(in crate::project) fn install_locked(base: &Manifests) -> Option<Suggestion> {
    let (file, _, command) = Workspace::of(base).lockfile()?;
    Some((command.to_owned(), file))
}

/// Returns the install command for a project that commits no lockfile, as libraries often do. It is
/// given even if there is no dependency yet, since a ticket may add the first.
pub(in crate::project) fn install_unlocked(base: &Manifests) -> Option<Suggestion> {
    let workspace = Workspace::of(base);
    let command = match workspace.manager() {
        "npm" => "npm install --no-package-lock".to_owned(),
        "pnpm" => "pnpm install --no-frozen-lockfile".to_owned(),
        other => format!("{other} install"),
    };
    (base.has(MANIFEST) || !workspace.members.is_empty()).then(|| (command, workspace.source()))
}

/// Returns the command that runs the tests of the root package and of all members.
pub(in crate::project) fn test(base: &Manifests) -> Option<Suggestion> {
    let workspace = Workspace::of(base);
    let has_own = tests_of(&workspace.root) == Tests::Real;
    let has_more = workspace.members_with(Tests::Real).next().is_some();
    let tests = if has_more && !(has_own && workspace.root_tests_members()) {
        workspace.test_all(has_own)
    } else if has_own {
        workspace.run(None, "test")
    } else {
        return None;
    };
    let command = match workspace.build() {
        Some(build) if tests.contains(';') => format!("{build} || exit; {tests}"),
        Some(build) => format!("{build} && {tests}"),
        None => tests,
    };
    Some((command, workspace.source()))
}

fn tests_of(manifest: &Value) -> Tests {
    match manifest["scripts"]["test"].as_str().map(str::trim) {
        None | Some("") => Tests::None,
        Some(script) if script.contains("no test specified") => Tests::Placeholder,
        Some(_) => Tests::Real,
    }
}

impl<'a> Workspace<'a> {
    fn of(base: &'a Manifests) -> Self {
        let read = |file: &str| serde_json::from_str::<Value>(base.text(file)).unwrap_or_default();
        let mut workspace = Self { base, root: read(MANIFEST), members: Vec::new() };
        let listed = &workspace.root["workspaces"];
        let globs = match workspace.manager() {
            "pnpm" => {
                let settings = serde_yaml_ng::from_str::<Value>(base.text(PNPM_WORKSPACE));
                strings(&settings.unwrap_or_default()["packages"])
            }
            _ => strings(listed.get("packages").unwrap_or(listed)),
        };
        let member = |dir: String| Member { manifest: read(&format!("{dir}/{MANIFEST}")), dir };
        workspace.members = base.members(MANIFEST, &globs).into_iter().map(member).collect();
        workspace
    }

    fn named_manager(&self) -> Option<&'static str> {
        let named = self.root["packageManager"].as_str()?.split('@').next()?;
        LOCKFILES.iter().map(|(_, manager, _)| *manager).find(|manager| *manager == named)
    }

    fn lockfile(&self) -> Option<(&'static str, &'static str, &'static str)> {
        let present = LOCKFILES.into_iter().filter(|(file, ..)| self.base.has(file));
        present.min_by_key(|(_, manager, _)| Some(*manager) != self.named_manager())
    }

    fn manager(&self) -> &'static str {
        let usual = if self.base.has(PNPM_WORKSPACE) { "pnpm" } else { "npm" };
        self.lockfile().map(|(_, manager, _)| manager).or(self.named_manager()).unwrap_or(usual)
    }

    fn source(&self) -> &'static str {
        if self.manager() == "pnpm" && !self.members.is_empty() { PNPM_WORKSPACE } else { MANIFEST }
    }

    fn members_with(&self, tests: Tests) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(move |member| tests_of(&member.manifest) == tests)
    }

    /// Returns the root's test script, and those of the root's other scripts that it names.
    fn root_test_lines(&self) -> Vec<&str> {
        let mut unread = vec!["pretest", "test", "posttest"];
        let mut seen = BTreeSet::new();
        let mut lines = Vec::new();
        while let Some(name) = unread.pop() {
            if let Some(line) = self.root["scripts"][name].as_str().filter(|_| seen.insert(name)) {
                unread.extend(line.split([' ', ';', '&', '"', '\'']));
                lines.push(line);
            }
        }
        lines
    }

    /// Whether the root's test script is sure to run the members' tests. In doubt they run twice,
    /// which costs time, where leaving them out would cost the verdict.
    fn root_tests_members(&self) -> bool {
        let has_projects = self.root["jest"]["projects"].is_array()
            || self.base.files.iter().any(|file| {
                file.starts_with("vitest.workspace.")
                    || file.contains(".config.") && self.base.text(file).contains("projects:")
            });
        self.root_test_lines().into_iter().any(|line| {
            let commands = || line.split(['&', ';', '|']);
            commands().any(|command| DELEGATES.is_match(command) && command.contains("test"))
                || has_projects && (line.contains("jest") || line.contains("vitest"))
        })
    }

    fn test_all(&self, with_root: bool) -> String {
        let root = if with_root { " --include-workspace-root" } else { "" };
        let untested: Vec<_> = self.members_with(Tests::Placeholder).collect();
        let option = |name: &str, value: &str| format!(" {}", quoted(&format!("--{name}={value}")));
        match self.manager() {
            "npm" if untested.is_empty() => format!("npm test --workspaces --if-present{root}"),
            "npm" => {
                let tested = self.members_with(Tests::Real);
                let named: String = tested.map(|member| option("workspace", &member.dir)).collect();
                format!("npm test{named}{root}")
            }
            "pnpm" => {
                let mut excluded: Vec<_> =
                    untested.iter().map(|member| format!("!./{}", member.dir)).collect();
                // With a filter, pnpm no longer leaves the root out by itself.
                excluded.extend((!excluded.is_empty() && !with_root).then(|| "!{.}".to_owned()));
                let excluded: String =
                    excluded.iter().map(|filter| option("filter", filter)).collect();
                format!("pnpm --recursive --no-bail --workspace-concurrency=1{root}{excluded} test")
            }
            _ => {
                let members = self.members_with(Tests::Real).map(Some);
                let packages = with_root.then_some(None).into_iter().chain(members);
                all_of(&packages.map(|member| self.run(member, "test")).collect::<Vec<_>>())
            }
        }
    }

    /// Returns the command that runs a script of a member, or of the root.
    fn run(&self, member: Option<&Member>, script: &str) -> String {
        match (self.manager(), member.map(|member| quoted(&member.dir))) {
            // `bun test` is Bun's own runner.
            ("bun", None) => format!("bun run {script}"),
            (manager, None) => format!("{manager} {script}"),
            ("npm", Some(dir)) => format!("npm run {script} --workspace={dir}"),
            ("pnpm", Some(dir)) => format!("pnpm --dir={dir} run {script}"),
            ("bun", Some(dir)) => format!("bun run --cwd={dir} {script}"),
            (manager, Some(dir)) => format!("{manager} --cwd={dir} run {script}"),
        }
    }

    /// Returns the command that builds the members which others import, and of which a fresh clone
    /// has only the sources.
    fn build(&self) -> Option<String> {
        let builds_itself =
            |line: &&str| ["build", "turbo", "nx "].iter().any(|word| line.contains(word));
        if self.root_test_lines().iter().any(builds_itself) {
            return None;
        }
        let mut order = Vec::new();
        let mut seen = BTreeSet::new();
        let tested = self.members_with(Tests::Real).map(|member| &member.manifest);
        for manifest in tested.chain([&self.root]) {
            self.add_needs(manifest, &mut order, &mut seen);
        }
        let unbuilt = order.into_iter().filter(|member| self.is_unbuilt(member));
        let builds: Vec<_> = unbuilt.map(|member| self.run(Some(member), "build")).collect();
        (!builds.is_empty()).then(|| builds.join(" && "))
    }

    /// Adds the members that `manifest` depends on, each after those that it depends on in turn.
    fn add_needs<'b>(
        &'b self,
        manifest: &Value,
        order: &mut Vec<&'b Member>,
        seen: &mut BTreeSet<&'b str>,
    ) {
        for member in &self.members {
            let name = member.manifest["name"].as_str().unwrap_or_default();
            if DEPENDENCIES.iter().any(|kind| manifest[kind].get(name).is_some())
                && seen.insert(&member.dir)
            {
                self.add_needs(&member.manifest, order, seen);
                order.push(member);
            }
        }
    }

    /// Returns whether a member's `build` script makes the file that others import, and installing
    /// the member does not.
    fn is_unbuilt(&self, Member { dir, manifest }: &Member) -> bool {
        let mut entry = manifest.get("exports").unwrap_or(&manifest["main"]);
        while let Some(inner) =
            [".", "import", "require", "default"].iter().find_map(|key| entry.get(key))
        {
            entry = inner;
        }
        let is_missing = entry.as_str().is_some_and(|file| {
            let start = format!("{dir}/{}", file.trim_start_matches("./"));
            !self.base.files.iter().any(|path| path.starts_with(&start))
        });
        is_missing
            && manifest["scripts"]["build"].is_string()
            && manifest["scripts"]["prepare"].is_null()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TESTED: &str = r#"{"scripts": {"test": "jest"}}"#;
    const PNPM: &str = "pnpm --recursive --no-bail --workspace-concurrency=1";

    fn command(root: &str, more: &[(&str, &str)]) -> Option<String> {
        let root =
            format!("\u{feff}{{\"workspaces\": [\"./p/*\", \"!p/old\"], \"scripts\": {{{root}}}}}");
        let usual = [
            (MANIFEST, root.as_str()),
            ("p/old/package.json", TESTED),
            ("p/a/x/package.json", TESTED),
        ];
        test(&Manifests::of(&[&usual, more].concat())).map(|(command, _)| command)
    }

    #[test]
    fn the_members_are_tested_unless_the_roots_script_is_sure_to_do_it() {
        let all = "npm test --workspaces --if-present";
        let both = &format!("{all} --include-workspace-root");
        for (root, expected) in [
            ("", all),
            (r#""test": "echo \"Error: no test specified\" && exit 1""#, all),
            (r#""test": "node --test test/""#, both),
            (r#""test": "mocha -r esm""#, both),
            (r#""test": "npm run lint -ws && mocha""#, both),
            (r#""test": "npm run test -ws""#, "npm test"),
            (r#""test": "npm run all", "all": "turbo run test""#, "npm test"),
        ] {
            assert_eq!(command(root, &[("p/a/package.json", TESTED)]).unwrap(), expected, "{root}");
        }
        assert_eq!(command("", &[("p/a/package.json", "{}")]), None);
        let projects = [("p/a/package.json", TESTED), ("vitest.config.ts", "projects: ['p/*']")];
        assert_eq!(command(r#""test": "vitest run""#, &projects).unwrap(), "npm test");
    }

    #[test]
    fn each_manager_gets_its_own_command_and_leaves_out_placeholders() {
        let placeholder = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
        let members = [
            ("p/a b/package.json", TESTED),
            ("p/b/package.json", placeholder),
            ("p/c/package.json", TESTED),
        ];
        for (file, expected) in [
            (("package-lock.json", ""), "npm test '--workspace=p/a b' --workspace=p/c".to_owned()),
            (
                (PNPM_WORKSPACE, "# Ours\r\npackages:\r\n  - 'p/*'\r\n"),
                format!("{PNPM} '--filter=!./p/b' '--filter=!{{.}}' test"),
            ),
            (
                ("yarn.lock", ""),
                "yarn --cwd='p/a b' run test || red=1; yarn --cwd=p/c run test || red=1; exit ${red-0}".to_owned(),
            ),
        ] {
            assert_eq!(command("", &[&members[..], &[file]].concat()).unwrap(), expected);
        }
    }

    #[test]
    fn the_manager_that_the_project_names_wins_over_a_stale_lockfile() {
        let root = (MANIFEST, r#"{"packageManager": "npm@11.0.0"}"#);
        let base = Manifests::of(&[root, ("yarn.lock", ""), ("package-lock.json", "")]);
        assert_eq!(install_locked(&base).unwrap().0, "npm ci");
    }
}
