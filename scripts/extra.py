"""Prints the requirements of one extra, so that they can be installed without a build."""

import pathlib
import sys
import tomllib

project = tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]
print(*project["optional-dependencies"][sys.argv[1]])
