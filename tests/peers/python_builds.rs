//! Set-up builds a Python project as pip does by hand, with the build tools that it asks for.

use crate::gitea::Gitea;
use crate::projects::shop;
use crate::registry::Registry;
use crate::support::assert_has;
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
