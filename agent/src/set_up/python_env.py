"""Make .venv in the working directory, so that the project is imported from this worktree.

The environment sees the packages of the Python that runs this, so tools that the owner has
installed work, with no network too. It sees no other copy of the project itself, and an
installed project's code can import only what the project declares.

Arguments: --install to install what the project declares, --pytest if the gates need pytest,
--uv if they run uv, --checkout=FOLDER for each of the owner's checkouts of the project, and the
folders that the gates run in. A job cannot look into those checkouts, so the agent finds them
among what --paths prints.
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
import shutil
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

# The keys under `tool.uv` that say where packages come from.
UV_ORIGINS = {"index", "sources", "index-url", "extra-index-url", "find-links", "no-index", "pip"}
# The same in a requirements file, and the line by which one takes in another.
PIP_ORIGIN = r"(?m)^[ \t]*(?:-[if]|--(?:index-url|extra-index-url|find-links|no-index|trusted-host)).*"
PIP_INCLUDE = r"(?m)^[ \t]*(?:-[rc]|--requirement|--constraint)[ \t=]*(\S+)"
MAX_BUILD_LINES = 30
INHERITANCE = SITE / "~agb-inherit.pth"  # The name sorts last, so that an editable install comes first.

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

    def manager(self) -> str | None:
        """The tool that must install it, since pip would not ask the indexes that it declares."""
        tools = self.pyproject.get("tool", {})
        if tools.get("poetry", {}).get("source"):
            return "poetry"
        if tools.get("pdm", {}).get("source") or "pypi" in tomllib.loads(self.read("pdm.toml")):
            return "pdm"
        # uv also goes by the settings in the folders above.
        has_settings = (self.folder / "uv.toml").exists() or UV_ORIGINS & set(tools.get("uv", {}))
        is_inside = ROOT in self.folder.parents
        return "uv" if has_settings or is_inside and Project(self.folder.parent).manager() == "uv" else None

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
    # pip keeps a folder out of an isolated build only if a .pth file lists it as a line.
    lines = ["import _agb_inherit", *OWNERS_SITES]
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
    INHERITANCE.write_text("\n".join(lines) + "\n")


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


def origins_in(file: Path, seen: set[Path]) -> Iterator[str]:
    """The lines that name indexes in a requirements file, and in those that it takes in."""
    if file.is_file() and file.resolve() not in seen:
        seen.add(file.resolve())
        text = file.read_text(encoding="utf-8-sig", errors="replace").replace("\\\n", "")
        yield from re.findall(PIP_ORIGIN, text)
        for name in re.findall(PIP_INCLUDE, text):
            yield from origins_in(file.parent / name, seen)


def failed_build_output(log: str) -> list[str]:
    """The last lines of a build that failed. When pip keeps a log, it writes them only there."""
    lines = [line.partition(" ")[2] for line in log.splitlines()]  # Each starts with its time.
    for index, line in enumerate(lines):
        if re.search(r"ERROR: .* exited with -?\d+", line):
            return lines[:index][-MAX_BUILD_LINES:]
    return []


class Pip:
    """Asks the indexes of the requirements files among `needs` in every call, builds included."""

    def __init__(self, needs: list[str], scratch: Path) -> None:
        files = [Path(file) for option, file in zip(needs, needs[1:]) if option == "--requirement"]
        self.scratch, self.origins, self.was_refused = scratch, scratch / "origins.txt", False
        self.origins.write_text("\n".join(line for file in files for line in origins_in(file, set())))

    def run(self, *arguments: str, is_silent: bool = False) -> bool:
        if not is_silent:
            print("pip", shlex.join(arguments), flush=True)
        log = self.scratch / "log"
        log.write_text("")
        options = ["--disable-pip-version-check", "--no-input", "--quiet", "--log", str(log)]
        line = [PYTHON, "-m", "pip", *options, *arguments, "--requirement", self.origins]
        # As a variable, this also reaches the pip that fetches the build tools.
        if subprocess.run(line, env={"PIP_RETRIES": "2", **os.environ}, capture_output=is_silent).returncode == 0:
            return True
        logged = log.read_text(errors="replace")
        for build_line in failed_build_output(logged):
            print(build_line, flush=True)
        # Only its log tells an index that refuses from one that lacks the package.
        for url, status in set(re.findall(r"Could not fetch URL (\S+): (40[13]) ", logged)):
            print(f"{url} answered {status}", flush=True)
            self.was_refused = True
        return False

    def reaches_index(self) -> bool:
        """Silent, so that the output ends with the failure that raised the question."""
        return self.run("download", "--no-deps", "--dest", str(self.scratch), "setuptools", is_silent=True)


def install_with(manager: str, project: Project, needs_pytest: bool) -> None:
    """Have uv, Poetry or PDM install one project into the environment. pip never stands in for them."""
    optional = project.declared.get("optional-dependencies", {})
    extras, groups = wanted(optional), wanted(project.pyproject.get("dependency-groups", {}))
    if manager == "uv":
        # A package that is given by its name would not be looked up in `tool.uv.sources`.
        listed = [*project.needs_to_run(), *project.needs_to_test()]
        needs = [f"--requirement={file}" for option, file in zip(listed, listed[1:]) if option == "--requirement"]
        needs += [f"--group={group}" for group in groups]
        if project.has_build:
            needs += ["--editable", f".[{','.join(project.extras())}]".replace("[]", "")]
        elif project.declared:
            needs += ["--requirement=pyproject.toml", *(f"--extra={extra}" for extra in extras)]
        if not needs + ["pytest"] * needs_pytest:
            return
        line = ["uv", "pip", "install", "--python", str(PYTHON), *needs, *["pytest"] * needs_pytest]
    elif manager == "poetry":
        line = ["poetry", "install", "--no-interaction", *(f"--extras={extra}" for extra in extras)]
    else:
        # PDM refuses a group that its lockfile lacks.
        line = ["pdm", "install", *(f"--group={extra}" for extra in extras if not project.read("pdm.lock"))]
    print(shlex.join(line), flush=True)
    if not shutil.which(manager):
        sys.exit(f"only {manager} knows this project's indexes, and it is not installed: install it, or give a `setup`")
    variables = {**os.environ, "VIRTUAL_ENV": str(ENV), "PDM_PYTHON": str(PYTHON), "PDM_CHECK_UPDATE": "false"}
    if subprocess.run(line, cwd=project.folder, env=variables, stdin=subprocess.DEVNULL).returncode != 0:
        sys.exit("could not install what the project needs")


def install(projects: list[Project], names: set[str], needs_pytest: bool, scratch: Path) -> list[Project]:
    """Have pip install what the projects need, and then themselves. Return those that are not installed."""
    to_run = [word for project in projects for word in project.needs_to_run()]
    to_test = [word for project in projects for word in project.needs_to_test()]
    pip = Pip(to_run + to_test, scratch)
    if subprocess.run([PYTHON, "-c", "import pip"], capture_output=True).returncode != 0:
        subprocess.run([PYTHON, "-m", "ensurepip", "--default-pip"], check=True, stdout=subprocess.DEVNULL)

    def install_others(needs: list[str]) -> bool:
        # An extra may name its own project, and a package its sibling.
        others = [word for word in needs if name_in(word) not in names]
        return not others or pip.run("install", *others)

    if not install_others(to_run + to_test + ["pytest"] * needs_pytest):
        if pip.was_refused or pip.reaches_index() or not install_others(to_run):
            sys.exit("could not install what the project needs")
        print("no index is in reach, so the tests have only what is installed already")

    packages = [project for project in projects if project.is_package]
    targets = [f"{project.folder}[{','.join(project.extras())}]".replace("[]", "") for project in packages]
    if not packages or pip.run("install", *(word for target in targets for word in ("--editable", target))):
        return []
    # An application need not be installable, and with no index there is nothing to build with.
    if any(project.has_build for project in packages) and pip.reaches_index():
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
    packages = linked = [project for project in projects if project.is_package]
    for_pip, needs_pytest = [], "--pytest" in arguments
    # Another installer might try to replace those of the owner's packages that it sees.
    INHERITANCE.unlink(missing_ok=True)
    if "--install" in arguments:
        linked = []
        for project in projects:
            manager = project.manager() or ("uv" if "--uv" in arguments else None)
            if manager:
                install_with(manager, project, needs_pytest)
                linked += [project] * (project.is_package and not project.has_build)
            else:
                for_pip.append(project)
    inherit(others, modules_of(copies), set())
    if for_pip:
        with tempfile.TemporaryDirectory() as scratch:
            linked += install(for_pip, names - {""}, needs_pytest and for_pip == projects, Path(scratch))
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
