//! What a program that the agent starts inherits from it, and what it does not.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::time::Duration;

use agb_git::REPOSITORY_VARS;
use agb_process::{Job, Limits};

use crate::Site;

/// Short enough for a stopped task to hand in its work within a drain's default grace.
const TERM_GRACE: Duration = Duration::from_secs(3);

/// Only the coordinator publishes, and no job steers the fleet that runs it.
const WITHHELD_VARS: [&str; 8] = [
    "AGB_ALLOW_DIRTY",
    "AGB_HOME",
    "GH_ENTERPRISE_TOKEN",
    "GH_TOKEN",
    "GITEA_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GITHUB_TOKEN",
    "OLDPWD",
];

impl Site {
    pub(crate) fn job(&self, program: &str, dir: &Path, time_limit: Duration) -> Job {
        let mut env: BTreeMap<OsString, OsString> = std::env::vars_os().collect();
        let memory_bytes = self.guards().job_memory_limit.map(|limit| limit.0);
        let (briefing, settings) = (self.briefing.borrow(), self.settings.borrow());
        // A CLI that saw the credit slots' key would use it in place of its subscription.
        let secrets =
            briefing.secret_vars.iter().map(String::as_str).chain(settings.credit_key_env());
        for name in secrets.chain(WITHHELD_VARS).chain(REPOSITORY_VARS) {
            env.remove(OsStr::new(name));
        }
        env.insert("PWD".into(), dir.into());
        Job {
            program: program.into(),
            args: Vec::new(),
            dir: dir.to_owned(),
            env,
            stdin: Vec::new(),
            holds_stdin: false,
            limits: Limits { total: time_limit, silence: None, memory_bytes, grace: TERM_GRACE },
        }
    }

    /// The variable that holds the key of the credit slots, and that key.
    pub(crate) fn credit_key(&self) -> Option<(String, String)> {
        let holder = self.settings.borrow().credit_key_env()?.to_owned();
        let key = std::env::var(&holder).ok().filter(|key| !key.trim().is_empty())?;
        Some((holder, key))
    }
}
