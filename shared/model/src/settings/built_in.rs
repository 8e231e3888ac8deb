//! The built-in pools, and with them the default model of every provider and tier.

use crate::ProviderKind::{self, Agy, Claude, Codex, Gemini};
use crate::{Family, Tier};

pub(super) struct BuiltInPool {
    pub(super) name: &'static str,
    pub(super) family: &'static str,
    pub(super) cap: u32,
    /// The providers that serve it, in order of preference, each with its model for the cheap, the
    /// mid and the frontier tier. A pool is not chosen unasked for a tier that it has none for.
    pub(super) providers: &'static [(ProviderKind, [&'static str; 3])],
}

/// A pool of the owner's takes its provider's family and models from the first of these that has them.
#[rustfmt::skip]
pub(super) const POOLS: [BuiltInPool; 5] = [
    BuiltInPool { name: "gemini-flash", family: Family::GEMINI, cap: 8, providers: &[
        (Agy, ["gemini-3.7-flash-low", "gemini-3.7-flash-high", ""]),
        (Gemini, ["flash", "flash", ""]),
    ] },
    BuiltInPool { name: "gemini-pro", family: Family::GEMINI, cap: 4, providers: &[
        (Agy, ["", "gemini-3.1-pro-low", "gemini-3.1-pro-high"]),
        (Gemini, ["", "pro", "pro"]),
    ] },
    BuiltInPool { name: "claude", family: Family::CLAUDE_GPT, cap: 4, providers: &[
        (Claude, ["haiku", "sonnet", "opus"]),
        (Agy, ["", "claude-sonnet-4-6", "claude-opus-4-6-thinking"]),
    ] },
    BuiltInPool { name: "gpt-oss", family: Family::CLAUDE_GPT, cap: 2, providers: &[
        (Agy, ["gpt-oss-120b-medium", "gpt-oss-120b-medium", ""]),
    ] },
    BuiltInPool { name: "codex", family: "codex", cap: 4, providers: &[
        (Codex, ["gpt-6-luna", "gpt-6.2-sol", "gpt-6.3-astra"]),
    ] },
];

/// The calls at once of a family that has quota to spare.
pub(super) const BASES: [(&str, u32); 2] = [(Family::GEMINI, 12), (Family::CLAUDE_GPT, 4)];

impl BuiltInPool {
    pub(super) fn named(name: &str) -> Option<&'static Self> {
        POOLS.iter().find(|pool| pool.name == name)
    }

    pub(super) fn served_by(kind: ProviderKind) -> impl Iterator<Item = &'static Self> {
        POOLS.iter().filter(move |pool| pool.providers.iter().any(|(it, _)| *it == kind))
    }

    pub(super) fn model(&self, kind: ProviderKind, tier: Tier) -> Option<&'static str> {
        let (_, models) = self.providers.iter().find(|(it, _)| *it == kind)?;
        Some(models[tier as usize]).filter(|model| !model.is_empty())
    }
}
