"""The package, built and installed away from the checkout, without a network."""

import ast
import importlib.metadata
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
import requests
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.programs import program
from tests.support.server import ROOT, clean_environment

LISTED = {Requirement(line) for line in (ROOT / "requirements.txt").read_text().splitlines()}
OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]


def run(*command, cwd):
    finished = subprocess.run(command, cwd=cwd, env=clean_environment(), capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def files_in(package):
    paths = (path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(package) for path in paths}


@pytest.fixture
def source(tmp_path):
    """A copy, since a build leaves files behind and would pick up those of earlier ones."""
    source = tmp_path / "source"
    shutil.copytree(ROOT / "gateway", source / "gateway", ignore=shutil.ignore_patterns("__pycache__"))
    for name in (".gitignore", "README.md", "pyproject.toml", "requirements.txt"):
        shutil.copy(ROOT / name, source)
    return source


def as_wheel(source):
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, ".", cwd=source)
    return next(source.glob("*.whl"))


def as_git_url(source):
    git = [program("git"), "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        run(*git, *arguments, cwd=source)
    return f"git+{source.as_uri()}"


def install(requirement, home):
    """Into an environment that borrows our dependencies, but not the .pth file that finds the checkout."""
    venv.create(home, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip = [home / "bin/python", "-m", "pip"]
    run(*pip, "install", *OFFLINE, "--ignore-installed", "--no-compile", requirement, cwd=home)
    return packages


@pytest.mark.parametrize("packed", [as_wheel, as_git_url])
def test_the_installed_package_is_whole_and_serves(serve, source, tmp_path, packed):
    home = tmp_path / "installed"
    packages = install(packed(source), home)
    assert files_in(packages / "gateway") == files_in(source / "gateway")
    found = run(home / "bin/python", "-c", "import gateway; print(gateway.__file__)", cwd=home)
    assert Path(found.strip()).is_relative_to(packages)

    [installed] = importlib.metadata.distributions(name="messages-gateway", path=[str(packages)])
    required = {Requirement(line).name for line in installed.requires if "extra ==" not in line}
    assert required == {each.name for each in LISTED}, "pyproject.toml and requirements.txt must agree"

    settings = {"DATABASE_URL": None, "GATEWAY_BACKEND_KIND": "vllm", "GATEWAY_ADMIN_SECRET": "a long secret"}
    server = serve(command=[home / "bin/gateway", "serve"], cwd=home, **settings)
    assert server.post().json()["content"][0]["text"] == "Hello."
    assert (home / "gateway.db").exists()
    assert "<form" in requests.get(f"{server.url}/admin", timeout=60).text


def brought_by(requirement):
    yield canonicalize_name(requirement.name)
    for needed in map(Requirement, importlib.metadata.requires(requirement.name) or ()):
        if not needed.marker or any(needed.marker.evaluate({"extra": e}) for e in ("", *requirement.extras)):
            yield from brought_by(needed)


def top_level_imports(path):
    for statement in ast.parse(path.read_text()).body:
        if isinstance(statement, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom) and not statement.level:
            yield statement.module.partition(".")[0]


def test_requirements_txt_brings_all_that_the_package_imports():
    """The test above would not notice an import that only our development tools bring."""
    brought = {name for requirement in LISTED for name in brought_by(requirement)}
    owners = importlib.metadata.packages_distributions()
    imported = {name for path in (ROOT / "gateway").rglob("*.py") for name in top_level_imports(path)}
    foreign = imported - sys.stdlib_module_names - {"gateway"}
    assert "flask" in foreign
    assert not {name for name in foreign if brought.isdisjoint(map(canonicalize_name, owners[name]))}
