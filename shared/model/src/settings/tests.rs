use super::*;
use crate::Source;

fn error(text: &str) -> String {
    Settings::parse(text).unwrap_err().to_string()
}

fn serving(text: &str, tier: Tier) -> Vec<String> {
    let pools = Settings::parse(text).unwrap().pools();
    let describe = |(pool, model): (&Pool, &str)| format!("{}/{model}:{}", pool.name, pool.cap);
    pools.serving(tier).into_iter().map(describe).collect()
}

#[test]
fn without_settings_claude_serves_every_tier() {
    assert_eq!(serving("", Tier::Cheap), ["claude/haiku:4"]);
    assert_eq!(serving("", Tier::Mid), ["claude/sonnet:4"]);
    assert_eq!(serving("", Tier::Frontier), ["claude/opus:4"]);
}

#[test]
fn any_pool_replaces_the_built_in_ones_and_a_tier_left_out_uses_them_all() {
    let text = r#"
        providers.script = { kind = "command", command = ["/bin/builder"] }
        pools.flash = { provider = "script", cap = 8 }
        pools.pro = { provider = "script", cap = 2, model = "large" }
        tiers.cheap = ["pro/vendor/small", "flash"]
    "#;
    assert_eq!(serving(text, Tier::Cheap), ["pro/vendor/small:2", "flash/cheap:8"]);
    assert_eq!(serving(text, Tier::Mid), ["flash/mid:8", "pro/large:2"]);
}

#[test]
fn a_mistake_is_named_with_its_place() {
    for (text, expected) in [
        ("[agent]\n\nslot = 2", "line 3: unknown name `slot` (did you mean `slots`?)"),
        ("[pipline]", "line 1: unknown name `pipline` (did you mean `pipeline`?)"),
        ("[projects.a]\nround = 1", "line 2: unknown name `round` (did you mean `rounds`?)"),
        ("pipeline.call_timeout = 30", "line 1: expected a time above zero with its unit"),
        ("pipeline.gate_timeout = \"0s\"", "line 1: expected a time above zero with its unit"),
        ("agent.slots = 0", "line 1: invalid value: integer `0`"),
        ("pools.a.provider = \"cluade\"", "pools.a: there is no provider `cluade` (did you mean"),
        ("tiers.mid = [\"nope\"]", "tiers.mid: there is no pool `nope`"),
        ("providers.x.command = [\"./x\"]", "providers.x.command: give the program's full path"),
        ("providers.x.kind = \"command\"", "providers.x: needs `command"),
        ("projects.a = { repo = \"a/b\", forge = \"gitea\" }", "projects.a: Gitea needs `api_url`"),
    ] {
        assert!(error(text).starts_with(expected), "{}", error(text));
    }
}

#[test]
fn a_project_overrides_the_pipeline_key_by_key() {
    let text = "pipeline = { rounds = 5, call_timeout = \"1m\" }\n\
                projects.shop = { repo = \"acme/shop\", rounds = 1 }";
    let settings = Settings::parse(text).unwrap();
    let policy = settings.projects["shop"].pipeline(&settings.pipeline).policy(&Source::Burn);
    assert_eq!((policy.rounds, policy.strikes, policy.call_timeout.as_secs()), (1, 3, 60));
}

#[test]
fn a_key_that_asks_for_what_this_version_lacks_is_reported() {
    let text = "pipeline = { review = true, plan = false }\n\
                projects.shop = { repo = \"acme/shop\", merge = \"auto\", dispatch = false }";
    let keys = Settings::parse(text).unwrap().without_effect();
    assert_eq!(keys, ["pipeline.review", "projects.shop.merge"]);
}
