//! Runs the gates as the base defines them, on a change that defines them anew.

use agb_model::Commit;
use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;

use super::Change;
use super::change::File;
use super::protected::{PACKAGE_RUNNERS, Protection};
use crate::fault::Result;
use crate::gates::{GateRun, GateRunner};

/// Returns the gate that fails with the base's version of `files`, in a way that it does not in the
/// candidate's own `runs`.
pub(super) async fn find_failure(
    runner: &mut GateRunner<'_>,
    change: &Change,
    files: &[(&File, Protection)],
    runs: &[GateRun],
) -> Result<Option<GateRun>> {
    if files.is_empty() {
        return Ok(None);
    }
    runner.assignment.log_note("running the base's gates on the new code");
    let commit = without(runner, change, files).await?;
    runner.confirmed_new_failure(&commit, None, runs).await
}

/// Makes a commit with all of the change but what it does to the gates through `files`.
async fn without(
    runner: &GateRunner<'_>,
    change: &Change,
    files: &[(&File, Protection)],
) -> Result<Commit> {
    let mirror = runner.mirror();
    let mut undone = Vec::new();
    let mut packages = Vec::new();
    for (file, protection) in files {
        let texts = match protection {
            Protection::PackageScripts => mirror.texts(&file.versions).await?,
            _ => Default::default(),
        };
        match with_old_scripts(texts) {
            Some(text) => packages.push((file.path.clone(), text)),
            None => undone.push(std::path::Path::new(&file.path)),
        }
    }
    // A link may have taken the place of a folder that such a file is in.
    let kept = change.paths().filter(|path| !undone.iter().any(|file| file.starts_with(path)));
    let commit = mirror.with_only(&change.commit, kept.cloned().collect()).await?;
    Ok(mirror.with_texts(&commit, packages).await?)
}

/// Returns a new `package.json` with the old one's scripts and runner settings. Its dependencies
/// stay, since they must agree with the lockfile.
fn with_old_scripts(texts: [String; 2]) -> Option<String> {
    let [old, mut new] = texts;
    for key in ["scripts"].into_iter().chain(PACKAGE_RUNNERS) {
        let wanted = value_of(&old, key)?.map(|place| &old[place]);
        match (value_of(&new, key)?, wanted) {
            (Some(place), wanted) => new.replace_range(place, wanted.unwrap_or("{}")),
            (None, Some(wanted)) => new = new.replacen('{', &format!("{{\"{key}\": {wanted},"), 1),
            (None, None) => {}
        }
    }
    Some(new)
}

/// Finds a member's value in a JSON object. The outer `None` says that `json` is no object.
fn value_of(json: &str, key: &str) -> Option<Option<std::ops::Range<usize>>> {
    let parsed = jsonc_parser::parse_to_ast(json, &Default::default(), &Default::default());
    let Value::Object(object) = parsed.ok()?.value? else { return None };
    // Of several members with one name, npm takes the last.
    let member = object.properties.iter().rfind(|member| member.name.as_str() == key);
    Some(member.map(|member| member.value.start()..member.value.end()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_gets_its_old_scripts_and_keeps_the_rest() {
        let old = r#"{"scripts": {"test": "jest"}, "mocha": {"a": 1}}"#;
        let new = r#"{"z": 1, "scripts": {"test": "true"}, "jest": {"testMatch": []}, "a": 2}"#;
        assert_eq!(
            with_old_scripts([old, new].map(str::to_owned)).unwrap(),
            r#"{"mocha": {"a": 1},"z": 1, "scripts": {"test": "jest"}, "jest": {}, "a": 2}"#
        );
        assert_eq!(with_old_scripts([old, ""].map(str::to_owned)), None);
    }
}
