//! A plan's `gate`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::fields::{Field, Reader};
use crate::settings::Period;
use crate::{GateEntry, Parser, schema};

static KEYS: LazyLock<Vec<String>> = LazyLock::new(schema::keys::<GateEntry>);

pub(super) fn read(reader: &mut Reader, root: &Field) -> BTreeMap<String, GateEntry> {
    let earlier_errors = reader.findings.errors.len();
    let mut gates = BTreeMap::new();
    let table = root.get("gate").filter(|field| !field.is_text());
    let members = table.map(|table| reader.members(&table)).unwrap_or_default();
    for (name, field) in members {
        let place = field.place.clone();
        if !field.is_null()
            && !field.is_blank()
            && let Some(entry) = read_entry(reader, field)
        {
            for mistake in entry.mistakes(name) {
                reader.findings.error(&place, mistake);
            }
            gates.insert(name.to_owned(), entry);
        }
    }
    if gates.is_empty() && reader.findings.errors.len() == earlier_errors {
        reader.findings.error("gate", r#"needs a shell command, such as {"test": "npm test"}"#);
    }
    gates
}

fn read_entry(reader: &mut Reader, gate: Field) -> Option<GateEntry> {
    if !gate.is_object() {
        return reader.text(&gate).map(GateEntry::of);
    }
    let gate = reader.object(gate, &KEYS)?;
    let [dir, report] = ["dir", "report"].map(|key| Some(reader.text(&gate.get(key)?)?.to_owned()));
    let tools = gate.get("tools").map(|list| reader.list(&list)).unwrap_or_default();
    let parsers = format!("expected one of {}", Parser::WORDS.join(", "));
    Some(GateEntry {
        dir,
        report,
        tools: tools.iter().filter_map(|tool| Some(reader.text(tool)?.trim().to_owned())).collect(),
        timeout: gate
            .get("timeout")
            .and_then(|field| reader.parsed(&field, Period::parse, Period::EXPECTED)),
        parser: gate
            .get("parser")
            .and_then(|field| reader.parsed(&field, Parser::from_word, &parsers)),
        network: gate.get("network").and_then(|field| reader.flag(&field)),
        command: reader
            .required(&gate, "command")
            .and_then(|field| reader.text(&field))?
            .to_owned(),
    })
}
