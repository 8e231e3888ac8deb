use agb_model::Globs;

use super::*;

const SCSS: &str = "# Notes\n\n## Include closure\n\n- **Directive**: `@use \"<path>\"`\n";

fn set(paths: &str) -> BTreeSet<String> {
    paths.split_whitespace().map(Into::into).collect()
}

fn layout(guide: &str, sources: &[(&str, &str)]) -> Layout {
    let declared = Declaration::parse(guide).unwrap().unwrap_or_default();
    let sources: BTreeMap<_, _> = sources.iter().map(|&(a, b)| (a.into(), b.into())).collect();
    Layout::new(
        &declared.includes,
        &declared.generated,
        &sources.keys().cloned().collect(),
        &sources,
    )
}

fn collision(layout: &Layout, a: &str, b: &str) -> Option<String> {
    let [a, b] = [a, b].map(|paths| layout.footprint(&layout.closure(&set(paths)), &set("")));
    assert_eq!(a.collision(&b).is_some(), b.collision(&a).is_some());
    a.collision(&b).map(Into::into)
}

#[test]
fn a_section_is_read_however_it_is_typed() {
    for guide in [
        "## Include closure\n\n- **Directive**: `@use \"<path>\"`\n- **Paths**: repo-root\n- **Generator**: `just css`",
        "\u{feff}Include Closure\r\n---\r\n**Directive:** @use \"<path>\"\r\n**Paths:** `repo-root`\r\nGenerator: just css\r\n",
        "# A\n### include closure:\n* paths: from the repo root\n* generator: `just css` (slow)\n* directive: `@use \"<path>\"`, not `@import`\n## B\nPaths: no",
    ] {
        let generator = Declaration::parse(guide).unwrap().unwrap().generator;
        let layout = layout(guide, &[("a/site.scss", "@use  \"b/x\";"), ("b/_x.scss", "")]);
        assert_eq!(generator.as_deref(), Some("just css"), "{guide}");
        assert_eq!(layout.closure(&set("b/_x.scss")), set("a/site.scss b/_x.scss"), "{guide}");
    }
    for (guide, mode) in [
        ("", Mode::Subtree),
        ("```\n## Include closure\nNone\n```", Mode::Subtree),
        ("## Include closure\n\nNone.\n", Mode::NoIncludeGraph),
        ("## Include closure\n- Directive: none\n- Generator: None", Mode::NoIncludeGraph),
        ("## Include closure\n- **Directive**: Python imports", Mode::Closure),
    ] {
        assert_eq!(layout(guide, &[]).mode(), mode, "{guide}");
    }
}

#[test]
fn a_section_that_is_unclear_is_refused() {
    for (lines, why) in [
        ("We use Sass.\n# Next\nNone", "has no directive"),
        ("Directive: `@use`", "one `<path>`"),
        ("Directive: `<path>`", "one `<path>`"),
        ("Directive: `use <path> as <path>`", "one `<path>`"),
        ("Directive: `use <path>`\nPaths: absolute", "`repo-root`"),
    ] {
        let error = Declaration::parse(&format!("## Include closure\n{lines}")).unwrap_err();
        assert!(error.to_string().contains(why), "{error}");
    }
}

#[test]
fn a_closure_goes_one_hop_up() {
    let layout = layout(
        SCSS,
        &[
            ("all.scss", "@use \"css/site\";"),
            ("css/site.scss", "@use \"parts/a.scss\"; @use \"../theme\" as t;\n@use \"new.scss\";"),
            ("css/parts/a.scss", "@use \"../../../outside\";"),
            ("css/parts/b.scss", ""),
            ("theme/_index.scss", ""),
        ],
    );
    for file in ["css/parts/a.scss", "theme/_index.scss", "css/new.scss", "css/parts/*", "theme"] {
        assert_eq!(layout.closure(&set(file)), set(&format!("{file} css/site.scss")));
    }
    assert_eq!(layout.closure(&set("./css/parts/b.scss")), set("css/parts/b.scss"));
    assert_eq!(collision(&layout, "css/parts/a.scss", "theme/").unwrap(), "css/site.scss");
    assert_eq!(collision(&layout, "css/parts/a.scss", "css/parts/b.scss all.scss"), None);
}

#[test]
fn python_imports_are_followed_in_all_their_forms() {
    let importers = [
        ("tests/a.py", "import os, shop.tax as t"),
        ("tests/b.py", "from shop import (\n  cart,  # )\n  tax as t,\n)"),
        ("tests/c.py", "def f():\r\n    from shop.tax \\\r\n        import rate"),
        ("src/shop/d.py", "from . import tax"),
        ("src/shop/web/e.py", "try: from ..tax import *"),
    ];
    let others = [
        ("src/shop/__init__.py", ""),
        ("src/shop/tax.py", ""),
        ("src/shop/f.py", "import tax\n# import shop.tax\n\"\"\"\nimport shop.tax\n\"\"\""),
        ("src/shop/g.py", "from shop import taxi"),
    ];
    let guide = "## Include closure\nDirective: python imports";
    let closure =
        layout(guide, &[&importers[..], &others].concat()).closure(&set("src/shop/tax.py"));
    assert_eq!(closure, set(&(importers.map(|(file, _)| file).join(" ") + " src/shop/tax.py")));
}

#[test]
fn with_no_section_files_collide_by_their_folders() {
    let files = set(
        "a/b/x.rs a/b/y.rs a/y.rs a/c/y.rs a/bc/y.rs a/y_test.go a/notes.md tests/a.rs tests/b.rs",
    );
    let layout = layout("", &files.iter().map(|file| (file.as_str(), "")).collect::<Vec<_>>());
    for (a, b, collides) in [
        ("a/b/x.rs", "a/b/y.rs", true),
        ("a/*.c", "a/y.rs", true),
        ("a/new.rs a/y_test.go a/notes.md", "a/y.rs", false),
        ("tests/a.rs", "tests/b.rs tests/new.rs", false),
        ("tests/", "tests/b.rs", true),
        ("a/new.rs", "a/new.rs", true),
        ("a/b/x.rs", "a/y.rs", true),
        ("a/b/", "a/y.rs", true),
        ("a/b/x.rs", "a/c/y.rs", false),
        ("a/b/x.rs", "a/bc/y.rs", false),
        ("x.rs", "a/y.rs y.rs", false),
        ("x.rs", "x.rs", true),
    ] {
        assert_eq!(collision(&layout, a, b).is_some(), collides, "{a} and {b}");
    }
    let waiter = layout.footprint(&set("a/b/x.rs"), &set(""));
    let planned = |changed| layout.planned_footprint(&set("a/y.rs"), &set("a/y.rs"), &set(changed));
    assert_eq!(waiter.collision(&planned("a/y.rs")), None);
    assert_eq!(waiter.collision(&planned("a/y.rs a/b/y.rs")), Some("a/b/y.rs"));
    let open = set("a/y.rs a/b/*.rs");
    assert_eq!(waiter.collision(&layout.exactly(&open)), None);
}

#[test]
fn lockfiles_changelogs_and_generated_files_are_never_held() {
    let guide = format!("{SCSS}- **Generated**: `dist/`, `*.gen.ts`");
    let layout = layout(&guide, &[("dist/all.scss", "@use \"../a\""), ("a.scss", "")]);
    let files = set("Cargo.lock CHANGELOG.md dist/site.css api.gen.ts");
    assert_eq!(layout.closure(files.iter().chain(&set("a.scss"))), set("a.scss"));
    assert_eq!(layout.footprint(&set("**"), &set("")).collision(&layout.exactly(&files)), None);
}

#[test]
fn globs_that_name_different_files_do_not_collide() {
    for (a, b) in [
        ("src/*.js", "src/*.css"),
        ("src/*.js", "src/a/b.js"),
        ("**/*.md", "src/a.rs"),
        ("src/{a,b}/**", "src/c/"),
        ("src/tax", "src/taxi/**"),
        ("app/[id]/page.tsx", "app/about/page.tsx"),
    ] {
        assert_eq!(collision(&Layout::as_written(&[]), a, b), None, "{a} and {b}");
    }
}

#[test]
fn scopes_that_both_allow_a_file_always_collide() {
    let mut dice = fastrand::Rng::with_seed(7);
    let layout = Layout::as_written(&[]);
    let folders = ["", "a/", "b/", "a/a/", "a/b/", "b/a/"];
    let files =
        folders.map(|folder| ["a.x", "b.x", "ab.y"].map(|name| folder.to_owned() + name)).concat();
    let mut scope = || {
        let steps = ["a", "b", "*", "**", "*.x", "a*", "?.x", "[ab]", "{a,b/a}", "a.x", "ab.y"];
        let steps: Vec<_> = (0..dice.usize(1..4)).map(|_| dice.choice(steps).unwrap()).collect();
        steps.join("/") + dice.choice(["", "", "/"]).unwrap()
    };
    let mut shared = 0;
    for _ in 0..1500 {
        let [a, b] = [scope(), scope()];
        let allowed = [&a, &b].map(|glob| Globs::new(std::slice::from_ref(glob)).unwrap());
        if files.iter().any(|file| allowed.iter().all(|globs| globs.matches(file))) {
            assert!(collision(&layout, &a, &b).is_some(), "{a} and {b}");
            shared += 1;
        }
    }
    assert!(shared > 50, "{shared}");
}

#[test]
fn a_clump_has_up_to_three_tickets_with_one_known_closure() {
    let closures = ["a s", "b s", "a s", "", "", "a s", "a s", "c", "c"];
    let found = clumps((1..=9).rev().zip(closures).map(|(n, paths)| (n, set(paths), n == 1)));
    let tickets: Vec<_> = found.iter().map(|clump| &clump.tickets[..]).collect();
    assert_eq!(tickets, [&[4, 7, 9][..], &[8], &[6], &[5], &[3], &[2], &[1]]);
    assert_eq!(hubs(&found[..4]), set("s"));
}

#[test]
fn a_path_index_finds_every_footprint_that_collides_and_not_all_others() {
    let mut dice = fastrand::Rng::with_seed(7);
    let names = ["a", "a", "ab", "b", "b.rs", "c", "*", "a*", "**", "{a,b}", "{a/b,c}", "[a]"];
    for layout in [Layout::as_written(&[]), layout("", &[])] {
        let mut path = || {
            let depth = dice.usize(1..4);
            (0..depth).map(|_| *dice.choice(&names).unwrap()).collect::<Vec<_>>().join("/")
        };
        let footprints: Vec<_> =
            (0..150).map(|_| layout.footprint(&layout.closure([&path()]), &set(""))).collect();
        let mut path_index = PathIndex::default();
        for (owner, footprint) in footprints.iter().enumerate() {
            path_index.add(&owner, footprint);
        }
        path_index.remove(&0);
        for wanted in &footprints {
            let near = path_index.near(wanted);
            let mut far =
                footprints.iter().enumerate().skip(1).filter(|(owner, _)| !near.contains(owner));
            assert!(far.all(|(_, held)| wanted.collision(held).is_none()), "{wanted:?}");
            assert!(!near.contains(&0));
        }
        assert!(footprints.iter().any(|wanted| path_index.near(wanted).len() < 100));
    }
}
