"""Follow the tutorial, and copy its reports' pictures to docs/images: ./dev python docs/pictures.py

What it prints is what the tutorial quotes. The sketches in docs/images are SVG files to edit.
"""

import base64
import re
import runpy
import shutil
import tempfile
from pathlib import Path

DOCS = Path(__file__).resolve().parent
PICTURE = re.compile(r'<img src="data:image/png;base64,([^"]+)"')
# Each report's pictures by their place in it.
WANTED = {
    "flowers/report.html": {
        0: "report-model.png",
        1: "report-accuracy.png",
        2: "report-array.png",
        3: "report-profile.png",
        4: "report-light.png",
    },
    "die-1.html": {
        0: "calibration-fit.png",
        1: "calibration-array.png",
        2: "calibration-heaters.png",
    },
}

run_page = runpy.run_path(str(DOCS.parent / ".ci" / "manual.py"))["run_page"]
with tempfile.TemporaryDirectory() as scratch:
    run_page(DOCS / "tutorial.md", scratch)
    shutil.copyfile(Path(scratch, "flowers", "chip.png"), DOCS / "images" / "die.png")
    for report, names in WANTED.items():
        pictures = PICTURE.findall(Path(scratch, report).read_text(encoding="utf-8"))
        for place, name in names.items():
            (DOCS / "images" / name).write_bytes(base64.b64decode(pictures[place]))
