//! Set-up builds a Python project as pip does by hand, with the build tools that it asks for.

use crate::gitea::Gitea;
use crate::projects::shop;
use crate::provided;
use crate::registry::Registry;
use crate::support::{assert_has, ticket};
use crate::workspaces::by_hand;

/// Runs `doctor --gates` on a project whose `setup.py` starts with `check`, and returns its report.
/// The project builds with the package `stamp`, of which the owner has an older copy than the
/// registry.
fn diagnose_build(check: &str, exit_code: i32) -> String {
    let (mut machine, repo) = shop("");
    machine.add_python();
    let registry = Registry::start();
    registry.publish_pytest();
    registry.publish_python("stamp", "AGE = 'new'");
    machine.env.insert("PIP_INDEX_URL", registry.url("simple").into());

    let own = machine.dir.join("user/env");
    let make = format!(
        "python3 -m venv --without-pip --system-site-packages '{0}'; cd '{0}'/lib/*/site-packages
        echo \"AGE = 'old'\" >stamp.py",
        own.display()
    );
    by_hand(&machine, &repo, &make);
    let path = std::env::join_paths([own.join("bin"), machine.dir.join("bin")]).unwrap();
    machine.env.extend([("PATH", path), ("VIRTUAL_ENV", own.into())]);

    repo.write(".gitignore", "*.egg-info\n");
    repo.write("pyproject.toml", "[build-system]\nrequires = ['setuptools', 'stamp']\n");
    let setup = "setuptools.setup(name='shop', py_modules=['tax'])";
    repo.write("setup.py", &format!("import setuptools, stamp\n{check}\n{setup}\n"));
    repo.write("test_tax.py", "import tax\n\ndef test_rate():\n    assert tax.RATE == 8\n");
    repo.commit("tax.py", "RATE = 8\n");

    let gitea = Gitea::start();
    gitea.serve(&mut machine, &repo, "projects.shop.gate.test = 'python -m pytest'");
    machine.doctor("--gates", exit_code)
}

#[test]
fn the_owners_packages_stay_out_of_an_isolated_build() {
    let check = "assert stamp.AGE == 'new', 'the build took the old stamp'";
    assert_has(diagnose_build(check, 0), "pass test gate on mini");
}

#[test]
fn a_failed_build_is_reported_with_its_own_error() {
    let check = "raise RuntimeError('libtax is ' + 'missing')";
    assert_has(diagnose_build(check, 1), "RuntimeError: libtax is missing");
}

#[test]
fn what_uv_builds_into_the_sources_is_there_for_every_commit() {
    let (machine, repo) = shop("write");
    machine.add_python();
    machine.install("uv", &provided("AGB_TEST_UV"));
    let registry = Registry::start();
    registry.publish_pytest();
    let index = format!("[[index]]\nurl = '{}'\ndefault = true\n", registry.url("simple"));
    machine.write("user/.config/uv/uv.toml", index);

    repo.write(".gitignore", "*.egg-info\nspeedups.py\n.venv\n");
    let project = "[project]\nname = 'shop'\nversion = '1'\nrequires-python = '>=3.11'\n";
    repo.write("pyproject.toml", &format!("{project}[build-system]\nrequires = ['setuptools']\n"));
    repo.write(
        "setup.py",
        "import setuptools\nopen('src/shop/speedups.py', 'w')\nsetuptools.setup()\n",
    );
    by_hand(&machine, &repo, "uv lock --no-cache");
    repo.commit("src/shop/__init__.py", "");

    machine.plan(
        "uv run python -c 'import shop.speedups'",
        [ticket("tax", &[]), ticket("vat", &["tax"])],
    );
    machine.run("run plan.json").exits(0);
}
