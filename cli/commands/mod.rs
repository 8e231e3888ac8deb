//! `agbctl`, one file for each command.

mod add;
mod agents;
mod auto;
mod backup;
mod brains;
mod breaker;
mod burn;
mod cancel;
mod clumps;
mod config;
mod dashboard;
mod demo;
mod describe;
mod doctor;
mod frontier;
mod handover;
pub(crate) mod help;
mod inbox;
mod init;
mod join;
mod join_token;
mod leases;
mod lessons;
mod logs;
mod plan;
mod pool;
mod preflight;
mod probe;
mod project;
mod rehearse;
mod report;
mod review;
mod run;
mod scan;
mod scanner;
mod service;
mod status;
mod sweep;
mod ticket_ops;
mod triage;
mod validate;
mod why;

use std::path::PathBuf;

use anyhow::Result;

use crate::home::HomeArg;
use crate::output::Format;
use crate::program::Exit;

/// Drains a queue of tickets with coding CLIs. Start with `agbctl demo`.
#[derive(clap::Parser)]
#[command(name = "agbctl", version, help_template = help::template(), after_help = AFTER_HELP)]
pub(crate) struct Args {
    #[command(flatten)]
    home: HomeArg,
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "`agbctl help COMMAND` describes one command.\n\
    Exit status: 0 done, 1 could not do the job, 2 ran and the verdict is bad.";

/// A new command also needs a place in [`help::GROUPS`].
#[derive(clap::Subcommand)]
enum Command {
    /// Run a plan on a scratch project, with no account
    Demo(demo::Args),
    /// Write a starting agb.toml, from this checkout
    Init(init::Args),
    /// Add a project, or create its labels
    #[command(subcommand)]
    Project(project::Command),
    /// Check this machine, the fleet and the projects
    Doctor(doctor::Args),
    /// Judge a project's last merged changes as if agb had built them, with no model
    Rehearse(rehearse::Args),
    /// Run a plan, or resume it
    Run(run::Args),
    /// Do one operation to each of many targets, or resume that
    Sweep(sweep::Args),
    /// Work off a project's labelled issues, until the rest need a person
    Burn(burn::BurnArgs),
    /// Build one issue to a pull request
    Build(burn::BuildArgs),
    /// File an issue and build it to a pull request, or with no forge build it in this checkout
    Add(add::Args),
    /// Scan the trackers now, or preview that
    Scan(scan::Args),
    /// Show a project's labelled issues in the order of dispatch, and what each waits for
    Frontier(frontier::Args),
    /// Show which of the ready issues a burn would build together, and which files they share
    Clumps(frontier::Args),
    /// Add a late issue to a running burn
    Admit(ticket_ops::AdmitArgs),
    /// Find every mistake in a plan
    Validate(validate::Args),
    /// Find the cycles, overlaps and gaps in a plan
    Preflight(preflight::Args),
    /// Have a model compile a spec into a plan
    Plan(plan::Args),
    /// List the plans that Antigravity has saved
    Brains(Format),
    /// Have a model convert one of those, and print the plan
    ImportBrain(plan::ImportArgs),
    /// Review a diff for correctness, security, tests and contracts
    Review(review::Args),
    /// Say which open issues are ready for an agent
    Triage(triage::Args),
    /// Show the agents, pools, runs and tickets
    Status(status::Args),
    /// List what waits for you, in the order that frees the most work
    Inbox(Format),
    /// Open the dashboard in a browser
    Dashboard(dashboard::Args),
    /// Sum up what landed, what failed, where the time went and what it cost
    Report(report::Args),
    /// List, add or forget what agb has learnt, or propose it for AGENTS.md
    Lessons(lessons::Args),
    /// Show where a ticket stands, and how it got there
    Why(why::Args),
    /// Show what a ticket's builders and gates printed
    Logs(logs::Args),
    /// Show the live leases, or follow their stream
    Leases(leases::Args),
    /// Give up on a ticket, or stop a run
    Cancel(cancel::Args),
    /// Start a ticket afresh, or from your own branch
    Retry(ticket_ops::RetryArgs),
    /// Put a ticket's latest work on a new branch in this checkout
    Checkout(handover::CheckoutArgs),
    /// Give a ticket's builder a message, before any more of its work is published
    Tell(ticket_ops::TellArgs),
    /// Allow the changes in tickets' pull requests to merge
    Approve(ticket_ops::ApproveArgs),
    /// Take back approvals whose merges have not started
    Unapprove(ticket_ops::TicketsArg),
    /// Close waiting tickets' pull requests, or else their issues
    Close(ticket_ops::TicketsArg),
    /// Consent to the change that a ticket is waiting with
    Allow(ticket_ops::TicketsArg),
    /// Answer the question that a ticket is parked on
    Answer(ticket_ops::AnswerArgs),
    /// Show, pause or resume the standing scans
    #[command(subcommand)]
    Scanner(scanner::Command),
    /// Show or clear the failure breaker
    #[command(subcommand)]
    Breaker(breaker::Command),
    /// Show or end the stops that reverts have put on merging without approval
    #[command(subcommand)]
    Auto(auto::Command),
    /// Drain, pause or resume dispatch
    #[command(subcommand)]
    Pool(pool::Command),
    /// Measure how many calls at once a model really serves. This spends a little quota
    Probe(probe::Args),
    /// Show the machines, or revoke one
    Agents(agents::Args),
    /// Make a token with which another machine joins
    JoinToken(join_token::Args),
    /// Enrol this machine with the coordinator that made a token
    Join(join::Args),
    /// Forget the coordinator that this machine has joined
    Leave,
    /// Write the store, the certificate authority and the settings to a file, also while agb runs
    Backup {
        /// Where to. Only an earlier backup is replaced
        file: PathBuf,
    },
    /// Put a backup in the place of this home's store, and start a new term
    Restore {
        /// What `agbctl backup` wrote
        file: PathBuf,
    },
    /// Run the daemons under launchd or systemd
    #[command(subcommand)]
    Service(service::Command),
    /// Check agb.toml
    #[command(subcommand)]
    Config(config::Command),
    /// Print a file's JSON Schema, for an editor
    Schema {
        /// The kind of file
        file: describe::File,
    },
    /// Print a shell's completions for agbctl
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the man pages of the three programs
    Man {
        /// Where to, such as ~/.local/share/man/man1
        dir: PathBuf,
    },
}

impl Args {
    pub(crate) async fn execute(self) -> Result<Exit> {
        let home = &self.home;
        match self.command {
            Command::Demo(args) => args.execute().await,
            Command::Init(args) => args.execute(&home.open()?).await,
            Command::Project(command) => command.execute(&home.open()?).await,
            Command::Doctor(args) => args.execute(&home.open()?).await,
            Command::Rehearse(args) => args.execute(&home.open()?).await,
            Command::Sweep(args) => args.execute(home).await,
            Command::Run(args) => args.execute(home).await,
            Command::Burn(args) => args.execute(&home.open()?).await,
            Command::Build(args) => args.execute(&home.open()?).await,
            Command::Add(args) => args.execute(&home.open()?).await,
            Command::Scan(args) => args.execute(&home.open()?).await,
            Command::Frontier(args) => args.execute(home).await,
            Command::Clumps(args) => clumps::execute(args, home).await,
            Command::Admit(args) => ticket_ops::admit(args, &home.open()?).await,
            Command::Validate(args) => args.execute(&home.path()?).await,
            Command::Preflight(args) => args.execute(home).await,
            Command::Plan(args) => args.execute(&home.open()?).await,
            Command::Brains(format) => brains::execute(format),
            Command::ImportBrain(args) => args.execute(&home.open()?).await,
            Command::Review(args) => args.execute(home).await,
            Command::Triage(args) => args.execute(&home.open()?).await,
            Command::Status(args) => args.execute(&home.open()?).await,
            Command::Inbox(format) => inbox::execute(format, &home.open()?).await,
            Command::Dashboard(args) => args.execute(&home.open()?).await,
            Command::Report(args) => args.execute(&home.open()?).await,
            Command::Lessons(args) => args.execute(&home.open()?).await,
            Command::Why(args) => args.execute(&home.open()?).await,
            Command::Logs(args) => args.execute(&home.open()?).await,
            Command::Leases(args) => args.execute(&home.open()?).await,
            Command::Cancel(args) => args.execute(&home.open()?).await,
            Command::Retry(args) => ticket_ops::retry(args, &home.open()?).await,
            Command::Checkout(args) => args.execute(&home.open()?).await,
            Command::Tell(args) => ticket_ops::tell(args, &home.open()?).await,
            Command::Approve(args) => ticket_ops::approve(args, &home.open()?).await,
            Command::Unapprove(args) => ticket_ops::unapprove(args, &home.open()?).await,
            Command::Close(args) => ticket_ops::close(args, &home.open()?).await,
            Command::Allow(args) => ticket_ops::allow(args, &home.open()?).await,
            Command::Answer(args) => ticket_ops::answer(args, &home.open()?).await,
            Command::Scanner(command) => command.execute(&home.open()?).await,
            Command::Breaker(command) => command.execute(&home.open()?).await,
            Command::Auto(command) => command.execute(&home.open()?).await,
            Command::Pool(command) => command.execute(&home.open()?).await,
            Command::Probe(args) => args.execute(&home.open()?).await,
            Command::Agents(args) => args.execute(&home.open()?).await,
            Command::JoinToken(args) => args.execute(&home.open()?).await,
            Command::Join(args) => args.execute(&home.open()?).await,
            Command::Leave => join::leave(&home.open()?),
            Command::Backup { file } => backup::write(&file, &home.open()?).await,
            Command::Restore { file } => backup::restore(&file, &home.open()?),
            Command::Service(command) => command.execute(&home.open()?).await,
            Command::Config(command) => command.execute(&home.path()?),
            Command::Schema { file } => describe::schema(file),
            Command::Completions { shell } => describe::completions(shell),
            Command::Man { dir } => describe::man_pages(&dir),
        }
    }
}
