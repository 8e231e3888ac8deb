//! `agbctl config`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use crate::output::{self, Format};
use crate::program::Exit;
use crate::settings;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Find the mistakes in a settings file
    Check {
        /// The file [default: agb.toml in the home]
        file: Option<PathBuf>,
        #[command(flatten)]
        format: Format,
    },
}

impl Command {
    pub(super) fn execute(self, home: &Path) -> Result<Exit> {
        let Self::Check { file, format } = self;
        let path = file.clone().unwrap_or_else(|| settings::path_in(home));
        let is_absent = file.is_none() && !settings::exists(&path);
        let text = if is_absent { String::new() } else { settings::read(&path)? };
        let parsed = settings::parse_in(home, &text)?;
        let errors: Vec<_> =
            parsed.as_ref().err().into_iter().flat_map(|error| error.problems()).collect();
        format.print(&json!({ "ok": parsed.is_ok(), "errors": errors }), |_| {
            errors.iter().for_each(output::error);
            let verdict = match (is_absent, parsed.is_ok()) {
                (true, _) => "does not exist, so the defaults apply",
                (false, true) => "is valid",
                (false, false) => "is invalid",
            };
            format!("{} {verdict}\n", path.display())
        })?;
        Ok(Exit::success_if(parsed.is_ok()))
    }
}
