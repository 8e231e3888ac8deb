//! Python's imports.
//!
//! `sys.path` is not known, so a module is looked for from the root, from `src`, from each folder
//! above the importing file that is no package, and from the folder that holds each top package.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;
use std::sync::LazyLock;

use agb_model::text::pattern;
use regex::Regex;

use crate::{folder_of, resolve};

/// Matches strings, comments and line continuations.
static NO_CODE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?s)"""(?:\\.|.)*?"""|'{3}(?:\\.|.)*?'{3}|"(?:\\.|[^"\n])*"|'(?:\\.|[^'\n])*'|#[^\n]*|\\\r?\n"#,
    )
});
static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?m)(?:^\u{feff}?|[;:])[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import\b[ \t]*(\([^)]*\)|[^;\n]*)",
    )
});

/// Returns a pair of a source file and an imported file for each import.
pub(crate) fn edges<'a>(
    files: &BTreeSet<String>,
    sources: &'a BTreeMap<String, String>,
) -> Vec<(&'a str, String)> {
    let is_package = |folder: &str| files.contains(&format!("{folder}/__init__.py"));
    let packages = files.iter().filter_map(|file| file.strip_suffix("/__init__.py"));
    let package_roots = packages.map(folder_of).filter(|folder| !is_package(folder));
    let package_roots: BTreeSet<_> = package_roots.chain(["", "src"]).collect();

    let mut edges = Vec::new();
    for (source, text) in sources {
        let folder = folder_of(source);
        let above = successors(Some(folder), |child| (!child.is_empty()).then(|| folder_of(child)));
        let roots: Vec<_> = above
            .filter(|ancestor| !is_package(ancestor))
            .chain(package_roots.iter().copied())
            .collect();
        for module in modules(text) {
            let name = module.trim_start_matches('.');
            let dots = module.len() - name.len();
            let path = name.replace('.', "/");
            let file_in = |root: &str| {
                let path = resolve(root, &("../".repeat(dots.saturating_sub(1)) + &path))?;
                let forms = ["/__init__.py", ".py", ".pyi"].map(|ending| path.clone() + ending);
                forms.into_iter().find(|file| files.contains(file))
            };
            let file = if dots > 0 {
                file_in(folder)
            } else {
                roots.iter().find_map(|root| file_in(root))
            };
            edges.extend(file.map(|file| (source.as_str(), file)));
        }
    }
    edges
}

/// Returns the dotted names that may be modules. In `from a import b`, both `a` and `a.b` may be.
fn modules(text: &str) -> Vec<String> {
    let mut modules = Vec::new();
    for import in IMPORT.captures_iter(&NO_CODE.replace_all(text, " ")) {
        let names = import[2].trim_matches(['(', ')']).split(',');
        let names = names.filter_map(|name| name.split_whitespace().next());
        let from = import.get(1).map_or("", |from| from.as_str());
        let dot = if from.is_empty() || from.ends_with('.') { "" } else { "." };
        modules.extend(names.map(|name| format!("{from}{dot}{name}")));
        if !from.is_empty() {
            modules.push(from.to_owned());
        }
    }
    modules
}
