//! systemd and launchd: where each keeps a user's services, and how it is told of them.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use agb_model::text::one_line;
use anyhow::{Context, Result, ensure};
use minijinja::{Environment, context};

use crate::daemons::Daemon;
use crate::home::Home;
use crate::output;

/// How long launchd may take to let go of a service, which has 30 seconds to stop.
const UNLOAD_TRIES: u32 = 40;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub(super) enum Manager {
    Systemd,
    Launchd,
}

impl Manager {
    pub(super) const NATIVE: Self =
        if cfg!(target_os = "macos") { Self::Launchd } else { Self::Systemd };

    pub(super) fn file(self, daemon: Daemon) -> Result<PathBuf> {
        let file = match self {
            Self::Systemd => {
                dirs::config_dir().map(|it| it.join(format!("systemd/user/agb-{daemon}.service")))
            }
            Self::Launchd => dirs::home_dir()
                .map(|it| it.join(format!("Library/LaunchAgents/agb.{daemon}.plist"))),
        };
        file.context("this user has no home folder")
    }

    /// The text of the service's file. `path` is its `PATH`.
    pub(super) fn describe(
        self,
        daemon: Daemon,
        program: &Path,
        home: &Home,
        path: &str,
    ) -> Result<String> {
        let mut templates = Environment::new();
        templates.set_keep_trailing_newline(true);
        templates.add_filter("xml", |text: &str| {
            text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
        });
        templates.add_filter("quoted", |text: &str| {
            let escaped = text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            format!("\"{}\"", escaped.replace('%', "%%"))
        });
        let template = match self {
            Self::Systemd => include_str!("../../../deploy/systemd.service"),
            Self::Launchd => include_str!("../../../deploy/launchd.plist"),
        };
        let values = context! { daemon => daemon.to_string(), program, home => home.path(), path, log => daemon.log(home) };
        Ok(templates.render_str(template, values)?)
    }

    /// Starts the service from its file, or starts it again, and has it start by itself from now on.
    pub(super) fn start(self, daemon: Daemon) -> Result<()> {
        match self {
            Self::Systemd => {
                let unit = format!("agb-{daemon}.service");
                run("systemctl", &["--user", "daemon-reload"])?;
                run("systemctl", &["--user", "enable", &unit])?;
                run("systemctl", &["--user", "restart", &unit])?;
                if let Err(error) = run("loginctl", &["enable-linger"]) {
                    output::warn(format_args!(
                        "agb-{daemon} will stop when you log out, until you run `sudo loginctl enable-linger $USER`: {error:#}"
                    ));
                }
                Ok(())
            }
            Self::Launchd => {
                self.stop(daemon)?;
                run("launchctl", &["enable", &launchd_target(daemon)])?;
                run(
                    "launchctl",
                    &["bootstrap", &launchd_domain(), &self.file(daemon)?.to_string_lossy()],
                )
            }
        }
    }

    pub(super) fn stop(self, daemon: Daemon) -> Result<()> {
        match self {
            Self::Systemd => {
                run("systemctl", &["--user", "disable", "--now", &format!("agb-{daemon}.service")])
            }
            Self::Launchd => {
                // This fails if it is not loaded, and may return before it is gone.
                _ = run("launchctl", &["bootout", &launchd_target(daemon)]);
                let is_gone = |_| {
                    let is_loaded = run("launchctl", &["print", &launchd_target(daemon)]).is_ok();
                    is_loaded.then(|| std::thread::sleep(Duration::from_secs(1))).is_none()
                };
                ensure!((0..UNLOAD_TRIES).any(is_gone), "launchd did not stop agb-{daemon}");
                Ok(())
            }
        }
    }

    /// Where a person finds what the service printed.
    pub(super) fn log(self, daemon: Daemon, home: &Home) -> String {
        match self {
            Self::Systemd => format!("`journalctl --user -u agb-{daemon}`"),
            Self::Launchd => daemon.log(home).display().to_string(),
        }
    }
}

/// The login session, since only that can open the Keychain.
fn launchd_domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn launchd_target(daemon: Daemon) -> String {
    format!("{}/agb.{daemon}", launchd_domain())
}

fn run(program: &str, args: &[&str]) -> Result<()> {
    let done = Command::new(program).args(args).stdin(Stdio::null()).output();
    let done = done.with_context(|| format!("could not run {program}"))?;
    let complaint = one_line(&String::from_utf8_lossy(&done.stderr), 400);
    ensure!(done.status.success(), "`{program} {}` failed: {complaint}", args.join(" "));
    Ok(())
}
