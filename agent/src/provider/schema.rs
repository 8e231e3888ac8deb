//! The JSON Schemas of the answers, for the CLIs that can hold a model to one.
//!
//! No CLI guarantees that its model kept to the schema, so an answer is still read as any other is.

use agb_model::{Role, Topic};
use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub(crate) struct Schema(&'static str);

const DESIGN: Schema = Schema(include_str!("../../prompts/answers/design.json"));
const FINDINGS: Schema = Schema(include_str!("../../prompts/answers/findings.json"));
const TICKETS: Schema = Schema(include_str!("../../prompts/answers/tickets.json"));
const VERDICT: Schema = Schema(include_str!("../../prompts/answers/verdict.json"));

impl Schema {
    pub(crate) fn of_role(role: Role) -> Option<Self> {
        match role {
            Role::Plan => Some(DESIGN),
            Role::Build => None,
            Role::Review => Some(FINDINGS),
        }
    }

    pub(crate) fn of_topic(topic: Topic) -> Option<Self> {
        match topic {
            Topic::Probe => None,
            Topic::Compile => Some(TICKETS),
            Topic::Triage => Some(VERDICT),
            Topic::Review | Topic::ColdStart | Topic::Edges | Topic::Premortem => Some(FINDINGS),
        }
    }

    pub(crate) fn json(self) -> Value {
        serde_json::from_str(self.0).expect("a schema is JSON")
    }

    /// OpenAI's strict mode takes only objects that require all their keys and allow no others. A
    /// model leaves a value empty where it would have left the key out.
    pub(crate) fn strict_json(self) -> Value {
        let mut schema = self.json();
        make_strict(&mut schema);
        schema
    }
}

fn make_strict(schema: &mut Value) {
    if let Some(items) = schema.get_mut("items") {
        make_strict(items);
    }
    if let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        properties.values_mut().for_each(make_strict);
        let keys: Vec<_> = properties.keys().cloned().collect();
        schema["required"] = json!(keys);
        schema["additionalProperties"] = json!(false);
    }
}

/// Returns a model's text, with its structured output after it if it gave any. The text stays,
/// since a model that was made to fill in a form may have said there that it could not do the task.
pub(crate) fn with_structured_output(words: &str, result: &Value) -> String {
    match &result["structured_output"] {
        Value::Null => words.to_owned(),
        output => format!("{words}\n{output}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_strict_schema_closes_every_object() {
        for schema in [DESIGN, FINDINGS, TICKETS, VERDICT] {
            let text = schema.strict_json().to_string();
            let closed = text.matches(r#""additionalProperties":false"#).count();
            assert_eq!(closed, text.matches(r#""type":"object""#).count(), "{text}");
        }
        let finding = &FINDINGS.strict_json()["properties"]["findings"]["items"];
        assert_eq!(finding["required"].as_array().unwrap().len(), 3);
    }
}
