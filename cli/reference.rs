//! The pages and the schemas that are made from the code. `AGB_BLESS=1` rewrites them.

use std::path::Path;

use agb_model::schema;
use clap::{Arg, Command, CommandFactory};
use serde_json::Value;

use crate::{commands, daemons};

const HOW_TO_UPDATE: &str =
    "`AGB_BLESS=1 cargo test --workspace --lib reference` makes this page from the code.";

fn assert_current(file: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    if std::env::var_os("AGB_BLESS").is_some() {
        std::fs::write(&path, text).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == text,
        "{file} is out of date. {HOW_TO_UPDATE}"
    );
}

#[test]
fn the_schemas_are_current() {
    let all = [("plan", schema::plan()), ("sweep", schema::sweep()), ("config", schema::config())];
    for (name, schema) in all {
        assert_current(&format!("schemas/{name}.json"), &format!("{schema:#}\n"));
    }
}

#[test]
fn the_list_of_commands_is_current() {
    let mut page =
        format!("# CLI reference\n\nEvery command takes `--home DIR`. {HOW_TO_UPDATE}\n");
    let mut agbctl = commands::Args::command();
    agbctl.build();
    for (heading, names) in commands::help::GROUPS {
        page += &format!("\n## {heading}\n");
        for name in *names {
            describe_command(agbctl.find_subcommand(name).unwrap(), "agbctl ", &mut page);
        }
    }
    page += "\n## The daemons\n";
    for mut daemon in [daemons::coordinator::Args::command(), daemons::agent::Args::command()] {
        daemon.build();
        describe_command(&daemon, "", &mut page);
    }
    assert_current("docs/reference/cli.md", &page);
}

fn describe_command(command: &Command, parents: &str, page: &mut String) {
    let name = format!("{parents}{}", command.get_name());
    if !command.is_subcommand_required_set() {
        let operands: String =
            command.get_positionals().map(|operand| format!(" {operand}")).collect();
        *page +=
            &format!("\n### `{name}{operands}`\n\n{}\n", sentence(command.get_about().unwrap()));
        let is_own = |arg: &&Arg| !["help", "version", "home"].contains(&arg.get_id().as_str());
        let rows: String = command.get_arguments().filter(is_own).map(describe_argument).collect();
        page.extend((!rows.is_empty()).then(|| format!("\n{rows}")));
    }
    for inner in command.get_subcommands().filter(|inner| inner.get_name() != "help") {
        describe_command(inner, &format!("{name} "), page);
    }
}

fn describe_argument(arg: &Arg) -> String {
    let mut text = sentence(arg.get_help().unwrap_or_else(|| panic!("{arg} has no help")));
    if arg.get_action().takes_values() {
        let values = arg.get_possible_values();
        let values: Vec<_> = values.iter().map(|value| value.get_name()).collect();
        text.extend((!values.is_empty()).then(|| format!(" One of {}.", values.join(", "))));
        text.extend(
            arg.get_default_values()
                .iter()
                .filter(|_| !arg.is_hide_default_value_set())
                .map(|value| format!(" Default: `{}`.", value.display())),
        );
    }
    format!("- `{arg}`: {text}\n")
}

fn sentence(help: impl ToString) -> String {
    let text = help.to_string().replace(" [default: ", ". Default: ");
    format!("{}.", text.trim_end_matches(['.', ']']))
}

#[test]
fn the_list_of_settings_is_current() {
    let mut page = format!(
        "# Settings reference\n\nEvery key of [agb.toml](configuration.md). {HOW_TO_UPDATE}\n"
    );
    let schema = schema::config();
    describe_table(&schema, "", &schema, &mut page);
    assert_current("docs/reference/settings.md", &page);
}

/// Lists the alternatives that a schema allows, following references and leaving out null.
fn forms<'a>(root: &'a Value, schema: &'a Value) -> Vec<&'a Value> {
    let choices = ["anyOf", "allOf", "oneOf"].into_iter().find_map(|key| schema[key].as_array());
    match (schema["$ref"].as_str(), choices) {
        (Some(reference), _) => forms(root, root.pointer(&reference[1..]).unwrap()),
        (_, Some(choices)) => choices.iter().flat_map(|choice| forms(root, choice)).collect(),
        _ if schema["type"] == "null" => Vec::new(),
        _ => vec![schema],
    }
}

/// Finds the table that a key leads to, and the suffix that follows the key in its heading.
fn table_in<'a>(root: &'a Value, schema: &'a Value) -> Option<(&'static str, &'a Value)> {
    forms(root, schema).into_iter().find_map(|form| {
        let named = forms(root, &form["additionalProperties"]);
        let named = named
            .into_iter()
            .find(|inner| inner["properties"].is_object())
            .map(|inner| (".NAME", inner));
        let is_own = |keys: &serde_json::Map<_, Value>| {
            keys.values().any(|key| key["description"].is_string())
        };
        named.or(form["properties"].as_object().is_some_and(is_own).then_some(("", form)))
    })
}

fn describe_table(root: &Value, path: &str, table: &Value, page: &mut String) {
    let mut rows = String::new();
    let mut inner = String::new();
    for (key, schema) in table["properties"].as_object().unwrap() {
        let meaning = schema["description"]
            .as_str()
            .unwrap_or_else(|| panic!("{path}{key} has no description"));
        let meaning = meaning.replace('\n', " ");
        if path == "projects.NAME."
            && root["definitions"]["Pipeline"]["properties"][key].is_object()
        {
            continue;
        }
        match table_in(root, schema) {
            Some((name, table)) => {
                inner += &format!("\n## `[{path}{key}{name}]`\n\n{meaning}\n");
                describe_table(root, &format!("{path}{key}{name}."), table, &mut inner);
            }
            None if path.is_empty() => inner += &format!("\n## `[{key}]`\n\n{meaning}\n"),
            None => {
                let words = forms(root, schema).into_iter().flat_map(|form| {
                    form["enum"].as_array().into_iter().flatten().chain([&form["const"]])
                });
                let words: Vec<_> = words.filter_map(Value::as_str).collect();
                let words = (!words.is_empty()).then(|| format!("One of {}. ", words.join(", ")));
                rows += &format!("| `{key}` | {}{meaning} |\n", words.unwrap_or_default());
            }
        }
    }
    page.extend((!rows.is_empty()).then(|| format!("\n| Key | Meaning |\n|---|---|\n{rows}")));
    *page += &inner;
}
