import numpy as np
import pandas as pd
import pytest

from photonic_qcn import load_dataset
from photonic_qcn.files import table as tables
from photonic_qcn.files.atomic import staged_folder, write_text

HEADER = ["length", "mass", "species"]
ROWS = [[5.1, 1200.5, "alpha"], [-0.25, 3.0, "béta"], [4.75, 18.25, "alpha"], [6.0, 0.5, "béta"]]
CLEAN = "\n".join(",".join(map(str, row)) for row in [HEADER, *ROWS]) + "\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def with_column(name, cells, text=CLEAN):
    return "".join(
        f"{c},{line}\n" for c, line in zip([name, *cells], text.splitlines(), strict=True)
    )


VARIANTS = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "decimal commas": GERMAN.encode(),
    "grouped decimal commas": GERMAN.replace("1200", "1.200").encode(),
    "grouped thousands": CLEAN.replace("1200.5", '"1,200.5"').encode(),
    "minus sign": CLEAN.replace("-", "−").encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "aligned": CLEAN.replace(",", "    ").encode(),
    "empty rows": ("\n,,\n" + CLEAN.replace("\n", "\n\n") + ",,\n").encode(),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()).encode(),
    "title": ("Survey of 2026,,\nRun,3,\n\n" + CLEAN).encode(),
    "excel hint": ("sep=;\n" + GERMAN).encode(),
    "comments": (
        "# by hand\n# " + CLEAN.replace("4.75", "# checked, twice\n4.75") + "End\n"
    ).encode(),
    "upper case": CLEAN.replace("species", "SPECIES").encode(),
    "ids": with_column("ID", [7, 3, 9, 4]).encode(),
    "pandas index": with_column("", range(4)).encode(),
    "hash names": with_column("specimen", ["#1", "#2", "#3", "#4"]).encode(),
    "notes": with_column("Remarks", ["", "wet", "wet", ""]).encode(),
    "blank column": with_column("operator", [""] * 4).encode(),
    "names": with_column("who", "wxyz").encode(),
    "label first": "".join(f"{c},{a},{b}\n" for a, b, c in [HEADER, *ROWS]).encode(),
}


def assert_is_the_clean_table(path):
    dataset = load_dataset(path)
    assert dataset.feature_names == ("length", "mass")
    np.testing.assert_array_equal(dataset.rows, [row[:2] for row in ROWS])
    assert dataset.labels.tolist() == [row[2] for row in ROWS]


@pytest.mark.parametrize("name", VARIANTS)
def test_a_table_as_people_save_it(tmp_path, name):
    (tmp_path / "t.csv").write_bytes(VARIANTS[name])
    assert_is_the_clean_table(tmp_path / "t.csv")


def test_a_workbook_with_a_cover_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame([["Read me"]]).to_excel(book, sheet_name="About", header=False, index=False)
        pd.DataFrame(ROWS, columns=HEADER).to_excel(
            book, sheet_name="Data", startrow=2, startcol=1, index=False
        )
    assert_is_the_clean_table(tmp_path / "t.xlsx")


def test_columns_may_be_named_by_numbers(tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN.replace("length,mass", "1500,1550"), encoding="utf-8")
    assert load_dataset(tmp_path / "t.csv").feature_names == ("1500", "1550")


def test_row_numbers_are_not_a_feature_and_slips_of_case_are_one_class(tmp_path):
    text = "n,x,kind\n" + "".join(
        f"{n},{n % 3}.5,{'Oak' if n == 2 else 'oak' if n < 6 else 'elm'}\n" for n in range(12)
    )
    (tmp_path / "t.csv").write_text(text)
    dataset = load_dataset(tmp_path / "t.csv")
    assert (dataset.feature_names, dataset.ignored) == (("x",), ("n",))
    assert set(dataset.labels) == {"oak", "elm"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("18.25", "inf"), "row 4, column 'mass' is infinite"),
        (CLEAN.replace("5.1", "#DIV/0!"), "row 2, column 'length' holds '#DIV/0!'"),
        (CLEAN.replace("18.25", "18 kg"), "row 4, column 'mass' holds '18 kg'"),
        (CLEAN.replace("18.25", "18,25"), "row 4: column 4 has a value but no name"),
        (CLEAN.replace("mass", "length"), "two columns named 'length'"),
        ("Title\n\n" + CLEAN.replace("18.25", "heavy"), "row 6, column 'mass' holds 'heavy'"),
        (CLEAN.replace("5.1,1200.5", "long,heavy"), "row 2, column 'length' holds 'long'"),
        ("mass,species\nten,a\n3.5,b\n4.5,a\n", "row 2, column 'mass' holds 'ten'"),
        ("id,mass,species\nw,ten,a\nx,3.5,b\ny,4,a\n", "row 2, column 'mass' holds 'ten'"),
        ("2021,2019,2020,kind\n" + "1.5,2.5,3.5,a\n" * 4, "could be the header or a sample"),
        (CLEAN.replace("species\n", "species\ncm,g,\n"), "row 2, column 'length' holds 'cm'"),
        ("a;b;label\n1,200;3;x\n2,500;4;y\n", "could be a decimal or thousands"),
        ("x,sex,lived\n1.5,f,0\n2.5,m,1\n3.5,f,1\n4.5,m,0\n", "either 'sex' or 'lived'"),
        ("label,x\n# 1,1.5\n# 1,2.5\nb,3.5\nb,4.5\n", "row 2 starts with '#'"),
        ("length,mass,species\n", "no rows of numbers"),
        ("", "no rows of numbers"),
    ],
)
def test_a_fault_is_named(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        load_dataset(tmp_path / "t.csv")


def test_gaps_and_a_missing_header_are_faults_in_a_labs_table(tmp_path):
    with pytest.raises(ValueError, match="row 4, column 'mass' is empty"):
        table_of(tmp_path, CLEAN.replace("18.25", "")).numbers(["mass"])
    with pytest.raises(ValueError, match="no header"):
        table_of(tmp_path, CLEAN.split("\n", 1)[1])


def test_aligned_text_may_mix_tabs_and_spaces(tmp_path):
    rows = '1.5   20   3.\t"x y"\n2.5   30   4.\t"z w"\n'
    table = table_of(tmp_path, "a\tb c\tname\n" + rows, of_samples=True)
    assert table.numbers(["a", "b", "c"]).tolist() == [[1.5, 20, 3], [2.5, 30, 4]]


def test_written_text_is_what_pandas_writes(rng):
    columns = {
        "a,b": ['say "hi"', "two\nlines", "100%s", ""],
        "real": rng.normal(size=4) * [1e-30, 1, 1e12, np.nan],
        "whole": np.arange(4),
        "flag": [True, False, True, True],
    }
    expected = pd.DataFrame(columns).to_csv(index=False, lineterminator="\n", float_format="%.10g")
    assert tables.table_text(columns) == expected


def test_numbers_are_spelt_as_python_spells_them(rng):
    edges = [0, 1, -0.5, 0.99999999999, 0.099999999999, 9.9999999999e-5, 1e-99, 1e-300, np.inf]
    rounded = [*10.0 ** -np.arange(12), *rng.random(200).round(4), 2.5e-7]
    numbers = np.r_[edges, rounded, 10 ** rng.uniform(-110, 3, 5000), rng.random(70_000)]
    assert tables.table_text({"x": numbers}).split()[1:] == [f"{x:.10g}" for x in numbers]


def test_measurements_with_names_like_ids_are_kept(tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN.replace("length,mass", "NO,LIPID"), encoding="utf-8")
    assert load_dataset(tmp_path / "t.csv").feature_names == ("NO", "LIPID")


def test_too_many_rows_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 3)
    (tmp_path / "t.csv").write_text(CLEAN, encoding="utf-8")
    with pytest.raises(ValueError, match="4 rows"):
        load_dataset(tmp_path / "t.csv")


def test_users_text_cannot_become_a_formula():
    text = tables.table_text(
        {"=name": ["=1+1", "@x", "-5", "plain"], "value": [-1.5, 2, 3, np.nan]}
    )
    assert text == "'=name,value\n'=1+1,-1.5\n'@x,2\n-5,3\nplain,\n"


@pytest.mark.parametrize("fault", [KeyboardInterrupt, OSError])
def test_an_interrupted_write_leaves_the_earlier_files_whole(tmp_path, fault):
    write_text(tmp_path / "a.txt", "old")
    with pytest.raises(fault), staged_folder(tmp_path) as scratch:
        write_text(scratch / "a.txt", "new")
        write_text(scratch / "b.txt", "new")
        raise fault
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.txt": "old"}


def test_a_table_named_xlsx_is_written_as_a_workbook(tmp_path):
    tables.write_table(tmp_path / "out.xlsx", {"name": ["=1+1", "é"], "power": [0.25, 3]})
    expected = {"name": ["'=1+1", "é"], "power": [0.25, 3]}
    assert pd.read_excel(tmp_path / "out.xlsx").to_dict("list") == expected
    with pytest.raises(ValueError, match="not supported"):
        tables.write_table(tmp_path / "out.ods", expected)
    assert [path.name for path in tmp_path.iterdir()] == ["out.xlsx"]


def test_a_workbook_refuses_control_characters(tmp_path):
    with pytest.raises(ValueError, match="control characters"):
        tables.write_table(tmp_path / "out.xlsx", {"name": ["a\x0bb"]})
    assert not list(tmp_path.iterdir())


def test_a_first_row_of_inf_and_true_is_not_the_header(tmp_path):
    (tmp_path / "flags.csv").write_text("a,b\ninf,True\n0.5,False\n")
    table = tables.read_table(tmp_path / "flags.csv")
    assert (table.columns, len(table)) == (["a", "b"], 2)


def table_of(tmp_path, text, **dialect):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    return tables.read_table(tmp_path / "t.csv", **dialect)


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize(
    "rows",
    [
        [["plot", "a", "b"], ["Plot 1", "510", "350"], ["Plot 2", "490", "300"]],
        [["a", "b", "dose"], ["5", "3", "10 mg"], ["4", "2", "200 mg"]],
        [["the site", "a"], ["Field 12 row 3 rep 2", "5"], ["Field 14 row 1 rep 1", "4"]],
    ],
)
def test_spaces_inside_cells_do_not_split_them(tmp_path, rows, delimiter):
    table = table_of(tmp_path, "Trial two\n" + "\n".join(map(delimiter.join, rows)))
    assert [[name, *table.text(name)] for name in table.columns] == np.transpose(rows).tolist()


def test_spaces_may_separate_cells_with_decimal_commas(tmp_path):
    table = table_of(tmp_path, "Run 3, Tuesday, lab\na b\n5,1 3,5\n4,9 3,25\n")
    assert table.numbers(["a", "b"]).tolist() == [[5.1, 3.5], [4.9, 3.25]]


def test_the_delimiter_and_the_header_row_can_be_given(tmp_path):
    text = "lot:made:by\n\n1550:1310:980\n0.5:0.25:1\n"
    table = table_of(tmp_path, text, delimiter=":", header_row=3)
    assert (table.columns, table.lines.tolist()) == (["1550", "1310", "980"], [4])
    assert table_of(tmp_path, "a\tb\n1\t2\n", delimiter="tab").columns == ["a", "b"]
    late = table_of(tmp_path, "gain,7\n" * 400 + "a;b\n1,5;2\n", header_row=401)
    assert late.numbers(["a", "b"]).tolist() == [[1.5, 2]]


@pytest.mark.parametrize(
    ("dialect", "message"),
    [
        ({"delimiter": "::"}, "one character"),
        ({"delimiter": ";"}, "split at ';'"),
        ({"header_row": 9}, "nothing on line 9"),
        ({"header_row": 0}, "counts from 1"),
    ],
)
def test_a_wrong_delimiter_or_header_row_is_named(tmp_path, dialect, message):
    with pytest.raises(ValueError, match=message):
        table_of(tmp_path, CLEAN, **dialect)


@pytest.mark.parametrize("delimiter", ";\t")
@pytest.mark.parametrize("small_rows", [3, 400])
def test_dots_beside_hundreds_group_thousands(tmp_path, delimiter, small_rows):
    counts = [[500 + row, 7] for row in range(small_rows)] + [[1020, 7], [12345, 7]]
    lines = [delimiter.join(f"{n:_}".replace("_", ".") for n in row) for row in counts]
    table = table_of(tmp_path, "\n".join([f"a{delimiter}b", *lines]))
    assert table.numbers(["a", "b"]).tolist() == counts
    assert "1.020 as a thousands separator" in table.notes[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b\n1.234.567;1\n2.500;2\n", [1234567, 2500]),
        ("a;b\n1.234;0.5\n2;1.5\n", [1.234, 2]),
        ("a;b\n1.234;1\n2.500;2\n", [1.234, 2.5]),
        ("a,b\n1.125,1\n2,2\n", [1.125, 2]),
        ("a,b\n1.125,0.5\n-999,2\n", [1.125, -999]),
    ],
)
def test_other_numbers_settle_what_a_dot_means(tmp_path, text, expected):
    assert table_of(tmp_path, text).numbers(["a"])[:, 0].tolist() == expected


@pytest.mark.parametrize(
    "text",
    [
        "a;b\n1.019;1\n12;2\n",
        "a;b\n1.019;870\n2.500;340\n",
        "a,b\n1.019,1\n980,2\n",
        "a;b\n1.019;0.5\n980;1.5\n940;2.5\n700;3.5\n",
        "a;b\n1.019;0,5\n0.75;1,5\n2.500;2,5\n",
    ],
)
def test_a_dot_that_could_be_either_is_a_question(tmp_path, text):
    with pytest.raises(ValueError, match=r"row 2, column 'a' holds '1\.019', which could be"):
        table_of(tmp_path, text).numbers(["a"])


def test_skipped_lines_are_named(tmp_path):
    table = table_of(tmp_path, "id,a\nx,1.5\n,\ny,2.5\n# dropped\nz,3.5\nlost,\n\n,\n")
    assert table.skipped_lines == (3, 5, 7) and "lines 3, 5, 7" in table.notes[0]
    assert table_of(tmp_path, CLEAN + "\n\n").notes == ()


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_escaped_text_reads_back(tmp_path, name):
    words = ["+", "-", "=1+1", "@home", "-/-", "'tis"]
    tables.write_table(tmp_path / name, {"+ve": words, "value": range(6)})
    assert tables.read_table(tmp_path / name).text("+ve").tolist() == words


def test_known_columns_tell_the_header_from_a_row_of_words(tmp_path):
    path = tmp_path / "manifest.csv"
    path.write_text("File,port,length um\na.csv,bar,ten\na.csv,cross,10\nb.csv,bar,20\n")
    table = tables.read_table(path, known_columns=["file", "length_um"])
    assert table.columns == ["File", "port", "length um"] and table.lines.tolist() == [2, 3, 4]


def test_rows_of_any_length_keep_their_line_numbers(tmp_path):
    path = tmp_path / "sweep.csv"
    path.write_text("title\nwavelength; 1;2;;\n\n;;\npower;;3\n")
    rows = tables.read_rows(path, first_line=2, delimiter=";")
    assert rows == {2: ["wavelength", "1", "2"], 5: ["power", "", "3"]}
