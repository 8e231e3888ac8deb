//! The plan format: a JSON file of tickets, their order and the gates that they must pass.
//!
//! Reading never stops at the first mistake, so that a person can fix them all at once.

mod fields;
pub(crate) mod file;
mod findings;
mod gates;
mod graph;
mod json;
mod shape;
mod sweep;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use self::fields::{Field, Reader};
pub use self::file::write;
use self::file::{PlanFile, TicketFile};
pub use self::findings::{Finding, Findings, Place};
pub use self::json::Unreadable;
pub use self::shape::{Dependencies, Parallelism};
pub use self::sweep::Sweep;
use crate::schema;
use crate::settings::{Network, Pools, SECRET_FORM, is_secret_entry, matches_hint};
use crate::text::{one_line, suggestion};
use crate::{
    Branch, Brief, BuiltInPool, EntryId, GateEntry, Globs, Host, Needs, PoolName, Route, SetUpStep,
    Tier,
};

/// The largest plan or sweep file.
pub const MAX_PLAN_BYTES: u64 = 32 << 20;
/// The largest body of one ticket.
const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_GLOB_BYTES: usize = 4 << 10;
const MAX_DRY_PASSES: u32 = 10;

static PLAN_KEYS: LazyLock<Vec<String>> = LazyLock::new(schema::keys::<PlanFile>);
static TICKET_KEYS: LazyLock<Vec<String>> = LazyLock::new(schema::keys::<TicketFile>);

/// What a plan says, as far as it could be read. It is complete only if there were no errors.
#[derive(Debug, Default)]
pub struct Plan {
    /// The repository's path, as written.
    pub repo: Option<String>,
    pub base: Option<Branch>,
    pub gates: BTreeMap<String, GateEntry>,
    /// How many clean reviews in a row a change needs.
    pub dry_passes: Option<u32>,
    pub test_paths: Vec<String>,
    pub allow_secrets: Vec<String>,
    pub keep: Vec<String>,
    pub secrets: Vec<String>,
    pub hosts: Vec<String>,
    pub has_open_network: bool,
    pub max_added_mb: Option<u32>,
    /// The set-up steps. If it is `None`, they follow from the project's lockfiles.
    pub set_up: Option<Vec<SetUpStep>>,
    /// The commands that mend each round's work. If it is `None`, they follow from the project's
    /// commit hooks.
    pub fix: Option<Vec<String>>,
    /// The command that takes pictures of the base and of the change.
    pub screenshot: Option<String>,
    pub needs: Needs,
    pub caps: BTreeMap<PoolName, u32>,
    pub entries: Vec<Entry>,
}

#[derive(Debug)]
pub struct Entry {
    pub id: EntryId,
    pub brief: Brief,
    /// The entry's predecessors, from its own `needs` and from the `edges` of others.
    pub needs: Vec<EntryId>,
    pub route: Route,
}

/// Reads a plan that is to run on `pools`.
pub fn parse(text: &str, pools: &Pools) -> Result<(Plan, Findings), Unreadable> {
    let document = json::parse(text)?;
    let mut reader = Reader::default();
    let plan = read_plan(&mut reader, Field::root(&document), pools).unwrap_or_default();
    Ok((plan, reader.findings))
}

fn read_plan(reader: &mut Reader, root: Field, pools: &Pools) -> Option<Plan> {
    let root = reader.object(root, &PLAN_KEYS)?;
    if root.get("operation").is_some() && root.get("tickets").is_none() {
        reader.findings.error("tickets", "is missing; if this is a sweep, use `agbctl sweep`");
        return None;
    }
    let frame = read_frame(reader, &root, pools);
    let tickets = reader.required(&root, "tickets")?;
    let drafts = reader.filled_list(&tickets, "a plan needs at least one ticket");
    let drafts =
        drafts.into_iter().filter_map(|ticket| read_entry(reader, ticket, pools)).collect();
    Some(Plan { entries: graph::link(drafts, &mut reader.findings), ..frame })
}

/// Reads everything but the tickets. A sweep has these keys too.
fn read_frame(reader: &mut Reader, root: &Field, pools: &Pools) -> Plan {
    let mut plan = Plan {
        repo: reader.required(root, "repo").and_then(|repo| reader.text(&repo)).map(Into::into),
        base: root.get("base").and_then(|base| reader.name(&base)),
        ..Plan::default()
    };
    plan.gates = gates::read(reader, root);
    plan.needs = read_needs(reader, root);
    plan.needs.tools.extend(plan.gates.values().flat_map(|gate| gate.tools.clone()));
    plan.test_paths = read_glob_list(reader, root, "test_paths");
    plan.allow_secrets = read_glob_list(reader, root, "allow_secrets");
    plan.keep = read_glob_list(reader, root, "keep");
    read_access(reader, root, &mut plan);
    plan.max_added_mb = root.get("max_added_mb").and_then(|limit| reader.count(&limit));
    plan.set_up = root.get("setup").map(|steps| {
        reader.list(&steps).into_iter().filter_map(|step| read_step(reader, step)).collect()
    });
    plan.fix = root.get("fix").map(|commands| {
        let commands = reader.list(&commands);
        commands.iter().filter_map(|command| reader.text(command)).map(Into::into).collect()
    });
    plan.screenshot = root.get("screenshot").and_then(|line| reader.text(&line)).map(Into::into);
    if let Some(caps) = root.get("caps") {
        plan.caps = read_caps(reader, &caps, pools);
    }
    let prosecution =
        root.get("prosecution").and_then(|field| reader.object(field, &["dryPasses"]));
    if let Some(passes) = prosecution.and_then(|object| object.get("dryPasses")) {
        plan.dry_passes = reader.count(&passes);
        if plan.dry_passes > Some(MAX_DRY_PASSES) {
            reader.findings.error(&passes.place, format!("is over the limit of {MAX_DRY_PASSES}"));
        }
    }
    plan
}

fn read_access(reader: &mut Reader, root: &Field, plan: &mut Plan) {
    let [secrets, hosts] = ["secrets", "hosts"]
        .map(|key| root.get(key).map(|list| reader.list(&list)).unwrap_or_default());
    let secret = |text: &str| is_secret_entry(text).then(|| text.to_owned());
    plan.secrets =
        secrets.iter().filter_map(|entry| reader.parsed(entry, secret, SECRET_FORM)).collect();
    for entry in &hosts {
        let Some(host) = reader.text(entry) else { continue };
        match host.parse::<Host>() {
            Ok(_) => plan.hosts.push(host.to_owned()),
            Err(mistake) => reader.findings.error(&entry.place, mistake),
        }
    }
    let network = root.get("network");
    let network =
        network.and_then(|word| reader.parsed(&word, Network::from_word, "must be closed or open"));
    plan.has_open_network = network == Some(Network::Open);
}

fn read_needs(reader: &mut Reader, root: &Field) -> Needs {
    let [machines, tags, tools] = ["machines", "tags", "tools"]
        .map(|key| root.get(key).map(|list| reader.list(&list)).unwrap_or_default());
    Needs {
        machines: machines.iter().filter_map(|machine| reader.name(machine)).collect(),
        tags: tags.iter().filter_map(|tag| reader.name(tag)).collect(),
        tools: tools.iter().filter_map(|tool| Some(reader.text(tool)?.trim().to_owned())).collect(),
        job_memory: None,
    }
}

fn read_step(reader: &mut Reader, step: Field) -> Option<SetUpStep> {
    if step.is_text() {
        return Some(SetUpStep { command: reader.text(&step)?.to_owned(), ..SetUpStep::default() });
    }
    let step = reader.object(step, &["command", "creates", "inputs"])?;
    let inputs = read_glob_list(reader, &step, "inputs");
    let creates = read_globs(reader, step.get("creates").map(|glob| vec![glob])).pop();
    let command = reader.required(&step, "command")?;
    Some(SetUpStep { command: reader.text(&command)?.to_owned(), creates, inputs })
}

fn read_caps(reader: &mut Reader, caps: &Field, pools: &Pools) -> BTreeMap<PoolName, u32> {
    let mut known = BTreeMap::new();
    for (name, cap) in reader.members(caps) {
        let count = reader.count(&cap);
        match pools.names().find(|pool| pool.as_str() == name) {
            Some(pool) => known.extend(count.map(|count| (pool.clone(), count))),
            None => {
                let hint = suggestion(name, pools.names().map(PoolName::as_str));
                reader.findings.warn(&cap.place, format!("there is no such pool to cap{hint}"));
            }
        }
    }
    known
}

fn read_entry(reader: &mut Reader, ticket: Field, pools: &Pools) -> Option<graph::Draft> {
    let mut ticket = reader.object(ticket, &TICKET_KEYS)?;
    let id: Option<EntryId> = reader.required(&ticket, "id").and_then(|id| reader.name(&id));
    if let Some(id) = &id {
        ticket.place.path += &format!(" ({})", one_line(id.as_str(), 60));
    }

    let body = reader.required(&ticket, "body").and_then(|body| {
        let text = reader.text(&body)?;
        if text.len() > MAX_BODY_BYTES {
            reader.findings.error(&body.place, "is over the limit of 1 MiB; split the ticket");
        }
        Some(text)
    });
    let body = body.unwrap_or_default();
    let title =
        ticket.get("title").filter(|title| !title.is_blank()).and_then(|title| reader.text(&title));
    let title = title.map_or_else(|| headline(body), |title| one_line(title, 200));

    let scope = reader.required(&ticket, "scope");
    let scope = scope.map(|list| reader.filled_list(&list, "name the files that may change"));
    let rails = ticket.get("rails").map(|list| reader.list(&list));
    let scope = read_globs(reader, scope);
    let rails = read_globs(reader, rails);

    let route = read_route(reader, &ticket, pools, Tier::default());

    let needs = ticket.get("needs").map(|list| reader.list(&list)).unwrap_or_default();
    let needs = needs.iter().filter_map(|need| reader.reference(need)).collect();
    let edges = ticket.get("edges").map(|list| reader.list(&list)).unwrap_or_default();
    let successors = edges.into_iter().filter_map(|edge| {
        let edge = reader.object(edge, &["to"])?;
        let to = reader.required(&edge, "to")?;
        reader.reference(&to)
    });
    let successors = successors.collect();

    let id = id?;
    let brief = Brief {
        name: id.to_string(),
        title,
        body: body.to_owned(),
        comments: Vec::new(),
        scope,
        rails,
        target: None,
    };
    let entry = Entry { id, brief, needs: Vec::new(), route };
    Some(graph::Draft { place: ticket.place, entry, needs, successors })
}

/// Makes a title from the body of a ticket that has none.
fn headline(body: &str) -> String {
    one_line(body.trim_start_matches(['#', ' ', '\r', '\n']).lines().next().unwrap_or(""), 72)
}

fn read_glob_list(reader: &mut Reader, object: &Field, key: &str) -> Vec<String> {
    let fields = object.get(key).map(|list| reader.list(&list));
    read_globs(reader, fields)
}

fn read_globs(reader: &mut Reader, fields: Option<Vec<Field>>) -> Vec<String> {
    let read = |field: &Field| {
        let pattern = reader.text(field)?;
        if pattern.len() > MAX_GLOB_BYTES {
            reader.findings.error(&field.place, "is over the limit of 4 KiB for a glob");
        } else if let Err(error) = Globs::check(pattern) {
            reader.findings.error(&field.place, error);
        }
        Some(pattern.to_owned())
    };
    fields.iter().flatten().filter_map(read).collect()
}

fn read_route(reader: &mut Reader, object: &Field, pools: &Pools, usual: Tier) -> Route {
    Route {
        tier: object.get("tier").and_then(|tier| read_tier(reader, &tier)).unwrap_or(usual),
        hint: object.get("pool_hint").and_then(|hint| read_hint(reader, &hint, pools)),
    }
}

fn read_tier(reader: &mut Reader, field: &Field) -> Option<Tier> {
    let name = reader.text(field)?;
    let tier = Tier::ALL.into_iter().find(|tier| tier.as_str().eq_ignore_ascii_case(name.trim()));
    if tier.is_none() {
        reader.findings.error(&field.place, format!("{name:?} is not cheap, mid or frontier"));
    }
    tier
}

fn read_hint(reader: &mut Reader, field: &Field, pools: &Pools) -> Option<String> {
    let hint = reader.text(field).map(str::trim).filter(|hint| *hint != "auto")?;
    // A plan that was written for another fleet may name a built-in pool that this one lacks.
    let mut built_in = BuiltInPool::all().map(|pool| (pool.name, pool.family.name));
    let is_built_in = built_in.any(|(pool, family)| matches_hint(hint, pool, family));
    if !is_built_in && !pools.iter().any(|pool| pool.answers_to(hint)) {
        let known: Vec<_> = pools.names().map(PoolName::as_str).collect();
        let message = format!("{hint:?} is no pool or family; the pools are {}", known.join(", "));
        reader.findings.error(&field.place, message);
    }
    Some(hint.to_owned())
}
