"""Finding the calibrations and measurements that depend on a saved chip."""

import re
from contextlib import suppress
from pathlib import Path

from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.input_stage import load_chip, load_stage
from photonic_qcn.files.documents import read_document
from photonic_qcn.files.outputs import OverwriteError
from photonic_qcn.files.table import read_table
from photonic_qcn.lab.probe_table import holds_measurements

_TEXT_TABLES = (".csv", ".tsv", ".txt", ".dat")
# A folder may hold large files of other kinds, so only the start of each is searched at first.
_HEAD_BYTES = 2**16
_CLUE = re.compile(rb"photonic-qcn/(chip|input-stage)|out(put)?[ _-]*\d|file", re.IGNORECASE)


def require_no_lab_work(chip_file: Path) -> None:
    """Refuse to replace a chip if its calibration, or any measurements, lie in its folder.

    Calibrations are often written to the current folder, so that is searched for them too.
    """
    try:
        chip = load_chip(chip_file)
    except (OSError, ValueError):
        return
    here = [path for path in sorted(Path().glob("*.json")) if not path.match("*.stage.json")]
    for path in [*sorted(chip_file.parent.iterdir()), *here]:
        is_lab_work = False
        with suppress(OSError, ValueError):
            is_lab_work = _is_lab_work(path, chip)
        if is_lab_work:
            raise OverwriteError(
                f"{path} holds a calibration or measurements, whose chip {chip_file} would be "
                "lost; write to another folder, or set overwrite=True to replace the chip"
            )


def _is_lab_work(path: Path, chip: Chip) -> bool:
    suffix = path.suffix.lower()
    if suffix in (".json", *_TEXT_TABLES):
        with path.open("rb") as file:
            if not _CLUE.search(file.read(_HEAD_BYTES).replace(b"\0", b"")):
                return False
    if suffix == ".json":
        if read_document(path, "chip", "input-stage")[0] == "input-stage":
            return load_stage(path, chip).calibrated
        other = load_chip(path)
        return other.as_built is not None and other.geometry == chip.geometry
    if suffix in (".xlsx", ".xlsm", *_TEXT_TABLES):
        table = read_table(path)
        return holds_measurements(table) or bool(table.find("file") and table.find("channel"))
    return False
