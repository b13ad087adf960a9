"""System programs that some tests need."""

import os
import shutil

import pytest


def program(name, *folders):
    """Its path. Without it the test is skipped, except in CI, where every test must run."""
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin"]))
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found
