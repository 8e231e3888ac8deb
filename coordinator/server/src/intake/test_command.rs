//! A project's test command, for one that names no gate, from the files at the top of its base.

use agb_git::Mirror;
use agb_model::Commit;
use anyhow::Result;

/// A file, a text that it must hold, and the command that this suggests. The first match wins.
const SIGNS: [(&str, &str, &str); 10] = [
    ("Cargo.toml", "", "cargo test"),
    ("go.mod", "", "go test ./..."),
    ("Package.swift", "", "swift test"),
    ("pnpm-lock.yaml", "", "pnpm test"),
    ("yarn.lock", "", "yarn test"),
    ("package.json", "\"test\"", "npm test"),
    ("uv.lock", "pytest", "uv run pytest"),
    ("pytest.ini", "", "pytest"),
    ("pyproject.toml", "pytest", "pytest"),
    ("Makefile", "\ntest:", "make test"),
];

/// The command, and the file that suggested it.
pub(super) async fn find(
    mirror: &Mirror,
    tip: &Commit,
) -> Result<Option<(&'static str, &'static str)>> {
    for (file, sign, command) in SIGNS {
        if mirror.read_file(tip, file).await?.is_some_and(|text| format!("\n{text}").contains(sign))
        {
            return Ok(Some((command, file)));
        }
    }
    Ok(None)
}
