"""Run every `sh` and `python` block of the README and the manual: python .ci/manual.py [PAGE ...]

A page's blocks run in order, in a folder of their own that holds what `pqcn run iris -o out/`
writes. Its Python blocks share one namespace. Lines that start with `./dev` are the two commands
that CI runs itself.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def shell(script, folder):
    script = re.sub(r"(?m)^\./dev .*$", "", script)
    subprocess.run(["bash", "-euo", "pipefail", "-c", script], cwd=folder, check=True)


def run_page(page, folder):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "sh":
            shell(code, folder)
            continue
        lines_above = "\n" * text.count("\n", 0, block.start(2))  # so that a traceback points right
        with chdir(folder):
            exec(compile(lines_above + code, page, "exec"), namespace)


def main(names):
    pages = [Path(name).resolve() for name in names]
    pages = pages or [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    with tempfile.TemporaryDirectory() as scratch:
        start = Path(scratch, "start")
        start.mkdir()
        shell("pqcn run iris -o out/", start)
        for page in pages:
            print(f"== {page.name}", flush=True)
            began = time.perf_counter()
            run_page(page, shutil.copytree(start, Path(scratch, page.stem)))
            print(f"== {page.name} ran in {time.perf_counter() - began:.0f} s", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
