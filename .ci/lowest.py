"""Print the lowest version of each dependency that pyproject.toml admits, as arguments for pip."""

import shlex
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
requirements = project["dependencies"] + project["optional-dependencies"]["dask"]
print(*(shlex.quote(requirement.replace(">=", "==")) for requirement in requirements))
