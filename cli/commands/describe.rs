//! `agbctl schema` and `agbctl completions`: agb described for editors and shells.

use agb_model::schema;
use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::output;
use crate::program::Exit;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum File {
    Plan,
    Sweep,
    Config,
}

pub(super) fn schema(file: File) -> Result<Exit> {
    let schema = match file {
        File::Plan => schema::plan(),
        File::Sweep => schema::sweep(),
        File::Config => schema::config(),
    };
    output::print(format!("{schema:#}\n")).map(|()| Exit::Success)
}

pub(super) fn completions(shell: Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut super::Args::command(), "agbctl", &mut script);
    output::print(script).map(|()| Exit::Success)
}
