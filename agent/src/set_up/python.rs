//! The set-up step that gives a Python project a virtual environment in its worktree.

use std::path::PathBuf;

use agb_model::Gates;
use anyhow::Result;

/// The environment's folder. Jobs find it activated, whoever has made it.
pub(crate) const ENV: &str = ".venv";

pub(super) const PROGRAM: &str = include_str!("python_env.py");

/// The line that runs [`PROGRAM`] from its standard input.
pub(super) fn command(arguments: &str, gates: &Gates) -> Result<String> {
    let Some(interpreter) = interpreter(gates) else {
        // The gates may well need none. If they do, they say so.
        return Ok(format!("mkdir -p {ENV}"));
    };
    Ok(format!("{} - {arguments}", shlex::try_quote(&interpreter.to_string_lossy())?))
}

/// The Python that the gates would have run in, whose packages the environment starts with.
fn interpreter(gates: &Gates) -> Option<PathBuf> {
    let of_pytest = || {
        let pytest = which::which("pytest").ok()?.canonicalize().ok()?;
        Some(pytest.with_file_name("python3")).filter(|python| python.exists())
    };
    let usual = || ["python3", "python"].into_iter().find_map(|name| which::which(name).ok());
    match gates.0.iter().any(|gate| gate.command.starts_with("pytest")) {
        true => of_pytest().or_else(usual),
        false => usual().or_else(of_pytest),
    }
}
