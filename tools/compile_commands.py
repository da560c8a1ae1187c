"""Prints a build's compilation database for Clang's tools: an entry for each source, and no precompiled header."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path


def entries(build: Path) -> Iterator[dict[str, str]]:
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = entry["file"]
        # Clang cannot read GCC's precompiled header. Without it, a missing #include shows too.
        command = re.sub(r" -Winvalid-pch -include \S+cmake_pch.hxx", "", entry["command"])
        sources = re.findall(r'#include "(.*)"', Path(file).read_text()) if "/Unity/" in file else [file]
        for source in sources:
            yield entry | {"file": source, "command": command.replace(f"-c {file}", f"-c {source}")}


if __name__ == "__main__":
    json.dump(list(entries(Path(sys.argv[1]))), sys.stdout, indent=1)
