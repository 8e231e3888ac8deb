//! Converting MARVIN's `dispatch.json` and `projects/*.json`.
//!
//! Each key is taken out of its object as it is carried over, so whatever remains was not.

use std::fs;
use std::path::Path;

use agb_model::settings::Settings;
use agb_model::text::one_line;
use agb_model::{Gate, Parser, RepoName};
use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};
use toml_edit::{DocumentMut, Item};

use crate::text_file;

const MAX_FILE_BYTES: u64 = 1 << 20;
const LIMIT: &str = "a whole number from 1 to 8";

/// What to do about a key that agb has no place for.
const ADVICE: [(&str, &str); 4] = [
    ("credit_slots", "set [agent.credit] in that machine's own agb.toml, with a daily limit"),
    ("executor", "builders may run the gates, and read their notes in AGENTS.md"),
    ("build_output", "agb keeps whatever git ignores between builds"),
    ("verify", "it is not required, and every gate of agb's must pass"),
];

#[derive(Default)]
pub(super) struct Conversion {
    pub(super) text: String,
    pub(super) warnings: Vec<String>,
    pub(super) not_carried_over: Vec<String>,
}

#[derive(Default)]
struct Converter {
    document: DocumentMut,
    conversion: Conversion,
    /// The file that is being read.
    file: String,
}

/// A JSON object, and the path to it in its file.
#[derive(Default)]
struct Fields {
    object: Map<String, Value>,
    path: String,
}

pub(super) fn convert(folder: &Path) -> Result<Conversion> {
    let profiles = fs::read_dir(folder.join("projects")).into_iter().flatten().flatten();
    let mut profiles: Vec<_> =
        profiles.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    profiles.retain(|name| name.ends_with(".json") && !name.starts_with('.'));
    profiles.sort();
    let has_dispatch = folder.join("dispatch.json").exists();
    ensure!(
        has_dispatch || !profiles.is_empty(),
        "{} has no dispatch.json and no projects/*.json; give MARVIN's `config` folder",
        folder.display()
    );

    let mut converter = Converter::default();
    let dispatch = match has_dispatch {
        true => converter.open(folder, "dispatch.json")?,
        false => Fields::default(),
    };
    let per_project = converter.dispatch(dispatch);
    for name in profiles {
        let profile = converter.open(folder, &format!("projects/{name}"))?;
        converter.project(name.trim_end_matches(".json"), profile, per_project.clone());
    }
    Ok(Conversion { text: converter.document.to_string(), ..converter.conversion })
}

impl Converter {
    fn open(&mut self, folder: &Path, file: &str) -> Result<Fields> {
        let path = folder.join(file);
        let object = serde_json::from_str(&text_file::read(&path, MAX_FILE_BYTES)?);
        self.file = one_line(file, 200);
        let object = object.with_context(|| path.display().to_string())?;
        Ok(Fields { object, path: String::new() })
    }

    /// Converts `dispatch.json`, and returns its limit of builds for each project.
    fn dispatch(&mut self, mut file: Fields) -> Option<Value> {
        let is_parallel =
            self.take_field(&mut file, "parallel", "true or false", |value| value.as_bool());
        let total = self.take_field(&mut file, "max_total", LIMIT, limit);
        let total = if is_parallel == Some(true) { total } else { Some(json!(1)) };
        self.set("max_total", &["coordinator", "max_total"], total);
        let per_project = self.take_field(&mut file, "max_per_project", LIMIT, limit);

        let mut slots = self.object(&mut file, "machine_slots");
        for machine in slots.object.keys().cloned().collect::<Vec<_>>() {
            let count = self.take_field(&mut slots, &machine, LIMIT, limit);
            self.set("machine_slots", &["machines", &machine, "slots"], count);
        }
        let mut guards = self.object(&mut file, "guards");
        for key in ["min_disk_gb", "min_github_budget_pct"] {
            self.set(&format!("guards.{key}"), &["guards", key], guards.object.remove(key));
        }
        self.report_unused([file, guards]);
        per_project
    }

    fn project(&mut self, name: &str, mut file: Fields, limit: Option<Value>) {
        let repo = file
            .object
            .remove("repo")
            .filter(|value| value.as_str().is_some_and(|text| text.parse::<RepoName>().is_ok()));
        if !self.set("repo", &["projects", name, "repo"], repo) {
            let what = format!(
                "{}, the whole file: it needs a `repo` of its own, as OWNER/NAME",
                self.file
            );
            return self.conversion.not_carried_over.push(what);
        }
        let key = |key| ["projects", name, key];
        let dispatch = self.take_field(&mut file, "dispatch", r#""on" or "off""#, |value| {
            match value.as_str() {
                Some(word @ ("on" | "off")) => Some(json!(word == "on")),
                _ => value.is_boolean().then_some(value),
            }
        });
        self.set("dispatch", &key("dispatch"), dispatch);
        self.set("max_per_project", &key("max_parallel"), limit);
        self.set("base_branch", &key("base"), file.object.remove("base_branch"));
        for same in ["machines", "test_paths"] {
            self.set(same, &key(same), file.object.remove(same));
        }

        let mut steps = Vec::new();
        for mut step in self.objects(&mut file, "setup") {
            step.object.remove("id");
            let command = self.take_field(&mut step, "command", "a list of words", command);
            let creates = step.object.remove("creates");
            steps.extend(command.map(|command| json!({ "command": command, "creates": creates })));
            self.report_unused([step]);
        }
        self.set("setup", &key("setup"), (!steps.is_empty()).then_some(steps.into()));

        for (number, check) in (1..).zip(self.objects(&mut file, "verify")) {
            self.gate(name, number, check);
        }
        if !self.gates_of(name).is_sorted_by_key(|gate| (gate != Gate::BUILD, gate.clone())) {
            let why = "agb runs `build` first, and the other gates by name";
            self.conversion
                .not_carried_over
                .push(format!("{}, the order of verify: {why}", self.file));
        }

        let mut paths = Vec::new();
        let mut generators = Vec::new();
        for mut entry in self.objects(&mut file, "generated") {
            paths.extend(entry.object.remove("path"));
            let generator = self.take_field(&mut entry, "regenerate", "a list of words", command);
            generators.extend(generator.filter(|generator| !generators.contains(generator)));
            self.report_unused([entry]);
        }
        self.set("generated", &key("generated"), (!paths.is_empty()).then_some(paths.into()));
        let generator = (!generators.is_empty()).then(|| generators.join(" && ").into());
        self.set("generated", &key("generator"), generator);
        self.report_unused([file]);
    }

    fn gate(&mut self, project: &str, number: usize, mut check: Fields) {
        let place = check.path.trim_end_matches('.').to_owned();
        if self.take_field(&mut check, "required", "true or false", |value| value.as_bool())
            == Some(false)
        {
            return self.report_unused_key(&place);
        }
        let id =
            self.take_field(&mut check, "id", "a name", |value| value.as_str().map(str::to_owned));
        let id = id.map(|id| id.replace(|c: char| !c.is_alphanumeric() && c != '_', "-"));
        let id = id.filter(|id| !id.is_empty() && !self.gates_of(project).contains(id));
        let id = id.unwrap_or(format!("check-{number}"));
        let key = |key| ["projects", project, "gate", &id, key];

        let line = self.take_field(&mut check, "command", "a list of words", command);
        if !self.set(&place, &key("command"), line.map(Into::into)) {
            return self
                .conversion
                .not_carried_over
                .push(format!("{}, {place}: it has no command", self.file));
        }
        let parser = self.take_field(&mut check, "parser", "a parser of agb's", |value| {
            Parser::from_word(value.as_str()?).map(|parser| json!(parser))
        });
        let timeout = self.take_field(&mut check, "timeout_s", "a number of seconds", |value| {
            Some(json!(format!("{}s", value.as_u64()?)))
        });
        let dir = check.object.remove("cwd").filter(|dir| dir != ".");
        let tools = check.object.remove("requires");
        for (name, value) in
            [("parser", parser), ("timeout", timeout), ("dir", dir), ("tools", tools)]
        {
            self.set(&place, &key(name), value);
        }
        self.report_unused([check]);
    }

    fn gates_of(&self, project: &str) -> Vec<String> {
        let gates =
            self.document.get("projects").and_then(|projects| projects.get(project)?.get("gate"));
        let gates = gates.and_then(Item::as_table).into_iter().flatten();
        gates.map(|(name, _)| name.to_owned()).collect()
    }

    /// Removes a field and converts it with `read`. If that fails, warns that it is not `expected`.
    fn take_field<T>(
        &mut self,
        fields: &mut Fields,
        key: &str,
        expected: &str,
        read: impl FnOnce(Value) -> Option<T>,
    ) -> Option<T> {
        let value = fields.object.remove(key).filter(|value| !value.is_null())?;
        let why = format!("{} is not {expected}", one_line(&value.to_string(), 60));
        read(value).or_else(|| {
            self.warn(&format!("{}{key}", fields.path), &why);
            None
        })
    }

    fn object(&mut self, fields: &mut Fields, key: &str) -> Fields {
        let object = self.take_field(fields, key, "an object", |value| value.as_object().cloned());
        Fields { object: object.unwrap_or_default(), path: format!("{key}.") }
    }

    fn objects(&mut self, fields: &mut Fields, key: &str) -> Vec<Fields> {
        let read = |list| serde_json::from_value::<Vec<_>>(list).ok();
        let objects = self.take_field(fields, key, "a list of objects", read).unwrap_or_default();
        let with_path = |(index, object)| Fields { object, path: format!("{key}[{index}].") };
        objects.into_iter().enumerate().map(with_path).collect()
    }

    /// Sets a key if the settings stay valid with it, and says whether it has.
    fn set(&mut self, origin: &str, path: &[&str], value: Option<Value>) -> bool {
        let (Some(value), Some((key, tables))) = (value.and_then(toml), path.split_last()) else {
            return false;
        };
        let mut document = self.document.clone();
        let table = tables.iter().fold(document.as_item_mut(), |item, name| {
            let mut implied = toml_edit::Table::new();
            implied.set_implicit(true);
            item[name].or_insert(Item::Table(implied))
        });
        table[key] = Item::Value(value);
        match Settings::parse(&document.to_string()) {
            Ok(_) => self.document = document,
            Err(error) => {
                self.warn(origin, error.without_place());
                return false;
            }
        }
        true
    }

    fn warn(&mut self, place: &str, why: &str) {
        self.conversion
            .warnings
            .push(format!("{}, {place}: {why}; the default applies", self.file));
    }

    fn report_unused<const N: usize>(&mut self, objects: [Fields; N]) {
        for Fields { object, path } in objects {
            object.keys().for_each(|key| self.report_unused_key(&format!("{path}{key}")));
        }
    }

    fn report_unused_key(&mut self, place: &str) {
        // The advice for an entry of a list is under the list's key.
        let key = place.trim_end_matches(|c: char| c.is_ascii_digit() || "[]".contains(c));
        let advice = ADVICE.iter().find(|(known, _)| *known == key);
        let advice = advice.map_or("agb has no such setting", |(_, advice)| advice);
        self.conversion.not_carried_over.push(format!(
            "{}, {}: {advice}",
            self.file,
            one_line(place, 200)
        ));
    }
}

fn limit(value: Value) -> Option<Value> {
    let number =
        value.as_f64().filter(|number| number.fract() == 0.0 && (1.0..=8.0).contains(number))?;
    Some(json!(number as u8))
}

/// Joins a program and its arguments into a line for the shell.
fn command(words: Value) -> Option<String> {
    let words =
        serde_json::from_value::<Vec<String>>(words).ok().filter(|words| !words.is_empty())?;
    shlex::try_join(words.iter().map(String::as_str)).ok()
}

/// Converts JSON to TOML. TOML has no null, so nulls are left out.
fn toml(value: Value) -> Option<toml_edit::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => flag.into(),
        Value::Number(number) => {
            number.as_i64().map(Into::into).or(number.as_f64().map(Into::into))?
        }
        Value::String(text) => text.into(),
        Value::Array(items) => items.into_iter().filter_map(toml).collect(),
        Value::Object(members) => {
            members.into_iter().filter_map(|(key, value)| Some((key, toml(value)?))).collect()
        }
    })
}
