"""What tells one build of this package from another, for the R package to compare with its own."""

import json
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

import pycqr

# Raise this and bridge_revision in rbridge/R/build.R together when a call between them changes.
BRIDGE = 6


def describe() -> dict[str, Any]:
    build = {"version": pycqr.__version__, "bridge": BRIDGE, "prefix": sys.prefix}
    # pip records where an installation came from (PEP 610).
    for installed in metadata.distributions(
        name="pycqr", path=[str(Path(pycqr.__file__).parents[1])]
    ):
        origin = json.loads(installed.read_text("direct_url.json") or "{}")
        build["commit"] = origin.get("vcs_info", {}).get("commit_id")
    return build
