//! The keys of `[agent]` that say how far its jobs are shut in.

use crate::words::worded;

worded! {
    SandboxMode {
        /// Where there is one that works.
        Auto = "auto",
        Required = "required",
        Off = "off",
    }
}

/// What one settings file says.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Confinement {
    pub sandbox: Option<SandboxMode>,
    /// Further variables that jobs inherit. A `*` at the end of one stands for any rest.
    pub pass_env: Vec<String>,
    /// Further paths that jobs may write.
    pub writable: Vec<String>,
}

impl Confinement {
    /// A machine's own keys with its coordinator's. The lists add up.
    pub fn over(self, fallback: &Self) -> Self {
        Self {
            sandbox: self.sandbox.or(fallback.sandbox),
            pass_env: [self.pass_env, fallback.pass_env.clone()].concat(),
            writable: [self.writable, fallback.writable.clone()].concat(),
        }
    }

    pub fn mode(&self) -> SandboxMode {
        self.sandbox.unwrap_or(SandboxMode::Auto)
    }
}

pub(super) fn check(confinement: &Confinement) -> impl Iterator<Item = String> {
    let relative =
        confinement.writable.iter().filter(|it| !it.starts_with('/') && !it.starts_with("~/"));
    relative.map(|path| format!("agent.writable: {path:?} must start with `/` or `~/`"))
}
