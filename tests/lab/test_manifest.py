import pytest

from photonic_qcn.calibration.structures import fit_structures
from photonic_qcn.lab.manifest import Manifest, read_lab_table


@pytest.mark.parametrize("title", ["", "Die 4\n"])
@pytest.mark.parametrize("bad_row", range(3))
def test_a_word_among_the_lengths_is_named_in_any_row(tmp_path, title, bad_row):
    lengths = ["ten" if row == bad_row else 10 * row for row in range(3)]
    rows = [f"dc{row}.csv,bar,{length}\n" for row, length in enumerate(lengths)]
    (tmp_path / "manifest.csv").write_text(title + "file,port,length_um\n" + "".join(rows))
    line = 2 + bad_row + title.count("\n")
    with pytest.raises(ValueError, match=f"row {line}, column 'length_um' holds 'ten'"):
        fit_structures(tmp_path)


def test_a_guide_must_be_a_whole_number(tmp_path):
    (tmp_path / "manifest.csv").write_text("file,input,guide\na.csv,0,1\na.csv,0,1.5\n")
    with pytest.raises(ValueError, match="row 3: guide must be a whole number"):
        Manifest(read_lab_table(tmp_path)).files()
