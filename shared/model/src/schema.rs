//! JSON Schemas of the files that people write, for their editors.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::plan::file::{PlanFile, SweepFile};
use crate::settings::Settings;

pub fn plan() -> Value {
    of::<PlanFile>("agb plan")
}

pub fn sweep() -> Value {
    of::<SweepFile>("agb sweep")
}

pub fn config() -> Value {
    let mut schema = of::<Settings>("agb.toml");
    // A project has the keys of `[pipeline]` too, with the same meanings.
    let general = schema["definitions"]["Pipeline"]["properties"].clone();
    for (key, meaning) in general.as_object().into_iter().flatten() {
        schema["definitions"]["ProjectEntry"]["properties"][key] = meaning.clone();
    }
    schema
}

/// In draft 7, which the TOML extensions of editors read too.
fn of<T: JsonSchema>(title: &str) -> Value {
    let mut schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<T>();
    schema.insert("title".to_owned(), json!(title));
    schema.into()
}

/// The keys of an object of this type.
pub(crate) fn keys<T: JsonSchema>() -> Vec<String> {
    let schema = of::<T>("");
    schema["properties"].as_object().into_iter().flatten().map(|(key, _)| key.clone()).collect()
}
