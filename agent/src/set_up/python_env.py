"""Make .venv in the working directory, so that the project is imported from this worktree.

The environment sees the packages of the Python that runs this, so tools that the owner has
installed work, with no network too. It sees no other copy of the project itself, and an
installed project's code can import only what the project declares.

Arguments: --install to install what the project declares, --pytest if the gates need pytest,
--checkout=FOLDER for each of the owner's checkouts of the project, and the folders that the gates
run in. A job cannot look into those checkouts, so the agent finds them among what --paths prints.
"""

from __future__ import annotations

import sys

# The project's own files must not stand in for the modules below.
sys.path = [entry for entry in sys.path if entry]

import configparser
import json
import os
import re
import shlex
import subprocess
import sysconfig
import tempfile
import venv
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Iterable, Iterator
from urllib.parse import urlparse
from urllib.request import url2pathname

if sys.version_info >= (3, 11):
    import tomllib
elif find_spec("tomli"):
    import tomli as tomllib
else:
    from pip._vendor import tomli as tomllib

ROOT = Path.cwd()
ENV = ROOT / ".venv"
PYTHON = ENV / "bin" / "python"
PLACES = {"base": str(ENV), "platbase": str(ENV)}
SITE = Path(sysconfig.get_path("purelib", "posix_prefix", PLACES))
CHECKOUTS = [Path(word.partition("=")[2]) for word in sys.argv if word.startswith("--checkout=")]
OWNERS_SITES = [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]

# Where projects list what their tests need. The first kind that a project has is taken.
KINDS = [("test", "tests", "testing"), ("dev", "develop", "development")]
REQUIREMENTS = [
    "requirements-{}.txt",
    "requirements_{}.txt",
    "{}-requirements.txt",
    "requirements/{}.txt",
    "{}/requirements.txt",
]

# A folder or a file with such a name holds no code that the project ships.
UNSHIPPED = r"(^|/)(\.[^/]*|(bench|doc|e2e|example|fixture|sample|script|test|third.?party|tool|vendor)[^/]*|[^/]*_tests?\.py|conftest\.py|noxfile\.py)(/|$)"

INHERIT = """\
import re
import sys
from importlib import machinery


def is_asked_for_by_project():
    frame = sys._getframe(2)
    while frame.f_back and "importlib" in frame.f_code.co_filename:
        frame = frame.f_back
    file = frame.f_code.co_filename
    return file.startswith({root!r}) and not re.search({unshipped!r}, file[len({root!r}):])


class Finder(machinery.FileFinder):
    def find_spec(self, name, target=None):
        if name in {hidden!r} or name in {undeclared!r} and is_asked_for_by_project():
            return None
        return super().find_spec(name, target)


def find_in_owners_site(path):
    if path not in {sites!r}:
        raise ImportError
    return Finder(
        path,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    )


sys.path_hooks.insert(0, find_in_owners_site)
sys.path.extend(path for path in {sites!r} if path not in sys.path)
"""


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def name_in(requirement: str) -> str:
    return canonical(re.split(r"[^\w.-]", requirement.strip())[0])


def name_of(package: metadata.Distribution) -> str:
    return canonical(package.metadata["Name"] or "?")


def modules_of(packages: Iterable[metadata.Distribution]) -> set[str]:
    return {file.parts[0].split(".")[0] for package in packages for file in package.files or []} - {""}


def wanted(names: Any) -> list[str]:
    found = ([name for name in kind if name in names] for kind in KINDS)
    return next(filter(None, found), [])


class Project:
    """A folder of this worktree that has Python's manifests."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pyproject: dict[str, Any] = tomllib.loads(self.read("pyproject.toml"))
        self.settings = configparser.ConfigParser(interpolation=None, strict=False)
        self.settings.read_string(self.read("setup.cfg"))
        self.declared: dict[str, Any] = self.pyproject.get("project", {})
        self.has_build = "build-system" in self.pyproject or (folder / "setup.py").exists()
        self.is_package = self.has_build or bool(self.declared)

    def read(self, name: str) -> str:
        file = self.folder / name
        return file.read_text(encoding="utf-8-sig") if file.exists() else ""

    def name(self) -> str:
        in_script = re.search(r"""\bname\s*=\s*['"]([\w.-]+)""", self.read("setup.py"))
        in_settings = self.settings.get("metadata", "name", fallback=in_script[1] if in_script else "")
        in_poetry = self.pyproject.get("tool", {}).get("poetry", {}).get("name", in_settings)
        return canonical(self.declared.get("name", in_poetry))

    def extras(self) -> list[str]:
        names = [*self.declared.get("optional-dependencies", {})]
        names += re.findall(r"""['"](\w+)['"]\s*:""", self.read("setup.py"))
        if self.settings.has_section("options.extras_require"):
            names += self.settings["options.extras_require"]
        return wanted(names)

    def needs_to_run(self) -> list[str]:
        """Arguments for `pip install`."""
        file = self.folder / "requirements.txt"
        return [*self.declared.get("dependencies", []), *["--requirement", str(file)] * file.is_file()]

    def needs_to_test(self) -> Iterator[str]:
        optional = self.declared.get("optional-dependencies", {})
        groups = self.pyproject.get("dependency-groups", {})
        for extra in self.extras():
            yield from optional.get(extra, [])
        unread, seen = wanted(groups), set()
        while unread:
            seen.add(unread[-1])
            for entry in groups.get(unread.pop(), []):
                if isinstance(entry, str):
                    yield entry
                elif entry["include-group"] not in seen:
                    unread.append(entry["include-group"])

        files = {
            kind: self.folder / pattern.format(kind)
            for kind in sum(KINDS, ())
            for pattern in REQUIREMENTS
            if (self.folder / pattern.format(kind)).is_file()
        }
        for kind in wanted(files):
            yield from ("--requirement", str(files[kind]))

    def sources(self) -> list[Path]:
        found = self.pyproject.get("tool", {}).get("setuptools", {}).get("package-dir", {}).get("", "src")
        return [folder for folder in (self.folder / found, self.folder) if folder.is_dir()]


def editable_source(package: metadata.Distribution) -> Path | None:
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    is_editable = origin.get("dir_info", {}).get("editable")
    return Path(url2pathname(urlparse(origin["url"]).path)) if is_editable else None


def counterpart(source: Path | None) -> Path | None:
    """The folder of this worktree that `source` is in another checkout of the project."""
    checkout = next((folder for folder in CHECKOUTS if source and folder in (source, *source.parents)), None)
    return ROOT / source.relative_to(checkout) if source and checkout else None


def paths_by_hand() -> list[Path]:
    """The folders that the owner has put on Python's path. Python leaves out those that it cannot see."""
    files = (file for site in OWNERS_SITES for file in sorted(Path(site).glob("*.pth")) if file.is_file())
    lines = (line.strip() for file in files for line in file.read_text(errors="replace").splitlines())
    entries = [*sys.path, *(line for line in lines if line.startswith("/"))]
    return [Path(entry) for entry in entries if not entry.startswith((sys.prefix, sys.base_prefix, f"{ROOT}/"))]


def can_list(folder: Path) -> bool:
    try:
        return bool(os.listdir(folder))
    except OSError:
        return False


def find_projects(folders: list[Path], installed: list[metadata.Distribution]) -> list[Project]:
    """The projects in `folders`, and those further in that the owner has installed or that the repository consists of."""
    counterparts = filter(None, (counterpart(editable_source(package)) for package in installed))
    folders = [folder for folder in dict.fromkeys([*folders, *counterparts]) if folder.is_dir()]
    projects = [Project(folder) for folder in folders]
    git = ["git", "ls-files", "-z", "*/pyproject.toml", "*/setup.py"]
    manifests = subprocess.run(git, capture_output=True, text=True).stdout.split("\0")
    further = {ROOT / Path(file).parent for file in manifests if file and not re.search(UNSHIPPED, file)}
    takes_all = not any(project.is_package for project in projects)
    names = set(map(name_of, installed))
    for folder in sorted(further - set(folders)):
        try:
            project = Project(folder)
        except (configparser.Error, tomllib.TOMLDecodeError):
            continue  # A template's manifest need not be valid.
        if takes_all or project.name() in names:
            projects.append(project)
    return projects


def inherit(others: list[metadata.Distribution], hidden: set[str], undeclared: set[str]) -> None:
    """Let the environment see the owner's packages, and run their commands."""
    lines = ["import _agb_inherit"]
    for package in others:
        for file in package.files or []:
            if len(file.parts) == 1 and file.suffix == ".pth" and os.path.exists(file.locate()):
                lines += file.read_text().splitlines()
        for command in package.entry_points:
            if command.group == "console_scripts":
                write_command(command.name, command.value)
    places = {"root": f"{ROOT}/", "unshipped": UNSHIPPED, "sites": OWNERS_SITES}
    hook = INHERIT.format(hidden=sorted(hidden), undeclared=sorted(undeclared), **places)
    (SITE / "_agb_inherit.py").write_text(hook)
    # The name sorts last, so that the paths of an editable install come first.
    (SITE / "~agb-inherit.pth").write_text("\n".join(lines) + "\n")


def undeclared_modules(projects: list[Project], others: list[metadata.Distribution]) -> set[str]:
    """The owner's modules that neither the projects nor their dependencies ask for, under any extra."""
    own = list(metadata.distributions(path=[str(SITE)]))
    unread = [need for package in own for need in package.requires or []]
    for project in projects:
        for file in [*project.folder.glob("*requirements*.txt"), *project.folder.glob("requirements/*.txt")]:
            unread += file.read_text(errors="replace").splitlines()
        unread += project.needs_to_test()
    rest = {name_of(package): package for package in others}
    declared = []
    while unread:
        need = unread.pop()
        package = rest.pop(name_in(need), None)
        if package:
            declared.append(package)
            unread += [line for line in package.requires or [] if "[" in need or "extra ==" not in line]
    return modules_of(rest.values()) - modules_of(declared)


def write_command(name: str, target: str) -> None:
    module, _, function = target.split("[")[0].replace(" ", "").partition(":")
    file = ENV / "bin" / name
    if not file.exists():
        # A line with `#!` could not hold a long path, or one with a space.
        start = f"#!/bin/sh\n'''exec' {shlex.quote(str(PYTHON))} \"$0\" \"$@\"\n' '''\n"
        call = f"sys.exit(importlib.import_module({module!r}).{function}())"
        file.write_text(f"{start}import importlib, sys\nif __name__ == '__main__':\n    {call}\n")
        file.chmod(0o755)


def pip(*arguments: str) -> bool:
    print("pip", shlex.join(arguments), flush=True)
    options = ["--disable-pip-version-check", "--no-input", "--quiet"]
    # As a variable, this also reaches the pip that fetches the build tools.
    variables = {"PIP_RETRIES": "2", **os.environ}
    return subprocess.run([PYTHON, "-m", "pip", *options, *arguments], env=variables).returncode == 0


def reaches_index() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        return pip("download", "--no-deps", "--dest", folder, "setuptools")


def install(projects: list[Project], needs_pytest: bool) -> list[Project]:
    """Install what the projects need, and then themselves. Return those that are not installed."""
    if subprocess.run([PYTHON, "-c", "import pip"], capture_output=True).returncode != 0:
        subprocess.run([PYTHON, "-m", "ensurepip", "--default-pip"], check=True, stdout=subprocess.DEVNULL)
    names = {project.name() for project in projects} - {""}

    def install_others(needs: list[str]) -> bool:
        # An extra may name its own project, and a package its sibling.
        others = [word for word in needs if name_in(word) not in names]
        return not others or pip("install", *others)

    to_run = [word for project in projects for word in project.needs_to_run()]
    to_test = [word for project in projects for word in project.needs_to_test()]
    if not install_others(to_run + to_test + ["pytest"] * needs_pytest):
        if reaches_index() or not install_others(to_run):
            sys.exit("could not install what the project needs")
        print("no index is in reach, so the tests have only what is installed already")

    packages = [project for project in projects if project.is_package]
    targets = [f"{project.folder}[{','.join(project.extras())}]".replace("[]", "") for project in packages]
    if not packages or pip("install", *(word for target in targets for word in ("--editable", target))):
        return []
    # An application need not be installable, and with no index there is nothing to build with.
    if any(project.has_build for project in packages) and reaches_index():
        sys.exit("could not install the project")
    return packages


def main(arguments: list[str]) -> None:
    installed = list(metadata.distributions(path=OWNERS_SITES))
    if "--paths" in arguments:
        print(*filter(None, map(editable_source, installed)), *paths_by_hand(), sep="\n")
        return
    folders = [ROOT, *(ROOT / word for word in arguments if not word.startswith("--"))]
    projects = find_projects(folders, installed)
    names = {project.name() for project in projects}
    copies = [package for package in installed if name_of(package) in names or counterpart(editable_source(package))]
    others = [package for package in installed if package not in copies]

    for package in others:
        source = editable_source(package)
        if source and not can_list(source):
            print(f"{name_of(package)} is installed from {source}, which jobs see only if agent.readable names it")

    venv.EnvBuilder(symlinks=True).create(ENV)
    (ENV / ".gitignore").write_text("*\n")
    inherit(others, modules_of(copies), set())
    packages = linked = [project for project in projects if project.is_package]
    if "--install" in arguments:
        linked = install(projects, "--pytest" in arguments)
    if packages and not linked:
        inherit(others, modules_of(copies), undeclared_modules(projects, others))
    sources = [folder for project in linked for folder in project.sources()]
    by_hand = map(counterpart, paths_by_hand())
    paths = list(dict.fromkeys(map(str, [*sources, *filter(None, by_hand)])))
    if paths:
        print("the project is imported straight from", ", ".join(map(os.path.relpath, paths)))
    (SITE / "agb-sources.pth").write_text("\n".join(paths) + "\n")


try:
    main(sys.argv[1:])
except (configparser.Error, tomllib.TOMLDecodeError) as error:
    sys.exit(f"a manifest cannot be read: {error}")
