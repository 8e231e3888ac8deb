//! The sweep format: one operation, which becomes a ticket for each of its targets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use super::fields::{Field, Reader};
use super::file::SweepFile;
use super::{
    Entry, Findings, MAX_BODY_BYTES, MAX_PLAN_BYTES, Plan, Unreadable, json, read_frame,
    read_globs, read_route,
};
use crate::settings::Pools;
use crate::text::one_line;
use crate::{Brief, Globs, Route, Tier, schema};

const TARGET: &str = "{target}";
const MAX_TARGETS: usize = 10_000;
const MAX_OPERATION_BYTES: usize = 16 << 10;
const MAX_TARGET_BYTES: usize = 1 << 10;
/// What a glob takes in memory beside its text.
const GLOB_OVERHEAD_BYTES: usize = 32;

static KEYS: LazyLock<Vec<String>> = LazyLock::new(schema::keys::<SweepFile>);

/// The keys that a sweep has in addition to those that it shares with a plan.
#[derive(Debug, Default)]
pub struct Sweep {
    operation: String,
    listed: Vec<String>,
    /// The glob that selects the targets. It is used only if none are listed.
    glob: Option<String>,
    scope: Vec<String>,
    rails: Vec<String>,
    route: Route,
}

/// The size of a sweep's ticket, which is known without making it.
#[derive(Default)]
struct TicketSize {
    fixed_bytes: u64,
    /// How many times the target appears in it.
    mentions: u64,
}

impl TicketSize {
    fn for_target(&self, target: &str) -> u64 {
        self.fixed_bytes + self.mentions * target.len() as u64
    }
}

impl Sweep {
    /// Reads a sweep. The plan that is returned has no entries yet.
    pub fn parse(text: &str, pools: &Pools) -> Result<(Plan, Self, Findings), Unreadable> {
        let document = json::parse(text)?;
        let mut reader = Reader::default();
        let read = reader.object(Field::root(&document), &KEYS).map(|root| {
            (read_frame(&mut reader, &root, pools), Self::read(&mut reader, &root, pools))
        });
        let (plan, sweep) = read.unwrap_or_default();
        Ok((plan, sweep, reader.findings))
    }

    fn read(reader: &mut Reader, root: &Field, pools: &Pools) -> Self {
        let operation = reader.required(root, "operation").and_then(|field| reader.text(&field));
        if operation.is_some_and(|text| !text.contains(TARGET)) {
            reader.findings.error("operation", "must have {target} in it");
        } else if operation.is_some_and(|text| text.len() > MAX_OPERATION_BYTES) {
            reader.findings.error("operation", "is over the limit of 16 KiB");
        }

        let errors = reader.findings.errors.len();
        let listed = root.get("targets").map(|list| reader.list(&list)).unwrap_or_default();
        let listed: Vec<_> = listed
            .iter()
            .filter_map(|target| Some(reader.text(target)?.trim().to_owned()))
            .collect();
        let glob = root.get("targetGlob").filter(|_| listed.is_empty()).map(|glob| vec![glob]);
        let glob = read_globs(reader, glob).pop();
        if listed.is_empty() && glob.is_none() && reader.findings.errors.len() == errors {
            reader.findings.error("targets", "there are none; list some, or give a `targetGlob`");
        }

        let scope = root.get("scopePerTarget");
        let scope = scope.map(|list| reader.filled_list(&list, "name the files that may change"));
        let scope = scope.map_or(vec![TARGET.to_owned()], |globs| read_globs(reader, Some(globs)));
        let rails = root.get("rails").map(|list| reader.list(&list));
        Self {
            operation: operation.unwrap_or_default().to_owned(),
            rails: read_globs(reader, rails),
            route: read_route(reader, root, pools, Tier::Cheap),
            listed,
            glob,
            scope,
        }
    }

    /// Makes a ticket for each target. `files` are the files of the base, and `landed` has the
    /// number of each target that has merged. Those keep their numbers, so that no other target is
    /// mistaken for one of them.
    pub fn entries(
        &self,
        files: &[String],
        landed: &BTreeMap<String, usize>,
        findings: &mut Findings,
    ) -> Vec<Entry> {
        let place = if self.glob.is_some() { "targetGlob" } else { "targets" };
        let targets = self.targets(files, landed);
        if let Some(glob) = self.glob.as_ref().filter(|_| targets.is_empty()) {
            findings.error(place, format!("{glob:?} matches no file that is committed"));
        } else if targets.len() > MAX_TARGETS {
            let count = targets.len();
            findings.error(place, format!("gives {count} targets, and the limit is {MAX_TARGETS}"));
            return Vec::new();
        }
        let size = self.size();
        let bytes: u64 = targets.iter().map(|target| size.for_target(target)).sum();
        if bytes > MAX_PLAN_BYTES {
            let message = format!(
                "its {} tickets would take {} MiB, which is over the limit of {} MiB; shorten the \
                 operation and the globs, or split the targets",
                targets.len(),
                bytes.div_ceil(1 << 20),
                MAX_PLAN_BYTES >> 20,
            );
            findings.error(place, message);
            return Vec::new();
        }
        let taken: BTreeSet<_> = landed.values().collect();
        let mut free = (1..).filter(|number| !taken.contains(number));
        let entries = targets.into_iter().filter_map(|target| {
            let number = landed.get(target.trim()).copied().or_else(|| free.next())?;
            let mistake = |why| findings.error(place, format!("{:?}: {why}", one_line(target, 80)));
            self.entry(number, target).map_err(mistake).ok()
        });
        entries.collect()
    }

    /// What the ticket with this number would ask for `target`, if such a ticket is possible.
    pub fn brief(&self, number: usize, target: &str) -> Option<Brief> {
        let fits = self.size().for_target(target) <= MAX_PLAN_BYTES;
        fits.then(|| self.entry(number, target).ok()).flatten().map(|entry| entry.brief)
    }

    /// The number in the name of a sweep's ticket.
    pub fn number_of(name: &str) -> Option<usize> {
        name.strip_prefix('S')?.parse().ok()
    }

    fn size(&self) -> TicketSize {
        let texts = [&self.operation].into_iter().chain(&self.scope).chain(&self.rails);
        let mut size = TicketSize::default();
        for text in texts {
            let mentions = text.matches(TARGET).count();
            size.mentions += mentions as u64;
            size.fixed_bytes += (text.len() - mentions * TARGET.len() + GLOB_OVERHEAD_BYTES) as u64;
        }
        size
    }

    /// Lists the targets. One that has merged still counts, though the operation may have removed
    /// its file.
    fn targets<'a>(
        &'a self,
        files: &'a [String],
        landed: &'a BTreeMap<String, usize>,
    ) -> Vec<&'a String> {
        let mut seen = BTreeSet::new();
        let Some(Ok(glob)) = self.glob.clone().map(|glob| Globs::new(&[glob])) else {
            return self.listed.iter().filter(|target| seen.insert(*target)).collect();
        };
        seen.extend(files.iter().chain(landed.keys()).filter(|file| glob.matches(file)));
        seen.into_iter().collect()
    }

    fn entry(&self, number: usize, target: &str) -> Result<Entry, String> {
        if target.contains(char::is_control) || target.len() > MAX_TARGET_BYTES {
            return Err("a target must be one line, of up to 1 KiB".to_owned());
        }
        // Both placeholders are filled in one pass, since a file may be called `{i}`.
        let fill = |text: &str, target: &str| {
            let parts = text.split(TARGET).map(|part| part.replace("{i}", &number.to_string()));
            parts.collect::<Vec<_>>().join(target)
        };
        let globs = |patterns: &[String]| {
            let glob = |pattern: &String| match fill(pattern, target) {
                glob if Globs::check(&glob).is_ok() => Ok(glob),
                _ => {
                    let glob = fill(pattern, &globset::escape(target));
                    Globs::check(&glob).map(|()| glob).map_err(|error| error.to_string())
                }
            };
            patterns.iter().map(glob).collect::<Result<Vec<_>, _>>()
        };
        let name = format!("S{number}");
        let body = fill(&self.operation, target);
        if body.len() > MAX_BODY_BYTES {
            return Err("its ticket's body is over the limit of 1 MiB".to_owned());
        }
        let id = name.parse().map_err(|error| format!("{error}"))?;
        let headline = super::headline(&body);
        let brief = Brief {
            name,
            title: match headline.contains(target) {
                true => headline,
                false => one_line(&format!("{target}: {headline}"), 200),
            },
            body,
            comments: Vec::new(),
            scope: globs(&self.scope)?,
            rails: globs(&self.rails)?,
            target: Some(target.trim().to_owned()),
        };
        Ok(Entry { id, brief, needs: Vec::new(), route: self.route.clone() })
    }
}
