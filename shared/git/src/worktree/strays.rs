//! The untracked files that stay out of commits even where a project's ignore rules miss them.
//! Both lists are written as ignore rules, and apply in every folder.

use std::path::Path;

/// What setting a project up leaves. It stays in the worktree, as a cache.
const SET_UP_OUTPUT: [&str; 4] = ["node_modules", ".venv", ".env/", "__pycache__"];

const SECRETS: [&str; 8] =
    [".env", ".env.*", ".git-credentials", ".netrc", "id_dsa", "id_ecdsa", "id_ed25519", "id_rsa"];

/// The endings of files that only show what a secret file looks like.
const SAMPLE_ENDINGS: [&str; 4] = [".dist", ".example", ".sample", ".template"];

/// Options that make git ignore set-up output, whatever the project's own rules say.
pub(super) fn ignore_set_up_output() -> impl Iterator<Item = String> {
    SET_UP_OUTPUT.iter().map(|rule| format!("--exclude={rule}"))
}

/// Options that make git see the secrets that the project ignores, except inside ignored folders.
pub(super) fn reveal_secrets() -> impl Iterator<Item = String> {
    SECRETS.iter().map(|rule| format!("--exclude=!{rule}"))
}

pub(super) fn is_secret(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let fits = |rule: &&str| {
        rule.strip_suffix('*').map_or(name == *rule, |prefix| name.starts_with(prefix))
    };
    SECRETS.iter().any(fits) && !SAMPLE_ENDINGS.iter().any(|ending| name.ends_with(ending))
}
