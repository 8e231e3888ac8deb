//! `agbctl dashboard`.

use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};

use agb_model::MemberRole;
use agb_proto::v1::GetDashboardRequest;
use anyhow::Result;

use crate::connection::call_coordinator;
use crate::home::Home;
use crate::output::{self, Format};
use crate::program::Exit;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Only print its address, with the token
    #[arg(long)]
    print_url: bool,
    /// Make a new token, and shut out whoever has the old one
    #[arg(long)]
    new_token: bool,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        let request = GetDashboardRequest { new_token: self.new_token };
        let access =
            call_coordinator(home, async |client| client.get_dashboard(request).await).await?;
        self.format.print(&access, |access| format!("{}\n", access.url))?;
        if home.membership(MemberRole::Operator)?.is_some() {
            output::say("That is its address as the coordinator's own machine sees it.");
        } else if !self.print_url && !self.format.json {
            open(&access.url);
        }
        Ok(Exit::Success)
    }
}

/// Opens a browser if a person is at the terminal. A failure is ignored, as the address is printed.
pub(super) fn open(url: &str) {
    if io::stdout().is_terminal() {
        let mut opener = Command::new(if cfg!(target_os = "macos") { "open" } else { "xdg-open" });
        _ = opener
            .arg(url)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
    }
}
