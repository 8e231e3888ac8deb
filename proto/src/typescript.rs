//! Generates the dashboard's `types.d.ts` from the messages. `AGB_BLESS=1` rewrites the file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ts_rs::{Config, TS, TypeVisitor};

use crate::word::{Word, WordEnum};
use crate::{LiveUpdate, TicketPage, v1};

const FILE: &str = "../coordinator/server/page/types.d.ts";
const HOW_TO_UPDATE: &str =
    "`AGB_BLESS=1 cargo test --workspace --lib reference` makes this file from proto/.";

#[test]
fn the_reference_of_the_pages_types_is_current() {
    let config = Config::new().with_large_int("number");
    let mut declarations = Declarations { config, by_name: BTreeMap::new() };
    // These are what the page receives and sends. The types inside them are found from there.
    declarations.visit::<LiveUpdate>();
    declarations.visit::<TicketPage>();
    declarations.visit::<v1::Diff>();
    declarations.visit::<v1::Timeline>();
    declarations.visit::<v1::AllowRequest>();
    declarations.visit::<v1::AnswerRequest>();
    declarations.visit::<v1::ApproveRequest>();
    declarations.visit::<v1::ClearBreakerRequest>();
    declarations.visit::<v1::CloseRequest>();
    declarations.visit::<v1::DrainRequest>();
    declarations.visit::<v1::ExplainRequest>();
    declarations.visit::<v1::GetDiffRequest>();
    declarations.visit::<v1::PeriodRequest>();
    declarations.visit::<v1::RetryRequest>();
    declarations.visit::<v1::SetParallelRequest>();
    declarations.visit::<v1::SetPausedRequest>();
    declarations.visit::<v1::SetScannerPausedRequest>();
    declarations.visit::<v1::TakeBackRequest>();
    declarations.visit::<v1::TellRequest>();

    let mut text = format!("// {HOW_TO_UPDATE}\n");
    for declaration in declarations.by_name.values() {
        text += &format!("\n{declaration}\n");
    }
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(FILE);
    if std::env::var_os("AGB_BLESS").is_some() {
        std::fs::write(&path, &text).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == text;
    assert!(is_current, "{FILE} is out of date. {HOW_TO_UPDATE}");
}

/// Collects the declaration of each type that it visits, and of every type inside that one.
struct Declarations {
    config: Config,
    by_name: BTreeMap<String, String>,
}

impl TypeVisitor for Declarations {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        // Built-in types, such as strings and arrays, have no path and need no declaration.
        if T::output_path().is_some() {
            let declaration = without_comments(&T::decl(&self.config));
            self.by_name.insert(T::name(&self.config), declaration);
        }
        T::visit_dependencies(self);
    }
}

/// Drops the comments, which the `.proto` files have already, and gives each field its own line.
fn without_comments(declaration: &str) -> String {
    let is_code = |line: &&str| !line.trim_start().starts_with(['/', '*']);
    let code: String = declaration.lines().filter(is_code).collect();
    code.replace(", }", ";\n}").replace(", ", ";\n  ").replacen("= { ", "= {\n  ", 1)
}

/// The page is served by the coordinator that it shows, so it never meets an unknown word.
impl<T: WordEnum> TS for Word<T> {
    type WithoutGenerics = Self;
    type OptionInnerType = Self;

    fn name(_: &Config) -> String {
        std::any::type_name::<T>().rsplit("::").next().unwrap().to_owned()
    }

    fn inline(_: &Config) -> String {
        let quote = |&value: &T| format!("{:?}", value.into());
        T::VARIANTS.iter().map(quote).collect::<Vec<_>>().join(" | ")
    }

    fn decl(config: &Config) -> String {
        format!("type {} = {};", Self::name(config), Self::inline(config))
    }

    fn output_path() -> Option<PathBuf> {
        Some(FILE.into())
    }
}
