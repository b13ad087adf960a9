"""Print the oldest version of each dependency that the package allows: python -m scripts.lowest_versions"""

import tomllib
from pathlib import Path


def main() -> None:
    project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
    for requirement in project["dependencies"]:
        print(requirement.partition(",")[0].replace(">=", "=="))


if __name__ == "__main__":
    main()
