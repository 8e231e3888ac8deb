//! Small real projects, each with its real test runner, on a machine that has a sandbox.
//!
//! In each, `tax` rounds down and should not, and a test holds that the tax on 100 is 8.

use serde_json::json;

use crate::provided;
use crate::support::{Machine, Repo, find_tool};

impl Machine {
    /// Gives the machine a sandbox. Its scripts can then leave marks only if its settings let them.
    pub(crate) fn add_sandbox(&self) {
        self.install("bwrap", &provided("AGB_TEST_BWRAP"));
    }

    pub(crate) fn add_npm(&self) {
        ["node", "npm"].iter().for_each(|tool| self.install(tool, &find_tool(tool)));
    }

    /// The scripts that pnpm makes for a package's commands use the other three.
    pub(crate) fn add_pnpm(&self) {
        self.install("pnpm", &provided("AGB_TEST_PNPM"));
        for tool in ["node", "dirname", "sed", "uname"] {
            if !self.dir.join("bin").join(tool).exists() {
                self.install(tool, &find_tool(tool));
            }
        }
    }

    pub(crate) fn add_python(&self) {
        self.install("python3", &provided("AGB_TEST_PYTEST").with_file_name("python3"));
    }

    pub(crate) fn add_go(&mut self) {
        self.install("go", &provided("AGB_TEST_GO"));
        self.env.insert("GOCACHE", provided("AGB_TEST_GOCACHE").into());
    }

    pub(crate) fn add_rust(&self) {
        for tool in ["cargo", "rustc", "rustdoc"] {
            self.install(tool, &provided("AGB_TEST_CARGO_BIN").join(tool));
        }
        ["cc", "ld"].iter().for_each(|tool| self.install(tool, &find_tool(tool)));
    }
}

pub(crate) fn shop(builder: &str) -> (Machine, Repo) {
    let (machine, repo) = Machine::with_builder(builder);
    machine.add_sandbox();
    ["mv", "sed"].iter().for_each(|tool| machine.install(tool, &find_tool(tool)));
    (machine, repo)
}

/// The project's dependency is a git repository, so cargo must write its cache. That is among the
/// marks, where jobs can see it.
pub(crate) fn rust(builder: &str) -> (Machine, Repo) {
    let (machine, repo) = shop(builder);
    let manifest = "[package]\nedition = '2024'\nname = ";
    machine.add_rust();
    let rates = Repo::create(&machine, "marks/rates");
    rates.write("Cargo.toml", &format!("{manifest}'rates'"));
    rates.commit("src/lib.rs", "pub const RATE: u32 = 8;");
    let url = format!("file://{}", rates.path.display());
    repo.write(
        "Cargo.toml",
        &format!("{manifest}'shop'\n[lib]\ndoctest = false\n[dependencies]\nrates.git = '{url}'\n"),
    );
    repo.write(".gitignore", "target\nCargo.lock\n");
    repo.write("tests/cart.rs", "#[test]\nfn adds() {\n    assert_eq!(shop::tax(100), 8);\n}\n");
    repo.commit(
        "src/lib.rs",
        "pub fn tax(cents: u32) -> u32 {\n    share(cents) / 100\n}\n\
         fn share(cents: u32) -> u32 {\n    cents * rates::RATE\n}\n\
         #[cfg(test)]\nmod tests {\n    #[test]\n    fn scales() {\n        assert_eq!(super::share(2), 16);\n    }\n}\n",
    );
    (machine, repo)
}

pub(crate) fn python(builder: &str) -> (Machine, Repo) {
    let (machine, repo) = shop(builder);
    machine.install("pytest", &provided("AGB_TEST_PYTEST"));
    repo.write("pyproject.toml", "[tool.pytest.ini_options]\npythonpath = ['.']\n");
    repo.write("tests/test_tax.py", "from shop import tax\n\ndef test_zero():\n    assert tax(0) < 5\n\ndef test_adds():\n    assert tax(100) == 8\n");
    repo.commit("shop.py", "def tax(cents):\n    return cents * 8 // 100\n");
    (machine, repo)
}

pub(crate) fn go(builder: &str) -> (Machine, Repo) {
    let (mut machine, repo) = shop(builder);
    machine.add_go();
    repo.write("go.mod", "module shop\n\ngo 1.22\n");
    repo.write(
        "tax_test.go",
        "package shop\n\nimport \"testing\"\n\nfunc TestAdds(t *testing.T) {\n\tif Tax(100) != 8 {\n\t\tt.Fail()\n\t}\n}\n",
    );
    repo.commit("tax.go", "package shop\n\nfunc Tax(cents int) int { return cents * 8 / 100 }\n");
    (machine, repo)
}

/// Makes a JavaScript project whose dependency is a folder, which `npm ci` links.
pub(crate) fn javascript(builder: &str) -> (Machine, Repo) {
    let (machine, repo) = shop(builder);
    machine.add_npm();
    machine.install("jest", &provided("AGB_TEST_JEST"));
    repo.write("rates/package.json", r#"{"name": "rates", "version": "1.0.0"}"#);
    repo.write("rates/index.js", "exports.RATE = 8;\n");
    let package =
        json!({ "dependencies": { "rates": "file:rates" }, "scripts": { "test": "jest" } });
    repo.write("package.json", &package.to_string());
    repo.write(".npmrc", "offline=true\naudit=false\nupdate-notifier=false\n");
    let mut lock = machine.command(find_tool("npm"));
    assert!(
        lock.current_dir(&repo.path)
            .args(["install", "--package-lock-only"])
            .output()
            .unwrap()
            .status
            .success()
    );
    repo.write("shop.test.js", "const { tax } = require('./shop');\ntest('zero', () => {\n  expect(tax(0)).toBeLessThan(5);\n});\ntest('adds', () => {\n  expect(tax(100)).toBe(8);\n});\n");
    repo.commit(
        "shop.js",
        "exports.tax = (cents) => Math.floor(cents * require('rates').RATE / 100);\n",
    );
    (machine, repo)
}
