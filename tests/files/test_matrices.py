import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from photonic_qcn.files.matrices import read_matrix

REAL = np.array([[0.5, -1.25, 0], [-1.25, 12, 3e-3], [0, 3e-3, -2]])
COMPLEX = REAL + 1j * np.array([[0, 0.5, 0], [-0.5, 0, 2], [0, -2, 0]])
NAMES = ["a", "b", "c"]


def matlab_73(path, matrix, *, as_sparse=False):
    """As MATLAB stores it: by columns, with complex numbers as pairs."""

    def stored(values):
        is_complex = np.iscomplexobj(values)
        return (
            np.rec.fromarrays([values.real, values.imag], names="real,imag")
            if is_complex
            else values
        )

    with h5py.File(path, "w", userblock_size=512) as file:
        if not as_sparse:
            file["H"] = stored(matrix.T)
            return
        columns, group = sparse.csc_array(matrix), file.create_group("H")
        group.attrs["MATLAB_sparse"] = np.uint64(len(matrix))
        group["data"] = stored(columns.data)
        group["ir"], group["jc"] = columns.indices.astype("u8"), columns.indptr.astype("u8")


WRITERS = {
    "plain.npy": np.save,
    "with_others.npz": lambda path, h: np.savez(path, H=h, energies=np.ones(3), rate=2),
    "sparse.npz": lambda path, h: sparse.save_npz(path, sparse.csr_array(h)),
    "with_others.mat": lambda path, h: io.savemat(path, {"H": h, "rate": 2, "note": "x"}),
    "sparse.mat": lambda path, h: io.savemat(path, {"H": sparse.csc_array(h)}),
    "v73.mat": matlab_73,
    "sparse_v73.mat": lambda path, h: matlab_73(path, h, as_sparse=True),
    "spaces.txt": lambda path, h: np.savetxt(path, h, header="in meV"),
    "commas.csv": lambda path, h: np.savetxt(path, h, delimiter=","),
    "numbered.csv": lambda path, h: pd.DataFrame(h).to_csv(path),
    "numbered_columns.csv": lambda path, h: pd.DataFrame(h).to_csv(path, index=False),
    "numbered_rows.csv": lambda path, h: pd.DataFrame(h).to_csv(path, header=False),
    "named.csv": lambda path, h: pd.DataFrame(h, NAMES, NAMES).to_csv(path, sep="\t"),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("matrix", [REAL, COMPLEX], ids=["real", "complex"])
def test_every_format_gives_the_matrix_and_not_its_transpose(tmp_path, name, matrix):
    WRITERS[name](tmp_path / name, matrix)
    found = read_matrix(tmp_path / name)
    found = found.toarray() if sparse.issparse(found) else found
    np.testing.assert_array_equal(found, matrix)
    assert found.dtype == matrix.dtype


def test_a_workbook(tmp_path):
    pd.DataFrame(REAL, NAMES, NAMES).to_excel(tmp_path / "h.xlsx", startrow=2, startcol=1)
    np.testing.assert_array_equal(read_matrix(tmp_path / "h.xlsx"), REAL)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("My dimer\r\n\r\n0;1,5;\r\n1,5;−2;\r\n;;\r\nin meV\r\n", [[0, 1.5], [1.5, -2]]),
        ("0,1 + 2i\n1 - 2i,3\n", [[0, 1 + 2j], [1 - 2j, 3]]),
        ("0,1\n1,0\n", [[0, 1], [1, 0]]),
        ("  0   1   2\n  1   0  -1\n  2  -1   0\n", [[0, 1, 2], [1, 0, -1], [2, -1, 0]]),
    ],
)
def test_typed_text(tmp_path, text, expected):
    (tmp_path / "h.csv").write_text(text, encoding="utf-8")
    np.testing.assert_array_equal(read_matrix(tmp_path / "h.csv"), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1,2\n1,0\n2,0,0\n", "line 2 has 2 values"),
        ("0,1,2\n1,J,0\n2,0,0\n", "line 2 holds 'J'"),
        ("0,5,2\n,3,1\n,,4\n", "line 2 holds ''"),
        ("0,(2),1\n(2),0,1\n1,1,0\n", r"holds '\(2\)'"),
        ("0,1,2\n#DIV/0!,0,0\n2,0,0\n", "line 2 holds '#DIV"),
        ("nothing here\n", "no rows of numbers"),
    ],
)
def test_faulty_text_is_named(tmp_path, text, message):
    (tmp_path / "h.csv").write_text(text, encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        read_matrix(tmp_path / "h.csv")


def test_one_of_several_matrices_must_be_named(tmp_path):
    np.savez(tmp_path / "h.npz", H=REAL, V=2 * REAL)
    for variable in (None, "W"):
        with pytest.raises(ValueError, match=r"H \(3, 3\), V \(3, 3\); name"):
            read_matrix(tmp_path / "h.npz", variable)
    np.testing.assert_array_equal(read_matrix(tmp_path / "h.npz", "V"), 2 * REAL)


@pytest.mark.parametrize("name", ["h.npy", "h.npz", "h.mat"])
@pytest.mark.parametrize("content", [b"", b"0,1\n1,0\n" * 40])
def test_a_damaged_file_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match="cannot be read"):
        read_matrix(tmp_path / name)
