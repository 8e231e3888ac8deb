//! Detects Landlock, the sandbox that needs nothing installed, and runs tests without it.

#[cfg(target_os = "linux")]
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    path_beneath_rules,
};

/// On a machine without Landlock, most tests run with the sandbox off.
pub(crate) fn has_landlock() -> bool {
    #[cfg(target_os = "linux")]
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    #[cfg(target_os = "linux")]
    return strict.handle_access(AccessFs::from_all(ABI::V2)).is_ok();
    #[cfg(not(target_os = "linux"))]
    false
}

/// The value of `agent.sandbox` unless a test sets it. The benchmarks set `AGB_TEST_NO_SANDBOX`,
/// since the script that they compare agb with has no sandbox.
pub(super) fn usual_sandbox() -> &'static str {
    let is_wanted = std::env::var_os("AGB_TEST_NO_SANDBOX").is_none();
    if is_wanted && has_landlock() { "'auto'" } else { "'off'" }
}

/// Runs `test` where no program can use Landlock: the kernel stacks only 16 sets of rules.
#[cfg(target_os = "linux")]
pub(crate) fn without_landlock(test: impl FnOnce() + Send + 'static) {
    let exhausted = std::thread::spawn(|| {
        for _ in 0..16 {
            let rules =
                Ruleset::default().handle_access(AccessFs::Refer).unwrap().create().unwrap();
            let harmless = rules.add_rules(path_beneath_rules(["/"], AccessFs::Refer)).unwrap();
            _ = harmless.restrict_self();
        }
        test();
    });
    exhausted.join().unwrap();
}
