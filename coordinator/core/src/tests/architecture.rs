//! The rules of the core's layout that the compiler cannot check, since it is all one crate.

use std::fs;
use std::path::{Path, PathBuf};

/// Each module may use only those before it.
const LAYERS: [&str; 15] = [
    "mutant", "accounts", "backoff", "context", "table", "explain", "fleet", "quota", "learn",
    "work", "tracker", "merge", "schedule", "status", "persist",
];

/// The source files of a module, each with its text.
fn sources(module: &str) -> Vec<(PathBuf, String)> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module);
    let files = match fs::read_dir(&path) {
        Ok(entries) => entries.map(|entry| entry.unwrap().path()).collect(),
        Err(_) => vec![path.with_extension("rs")],
    };
    files.into_iter().map(|file| (file.clone(), fs::read_to_string(file).unwrap())).collect()
}

#[test]
fn each_part_uses_only_the_parts_before_it() {
    for (height, module) in LAYERS.into_iter().enumerate() {
        for (file, text) in sources(module) {
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            for path in code.flat_map(|line| line.split("crate::").skip(1)) {
                let used = path.split(|letter: char| !letter.is_alphanumeric()).next().unwrap();
                assert!(LAYERS[..height].contains(&used), "{} uses crate::{path}", file.display());
            }
        }
    }
}

#[test]
fn every_module_has_a_layer_or_belongs_to_core_itself() {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap();
    let mut others: Vec<_> = entries
        .map(|entry| entry.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned())
        .collect();
    others.retain(|module| !LAYERS.contains(&module.as_str()));
    others.sort();
    assert_eq!(others, ["input", "lib", "queries", "route", "tests"]);
}
