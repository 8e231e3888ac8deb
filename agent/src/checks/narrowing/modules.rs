//! Narrows the runners of Python and JavaScript, which find test modules by their names. The modules
//! that are not concerned run no test, unless another file imports them.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use agb_git::Snapshot;
use agb_model::Parser;
use anyhow::Result;
use regex::Regex;

use super::{Concerned, Project, side_effects};
use crate::gates::Selection;
use crate::patterns::pattern;

/// How one language names and imports its test modules.
struct Conventions {
    /// Matches a test module's path. Its first group is the name by which it would be imported.
    module: Regex,
    /// Matches, in its first group, each such name that a line may import.
    imported: Regex,
    /// Every line that imports has one of these in it.
    keywords: &'static [&'static str],
    globs: &'static [&'static str],
    /// Where modules share a process, loading one can affect the others. So each is still loaded, with
    /// this at its end to hide its tests.
    hiding_text: Option<&'static str>,
}

static PYTHON: LazyLock<Conventions> = LazyLock::new(|| Conventions {
    module: pattern(r"(?:^|/)(test_\w*|\w+_test)\.py$"),
    imported: pattern(r"\b(test_\w*|\w+_test)\b"),
    keywords: &["import", "pytest_plugins"],
    globs: &["**/*.py"],
    // pytest collects nothing where `__test__` is false, and doctest wants it to be a dictionary.
    hiding_text: Some(
        "\n\n__test__ = {}\n\n\ndef load_tests(loader, *_):\n    return loader.suiteClass()\n",
    ),
});
static SCRIPT: LazyLock<Conventions> = LazyLock::new(|| Conventions {
    module: pattern(r"(?:^|/)([^/]+[-_.](?:test|spec)(?:-d)?)\.[cm]?[jt]sx?$"),
    imported: pattern(r#"/([^/'"`]+[-_.](?:test|spec)(?:-d)?)(?:\.[cm]?[jt]sx?)?['"`]"#),
    keywords: &["from", "import", "require"],
    globs: &["**/*.*js", "**/*.*ts", "**/*.jsx", "**/*.tsx"],
    hiding_text: None,
});

/// Python's tests share one process, so a changed module must do nothing new to it.
pub(super) async fn select_python(
    project: &Project<'_>,
    snapshot: &Snapshot,
) -> Result<Option<Concerned>> {
    let is_used = project.uses(Parser::Pytest) || project.uses(Parser::Unittest);
    if !is_used || project.files.iter().any(|file| side_effects::gains_any(file)) {
        return Ok(None);
    }
    let changed = project.files.iter().map(|file| file.path.clone()).collect();
    select(project, changed, &PYTHON, snapshot).await
}

/// These runners give each module a sandbox of its own, unless that is turned off. Mocha does not.
pub(super) async fn select_script(
    project: &Project<'_>,
    snapshot: &Snapshot,
) -> Result<Option<Concerned>> {
    let is_used =
        [Parser::Jest, Parser::Node, Parser::Vitest].into_iter().any(|runner| project.uses(runner));
    if !is_used || project.uses(Parser::Mocha) {
        return Ok(None);
    }
    let settings = ["**/package.json", "**/vite.config.*", "**/vitest.*"];
    let mentions = snapshot.lines("isolat", &settings).await?;
    if mentions.values().any(|lines| turns_isolation_off(lines))
        || project.gates.iter().any(|gate| turns_isolation_off(&gate.command))
    {
        return Ok(None);
    }
    // A snapshot belongs to the module that it is named for.
    let owner = |path: &str| match path.strip_suffix(".snap") {
        Some(module) => module.replace("__snapshots__/", ""),
        None => path.to_owned(),
    };
    let changed = project.files.iter().map(|file| owner(&file.path)).collect();
    select(project, changed, &SCRIPT, snapshot).await
}

fn turns_isolation_off(text: &str) -> bool {
    static SETTING: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bisolat(e|ion)\b"));
    SETTING.is_match(text)
}

async fn select(
    project: &Project<'_>,
    changed: BTreeSet<String>,
    conventions: &Conventions,
    snapshot: &Snapshot,
) -> Result<Option<Concerned>> {
    let mut imports = String::new();
    for keyword in conventions.keywords {
        imports.extend(snapshot.lines(keyword, conventions.globs).await?.into_values());
        let old_lines = project.files.iter().flat_map(|file| file.texts[0].lines());
        imports
            .extend(old_lines.filter(|line| line.contains(keyword)).flat_map(|line| [line, "\n"]));
    }
    let imported: HashSet<_> =
        conventions.imported.captures_iter(&imports).map(first_group).collect();
    let is_free_module = |path: &String| {
        conventions
            .module
            .captures(path)
            .is_some_and(|found| !imported.contains(first_group(found)))
    };
    if !changed.iter().all(is_free_module) {
        return Ok(None);
    }
    let others =
        project.paths.iter().filter(|path| is_free_module(path) && !changed.contains(*path));
    let mut selection = Selection::default();
    match conventions.hiding_text {
        Some(text) => selection.endings.extend(others.map(|path| (path.clone(), text))),
        None => selection.left_out.extend(others.cloned()),
    }
    Ok(Some(Concerned { old: selection.clone(), new: selection }))
}

fn first_group(found: regex::Captures<'_>) -> &str {
    found.extract::<1>().1[0]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_is_known_by_the_name_that_imports_it() {
        for (conventions, path, line) in [
            (&PYTHON, "tests/test_tax.py", "from tests.test_tax import Base"),
            (&PYTHON, "tax_test.py", "from . import tax_test, rates"),
            (&SCRIPT, "src/tax.test.ts", "} from './tax.test.js';"),
            (&SCRIPT, "__tests__/Tax-spec.jsx", r#"require("../Tax-spec")"#),
        ] {
            let name = conventions.module.captures(path).map(first_group).unwrap();
            assert_eq!(conventions.imported.captures(line).map(first_group), Some(name));
        }
        for helper in ["tests/conftest.py", "tests/base.py", "src/setupTests.js", "test-utils.ts"] {
            assert!(!PYTHON.module.is_match(helper) && !SCRIPT.module.is_match(helper), "{helper}");
        }
    }
}
