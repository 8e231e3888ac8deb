//! The set-up step that gives a Python project a virtual environment in its worktree.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use agb_model::Gates;
use tokio::task::block_in_place;

use crate::confinement::locate;
use crate::fault::Result;
use crate::job::shell::{Script, Shell};

/// The environment's folder. Jobs find it activated, whoever has made it.
pub(crate) const ENV: &str = ".venv";

pub(super) const PROGRAM: &str = include_str!("python_env.py");

/// Returns the line that runs [`PROGRAM`] from its standard input.
pub(super) async fn command(shell: &Shell<'_>, arguments: &str) -> Result<String> {
    let Some(interpreter) = interpreter(&shell.task.gates) else {
        // There is no Python. The gates may well need none, and if they do, they will fail and say
        // so.
        return Ok(format!("mkdir -p {ENV}"));
    };
    let start = format!("{} -", shlex::try_quote(&interpreter.to_string_lossy())?);

    // Only the agent can tell which of the folders that the owner imports from are of this project.
    let question = format!("{start} --paths");
    let script = Script { stdin: PROGRAM, ..Script::new(&question, Duration::from_mins(1)) };
    let (_, paths) = shell.run_quietly(script).await?;
    let paths = paths.lines().map(Path::new).filter(|path| path.is_absolute());
    let checkouts: BTreeSet<_> = block_in_place(|| {
        paths.filter_map(|path| shell.worktree.mirror().checkout_around(path)).collect()
    });
    let options: Vec<_> =
        checkouts.iter().map(|root| format!("--checkout={}", root.display())).collect();
    let options = shlex::try_join(options.iter().map(String::as_str))?;
    Ok(format!("{start} {arguments} {options}").trim_end().to_owned())
}

/// Has uv build again each package that has one of the `built` files, which are about to be removed.
/// It goes by the time of a package's manifest, and would not miss a compiled module.
pub(super) fn outdate_packages<'a>(
    root: &Path,
    built: impl Iterator<Item = &'a Path>,
) -> io::Result<()> {
    let folders: BTreeSet<_> = built.flat_map(|path| path.ancestors().skip(1)).collect();
    for folder in folders {
        for manifest in ["pyproject.toml", "setup.py"].map(|name| root.join(folder).join(name)) {
            if manifest.symlink_metadata().is_ok_and(|found| found.is_file()) {
                File::open(manifest)?.set_modified(SystemTime::now())?;
            }
        }
    }
    Ok(())
}

/// Rewrites a gate's command that names a program of another virtual environment, so that it uses
/// the worktree's own. The other environment would import the owner's install of the project.
pub(crate) fn with_own_environment(command: &str, worktree: &Path) -> String {
    match named_environment(command) {
        Some((written, _)) if worktree.join(ENV).join("pyvenv.cfg").exists() => {
            command.replace(&format!("{written}/"), "")
        }
        _ => command.to_owned(),
    }
}

/// Returns the `bin` folder of a virtual environment from which a command runs Python or pytest by
/// its full path, as it is written and as a path.
fn named_environment(command: &str) -> Option<(String, PathBuf)> {
    shlex::split(command)?.iter().find_map(|word| {
        let (written, program) = word.rsplit_once('/')?;
        let folder = locate(&written.replacen("$HOME/", "~/", 1))?;
        let is_python = program.starts_with("python") || program == "pytest";
        (is_python && folder.is_absolute() && folder.with_file_name("pyvenv.cfg").exists())
            .then(|| (written.to_owned(), folder))
    })
}

/// Returns the Python that the gates would have run in, whose packages the environment starts with.
fn interpreter(gates: &Gates) -> Option<PathBuf> {
    if let Some((_, folder)) = gates.0.iter().find_map(|gate| named_environment(&gate.command)) {
        return Some(folder.join("python"));
    }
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
