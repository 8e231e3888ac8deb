//! `agbctl clumps`.

use std::path::Path;

use agb_git::Checkout;
use agb_model::text::{listing, one_line};
use agb_proto::v1::Clumps;
use anyhow::{Context, Result};

use super::frontier::Args;
use crate::connection::call_coordinator;
use crate::home::HomeArg;
use crate::program::Exit;
use crate::{output, settings};

pub(super) async fn execute(args: Args, home: &HomeArg) -> Result<Exit> {
    let clumps = match args.saved_issues()? {
        Some((path, text)) => {
            let checkout = Checkout::containing(Path::new(".")).await;
            let checkout = checkout.context("with --issues, run this in the project's checkout")?;
            let settings = settings::load(&home.path()?)?;
            agb_server::clumps_of_file(&text, &settings, args.repo.as_deref(), &checkout)
                .await
                .with_context(|| format!("could not work out the clumps of {}", path.display()))?
        }
        None => {
            let request = args.request().await;
            call_coordinator(&home.open()?, async |client| client.get_clumps(request.clone()).await)
                .await?
        }
    };
    args.format.print(&clumps, to_text)?;
    Ok(Exit::Success)
}

fn to_text(Clumps { mode, clumps, hubs }: &Clumps) -> String {
    let mut text = format!("Mode: {mode}\n");
    if clumps.is_empty() {
        return text + "No issue is ready.\n";
    }
    let rows = clumps.iter().map(|clump| {
        let tickets: Vec<_> = clump.tickets.iter().map(|number| format!("#{number}")).collect();
        let files =
            clump.files.as_ref().map_or("not known yet".to_owned(), |files| listing(&files.paths));
        [tickets.join(" "), one_line(&files, 500)]
    });
    text += &output::table(["ISSUES", "CLOSURE"], rows);
    text.extend(
        (!hubs.is_empty()).then(|| format!("Hubs: {}\n", one_line(&hubs.join(", "), 2000))),
    );
    text
}
