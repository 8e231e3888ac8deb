//! The list of commands in `agbctl --help`, in groups. clap itself can only print one flat list.

use std::fmt::Write;

use clap::Subcommand;

use super::Command;

/// Each heading with its commands, in the order in which they are shown.
pub(crate) const GROUPS: &[(&str, &[&str])] = &[
    ("Get started", &["demo", "init", "project", "doctor", "rehearse"]),
    ("Run work", &["run", "sweep", "burn", "build", "add", "scan"]),
    ("Write and check plans", &["plan", "validate", "preflight", "brains", "import-brain"]),
    ("Look over issues and changes", &["frontier", "clumps", "triage", "review"]),
    (
        "See what is happening",
        &["status", "inbox", "dashboard", "why", "logs", "report", "lessons", "leases"],
    ),
    (
        "Act on a ticket",
        &[
            "approve",
            "unapprove",
            "allow",
            "answer",
            "tell",
            "retry",
            "checkout",
            "close",
            "cancel",
            "admit",
        ],
    ),
    ("Control dispatch and quota", &["pool", "scanner", "breaker", "auto", "probe"]),
    ("Manage machines", &["agents", "join-token", "join", "leave", "service"]),
    ("Back up and restore", &["backup", "restore"]),
    ("Settings, editors and shells", &["config", "schema", "completions", "man"]),
];

/// Returns clap's usual help template, with the groups in place of its list of commands.
pub(super) fn template() -> String {
    let program = Command::augment_subcommands(clap::Command::new("agbctl"));
    let heading_style = program.get_styles().get_header();
    let name_style = program.get_styles().get_literal();
    let names = program.get_subcommands().map(clap::Command::get_name);
    let width = names.map(str::len).max().unwrap_or(0);

    let mut template = "{about-with-newline}\n{usage-heading} {usage}\n\n".to_owned();
    for (heading, names) in GROUPS {
        _ = writeln!(template, "{heading_style}{heading}:{heading_style:#}");
        for name in *names {
            let about = program.find_subcommand(name).and_then(clap::Command::get_about);
            let about = about.cloned().unwrap_or_default();
            _ = writeln!(template, "  {name_style}{name:width$}{name_style:#}  {about}");
        }
        template.push('\n');
    }
    template + &format!("{heading_style}Options:{heading_style:#}\n{{options}}{{after-help}}")
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::commands::Args;

    #[test]
    fn every_command_is_in_exactly_one_group() {
        let program = Args::command();
        let mut commands: Vec<_> = program.get_subcommands().map(clap::Command::get_name).collect();
        let mut grouped: Vec<_> = GROUPS.iter().flat_map(|(_, names)| *names).copied().collect();
        commands.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, commands);
    }

    #[test]
    fn the_help_shows_each_command_under_its_heading() {
        let help = Args::command().render_help().to_string();
        let group = "\n\nAct on a ticket:\n  approve       Allow the changes in tickets' pull requests to merge\n";
        assert!(help.contains(group), "{help}");
        assert!(help.contains("\n\nOptions:\n      --home <DIR>"), "{help}");
    }
}
