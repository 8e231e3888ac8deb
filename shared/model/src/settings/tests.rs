use super::*;
use crate::{Source, UtcOffset};

fn error(text: &str) -> String {
    Settings::parse(text).unwrap_err().to_string()
}

fn serving(text: &str, tier: Tier) -> Vec<String> {
    let pools = Settings::parse(text).unwrap().pools();
    let describe = |way: Way| format!("{}/{}:{}", way.pool.name, way.model, way.pool.cap);
    pools.serving(tier).into_iter().map(describe).collect()
}

#[test]
fn each_built_in_provider_serves_every_tier_by_itself() {
    let pools = Settings::default().pools();
    let models = |name: &str| {
        Tier::ALL.map(|tier| {
            let way =
                pools.serving(tier).into_iter().find(|way| way.provider.name.as_str() == name);
            way.map(|way| format!("{}/{}", way.pool.name, way.model)).unwrap()
        })
    };
    assert_eq!(models("claude"), ["claude/haiku", "claude/sonnet", "claude/opus"]);
    assert_eq!(models("gemini"), ["gemini-flash/flash", "gemini-flash/flash", "gemini-pro/pro"]);
    assert!(models("codex").iter().chain(&models("agy")).all(|model| !model.ends_with('/')));

    let caps =
        pools.iter().map(|pool| format!("{} {} {}", pool.name, pool.cap, pools.base(&pool.family)));
    let expected =
        ["claude 4 4", "codex 4 4", "gemini-flash 8 12", "gemini-pro 4 12", "gpt-oss 2 4"];
    assert_eq!(caps.collect::<Vec<_>>(), expected);
}

#[test]
fn a_model_is_named_by_its_tier_its_pool_or_its_provider_in_that_order() {
    let text = r#"
        providers.claude.models = { cheap = "small", mid = "medium" }
        pools = { claude.provider = "claude", fixed = { provider = "claude", model = "one" } }
        tiers.cheap = ["fixed/two"]
    "#;
    assert_eq!(serving(text, Tier::Cheap), ["fixed/two:4"]);
    assert_eq!(serving(text, Tier::Mid), ["claude/medium:4", "fixed/one:4"]);
    assert_eq!(serving(text, Tier::Frontier), ["claude/opus:4", "fixed/one:4"]);
}

#[test]
fn a_pool_with_a_built_in_name_starts_from_that_pool_and_serves_every_tier() {
    let text = "pools.gemini-pro.cap = 2";
    assert_eq!(serving(text, Tier::Cheap), ["gemini-pro/gemini-3.1-pro-low:2", "gemini-pro/pro:2"]);
}

#[test]
fn working_hours_are_local_and_may_pass_midnight() {
    let text = "quota.working = { hours = '22 – 6:30', days = ['fri'], reserve_pct = 30 }";
    let working = Settings::parse(text).unwrap().quota.working.unwrap();
    let end_after = |time: &str| {
        let time = humantime::parse_rfc3339(time).unwrap().into();
        working.end_after(time, UtcOffset(2 * 3600)).map(|end| end.to_string())
    };
    let saturday_morning = Some("2027-01-09T04:30:00Z".to_owned());
    assert_eq!(end_after("2027-01-08T19:59:59Z"), None);
    assert_eq!(end_after("2027-01-08T20:00:00Z"), saturday_morning);
    assert_eq!(end_after("2027-01-09T04:29:59Z"), saturday_morning);
    assert_eq!(end_after("2027-01-09T04:30:00Z"), None);
    assert_eq!(end_after("2027-01-09T21:00:00Z"), None);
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
        ("coordinator.dashboard = 3333", "line 1: expected an address with its port"),
        ("coordinator.dashboard_url = 'mini:3333'", "line 1: expected an address such as"),
        ("notify.a = { url = 'http://a', digest = '8am' }", "line 1: expected a time of day"),
        (
            "notify.a = { url = 'http://a', events = ['digest'] }",
            "notify.a: give the time of its digest",
        ),
        ("notify.phone.format = 'ntfy'", "notify.phone: give one of `url`"),
        ("notify.phone.url = 'ntfy.sh/a'", "notify.phone: `url` must start with https://"),
        ("notify.a = { url = 'http://a', events = ['park'] }", "line 1: unknown name `park` (did"),
        ("agent.slots = 0", "line 1: invalid value: integer `0`"),
        ("pools.a.provider = \"cluade\"", "pools.a: there is no provider `cluade` (did you mean"),
        ("quota.reserve_pct = 101", "line 1: expected a percentage"),
        ("quota.reserve_pct = '10%'", "line 1: expected a percentage"),
        ("quota.half_pct = 60", "quota.half_pct: 60 is above full_pct"),
        ("quota.bases.gemeni = 2", "quota.bases: no pool is of the family `gemeni` (did you mean"),
        (
            "quota.working = { hours = '9am-5pm', reserve_pct = 30 }",
            "line 1: expected hours such as",
        ),
        ("pipeline.max_ticket_usd = '$5'", "line 1: expected dollars"),
        ("agent.credit = { provider = 'claude', slots = 1 }", "line 1: missing field `daily_usd`"),
        (
            "agent.credit = { provider = 'x', slots = 1, daily_usd = 1 }",
            "agent.credit: needs `key_env`",
        ),
        (
            "providers.agy.quota_command = ['bin/q']",
            "providers.agy.quota_command: give the program's",
        ),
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
fn a_standby_has_its_primarys_settings_under_its_own_but_none_of_its_addresses() {
    let fleet = "coordinator = { listen = '10.0.0.1:1', scan_interval = '1m' }\n\
                 agent = { name = 'mini', slots = 3 }\n\
                 projects.shop = { repo = 'acme/shop', dispatch = true }";
    let merged = Settings::parse_over(fleet, "projects.shop.token_env = 'T'\nagent.slots = 1");
    let expected = "coordinator.scan_interval = '1m'\nagent.slots = 1\n\
                    projects.shop = { repo = 'acme/shop', dispatch = true, token_env = 'T' }";
    assert_eq!(merged.unwrap(), Settings::parse(expected).unwrap());
    let error = Settings::parse_over(fleet, "\nagent.slot = 1").unwrap_err().to_string();
    assert!(error.starts_with("line 2: unknown name `slot`"), "{error}");
}

#[test]
fn a_gate_is_a_command_or_a_table_and_build_comes_first() {
    let project =
        |gates: &str| format!("[projects.shop]\nrepo = 'a/b'\ngate_network = false\n{gates}");
    let text = project(
        "gate = { audit = 'a', build = 'b', old = ' ', web = { command = 'w', dir = './web/', timeout = '1m', \
         report = 'out/*.xml', network = true, tools = ['deno'] } }",
    );
    let settings = Settings::parse(&text).unwrap();
    let shop = &settings.projects["shop"];
    let gates = shop.pipeline(&settings.pipeline).gates(&shop.gate).0;
    let shown = gates.iter().map(|gate| {
        format!(
            "{} {:?} {:?} {} {}",
            gate.name, gate.dir, gate.timeout, gate.parser, gate.has_network
        )
    });
    let expected = [
        r#"build "" 1200s auto false"#,
        r#"audit "" 1200s auto false"#,
        r#"web "web" 60s junit true"#,
    ];
    assert_eq!(shown.collect::<Vec<_>>(), expected);
    assert!(shop.needs().tools.contains("deno"));

    for (gate, mistake) in [
        ("{ comand = 'x' }", "did you mean `command`?"),
        ("{ command = 'x', parser = 'pytests' }", "did you mean `pytest`?"),
        ("{ command = 'x', parser = 'junit' }", "gate.test: needs `report`"),
        ("{ command = 'x', dir = '../x' }", "leaves the repository"),
        ("7", "a shell command, or a table"),
    ] {
        let error =
            Settings::parse(&project(&format!("gate.test = {gate}"))).unwrap_err().to_string();
        assert!(error.contains(mistake), "{error}");
    }
}

#[test]
fn a_projects_pipeline_keys_are_checked_like_the_general_ones() {
    for key in crate::schema::keys::<Pipeline>() {
        let general = error(&format!("[pipeline]\n\n{key} = []"));
        assert!(general.starts_with("line 3: "), "{general}");
        assert_eq!(error(&format!("[projects.shop]\nrepo = 'a/b'\n{key} = []")), general);
    }
}
