//! Resolves paths on the owner's machine, as settings and agb's own tables write them.

use std::path::{Path, PathBuf};

/// Returns the owner's home, by its real path.
pub(crate) fn owners_home() -> Option<PathBuf> {
    locate("$HOME")?.canonicalize().ok()
}

/// Resolves a path that may start with `~/`, with `$VARIABLE`, or with `${VARIABLE:-path}`. Returns
/// `None` if it needs a variable that is not set.
pub(crate) fn locate(place: &str) -> Option<PathBuf> {
    let variable =
        |name: &str| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    if let Some(rest) = place.strip_prefix("~/") {
        return Some(variable("HOME")?.join(rest));
    }
    let Some(rest) = place.strip_prefix("${") else {
        return place.strip_prefix('$').map_or(Some(Path::new(place).to_owned()), variable);
    };
    let ((name, default), rest) =
        rest.split_once('}').and_then(|(inside, rest)| Some((inside.split_once(":-")?, rest)))?;
    let start = variable(name).or_else(|| locate(default))?;
    Some(start.join(rest.trim_start_matches('/')).components().collect())
}
