//! The keys that say how jobs are sandboxed.

use crate::words::worded;

worded! {
    SandboxMode {
        /// A machine that has no sandbox gets no work.
        Auto = "auto",
        /// An agent that has no sandbox does not start.
        Required = "required",
        Off = "off",
    }
}

worded! {
    Network {
        /// A call may reach its model's service, the project's registries, and `hosts`.
        Closed = "closed",
        Open = "open",
    }
}

/// The sandbox keys of one settings file.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Confinement {
    pub sandbox: Option<SandboxMode>,
    /// Further variables that jobs inherit. A trailing `*` matches any rest of a name.
    pub pass_env: Vec<String>,
    /// Further paths that jobs may read.
    pub readable: Vec<String>,
    /// Further paths that jobs may write.
    pub writable: Vec<String>,
}

impl Confinement {
    /// Combines a machine's own keys with its coordinator's. The lists are joined.
    pub fn over(self, fallback: &Self) -> Self {
        Self {
            sandbox: self.sandbox.or(fallback.sandbox),
            pass_env: [self.pass_env, fallback.pass_env.clone()].concat(),
            readable: [self.readable, fallback.readable.clone()].concat(),
            writable: [self.writable, fallback.writable.clone()].concat(),
        }
    }

    pub fn mode(&self) -> SandboxMode {
        self.sandbox.unwrap_or(SandboxMode::Auto)
    }
}

pub(super) fn check(confinement: &Confinement) -> impl Iterator<Item = String> {
    let lists = [("readable", &confinement.readable), ("writable", &confinement.writable)];
    lists.into_iter().flat_map(|(key, paths)| {
        paths.iter().filter_map(move |path| {
            let mistake = match is_rooted(path) {
                false => "must start with `/` or `~/`",
                true if path.contains('*') => "cannot be a pattern; name the folder itself",
                true => return None,
            };
            Some(format!("agent.{key}: {path:?} {mistake}"))
        })
    })
}

/// The message for a wrong entry of `secrets`. It does not quote the entry, which might be the
/// secret itself.
pub(crate) const SECRET_FORM: &str =
    "must be a path that starts with `/` or `~/`, or the name of a variable";

pub(crate) fn is_secret_entry(entry: &str) -> bool {
    let is_variable = entry.starts_with(|first: char| first.is_ascii_alphabetic())
        && entry.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    is_rooted(entry) || is_variable
}

fn is_rooted(path: &str) -> bool {
    path.starts_with('/') || path.starts_with("~/")
}
