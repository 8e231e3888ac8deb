//! A plan's `gate`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::fields::{Field, Reader};
use crate::settings::Period;
use crate::{GateEntry, Parser, schema};

static KEYS: LazyLock<Vec<String>> = LazyLock::new(schema::keys::<GateEntry>);

pub(super) fn read(reader: &mut Reader, root: &Field) -> BTreeMap<String, GateEntry> {
    let (errors, mut gates) = (reader.findings.errors.len(), BTreeMap::new());
    for (name, field) in root
        .get("gate")
        .filter(|it| !it.is_text())
        .map(|it| reader.members(&it))
        .unwrap_or_default()
    {
        let place = field.place.clone();
        if !field.is_null()
            && !field.is_blank()
            && let Some(entry) = read_entry(reader, field)
        {
            entry.mistakes(name).iter().for_each(|it| reader.findings.error(&place, it));
            gates.insert(name.to_owned(), entry);
        }
    }
    if gates.is_empty() && reader.findings.errors.len() == errors {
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
    let tools = gate.get("tools").map(|it| reader.list(&it)).unwrap_or_default();
    let parsers = format!("expected one of {}", Parser::WORDS.join(", "));
    Some(GateEntry {
        dir,
        report,
        tools: tools.iter().filter_map(|it| Some(reader.text(it)?.trim().to_owned())).collect(),
        timeout: gate
            .get("timeout")
            .and_then(|it| reader.parsed(&it, Period::parse, Period::EXPECTED)),
        parser: gate.get("parser").and_then(|it| reader.parsed(&it, Parser::from_word, &parsers)),
        network: gate.get("network").and_then(|it| reader.flag(&it)),
        command: reader.required(&gate, "command").and_then(|it| reader.text(&it))?.to_owned(),
    })
}
