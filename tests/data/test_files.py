import cProfile
import gzip
import pstats

import numpy as np
import pandas as pd
import pytest

import bnp_models as bnp
from bnp_models.data.table import as_table

CLEAN = pd.DataFrame(
    {"größe": [1.5, np.nan, -1234.25], "n": [1.0, 2.0, 3.0], "site": ["café", "b c", np.nan]}
)
PLAIN = "größe,n,site\n1.5,1,café\n,2,b c\n-1234.25,3,\n"
GERMAN = "größe;n;site\r\n1,5;1;café\r\n-;2;b c\r\n-1.234,25;3;N/A\r\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return bnp.read_table(path, **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        *(PLAIN.encode(code) for code in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " , "),
        PLAIN.replace("\n", ",\n\n") + ",,,\n",
        gzip.compress(PLAIN.encode(), mtime=0),
        'größe n site\n1.5 1 café\nNA 2 "b c"\n-1234.25 3 NA\n',
        PLAIN.replace("\n,2", "\nNULL,2").replace("-1234.25", '"(1,234.25)"'),
        PLAIN.replace(".5", ".5 kg").replace(".25", ".25 kg"),
        GERMAN.encode("cp1252"),
        "sep=;\n" + GERMAN,
        PLAIN.replace("\n,2", "\n#DIV/0!,2").replace("café", "café\0\0") + "\x1a",
    ],
)
def test_every_way_of_saving_gives_the_same_table(read, content):
    pd.testing.assert_frame_equal(read(content), CLEAN)


@pytest.mark.parametrize("n_before", [1, 999, 1500])
def test_an_empty_row_is_left_out_with_a_warning(read, n_before):
    with pytest.warns(bnp.DataWarning, match=r"left out \(2 here\)"):
        found = read("x,y\n" + "1,a\n" * n_before + ",\n2,b\n\n,\n3,c\n,\n")
    assert found["x"].tolist() == [1] * n_before + [2, 3]
    with pytest.warns(bnp.DataWarning, match=r"left out \(1 here\)"):
        assert len(read("x\n" + "1\n" * n_before + "\n2\n\n")) == n_before + 1
    assert len(read(",x,y\n0,1,2\n,,\n2,3,4\n")) == 2  # Labels keep their place.


def test_codes_can_be_kept_as_text(read):
    content = "icd,x\n250.1,1\n250.10,2\n-,3\n01,4\n"
    found = read(content, text=["icd"])
    assert found["icd"].fillna("").tolist() == ["250.1", "250.10", "", "01"]
    assert found["x"].tolist() == [1, 2, 3, 4]
    with pytest.raises(ValueError, match="no column 'ICD'"):
        read(content, text=["ICD"])


def test_a_title_is_skipped_and_named(read):
    with pytest.warns(bnp.DataWarning, match="Survey"):
        pd.testing.assert_frame_equal(read("Survey, 2024;;\n\n" + GERMAN), CLEAN)


def test_workbooks_and_parquet(tmp_path):
    CLEAN.to_parquet(tmp_path / "a.parquet")
    assert bnp.read_table(tmp_path / "a.parquet")["größe"].equals(CLEAN["größe"])
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        CLEAN.to_excel(book, sheet_name="data", startrow=2, startcol=1, index=False)
        CLEAN[:1].to_excel(book, sheet_name="notes")
    pd.testing.assert_frame_equal(bnp.read_table(tmp_path / "a.xlsx", sheet="data"), CLEAN)
    with pytest.raises(ValueError, match=r"'data', 'notes'.*--sheet"):
        bnp.read_table(tmp_path / "a.xlsx")


def test_row_labels_codes_and_single_columns(read):
    for content in (",x\na,1\nb,2\n", "x,y\na,1,2\nb,3,4\n"):
        assert list(read(content).index) == ["a", "b"]
    with pytest.warns(bnp.DataWarning, match="'NA' is read as one of them"):
        assert list(read("land,x\nNA,1\nDE,2\n")["land"]) == ["NA", "DE"]
    assert list(read("body mass\n3 kg\n4 kg\n")["body mass"]) == [3, 4]
    assert read("a,b\n$4,0\n5,2%\n").to_numpy().tolist() == [[4, 0], [5, 2]]
    assert list(read("place,x\n1st,1\n2nd,2\n")["place"]) == ["1st", "2nd"]
    assert list(read("x\n1,5\n2\n2,25\n")["x"]) == [1.5, 2, 2.25]
    assert list(read("x;y\n1,234;1\n", decimal=",")["x"]) == [1.234]
    assert read("1.5,2\n3,4\n", header=False).shape == (2, 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("x;y\n1,234;1\n", "'1,234'.*--decimal"),
        ("x;y\n1,5;1\n2.5;1\n", "'2.5' and '1,5'"),
        ("1.5,2\n3,4\n", "--no-header"),
        ("a,b\n1,2\n3\n4,5\n", "Line 3 has 1 cells"),
        ("a,b\nx,2\ny,3\nTotal,5\n", "last line holds 'Total'"),
        ('a,b\n1,x\n2,"y\n3,z\n', "Line 3 opens a quote"),
        ("a,b\n5%,1\n0.06,2\n", "'5%' and '0.06'"),
        ("a,b\n$4,1\n€5,2\n", "and '€5'"),
        ('# A survey\n{"a":1,"b":2}\n', "Line 1 is not valid JSON"),
        ('{"a":1}\n{"a":2,}\n', "Line 2 is not valid JSON"),
        ("a,a\n1,2\n", "'a' appears twice"),
        (b"PK\x03\x04 cut short", "Cannot read table.csv"),
    ],
)
def test_doubt_is_an_error_that_names_the_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x\n-\n1\n2\n3\n", "Line 2 has '-'.*units"),
        ("Birds,2024 survey\nx,y\n1,2\n3,4\n5,6\n", "skip_lines=1"),
        ("Survey\n\nx\n1\n2\n", "title: 'Survey'"),
        ("k,x,y\na,1,2\nb,2,2\nc,3,2\nd,4.5,2\n,10.5,8\n", "sum of the others"),
        ("k,x\na,1\nb,2\n\nSource: a survey,\n", "only 'Source: a survey'"),
        ("red,big\nblue,big\nred,small\n", "--no-header"),
    ],
)
def test_a_likely_misreading_is_pointed_out(read, content, message):
    with pytest.warns(bnp.DataWarning, match=message):
        read(content)


def test_what_only_looks_like_something_else(read, tmp_path):
    assert read("a,b\n" + "囤浪厄撤,1.5\n" * 150)["a"][0] == "囤浪厄撤"
    assert read("k,x\né,1\nÅ,2\n".encode("cp1252"))["k"].tolist() == ["é", "Å"]
    assert list(read(",x\n007,1\n8,2\n").index) == ["007", "8"]
    assert len(read("grade,x\naverage,1\ngood,2\naverage,3\n")) == 3
    assert read("1.5  2e3\n-3.5 4\n", header=False).to_numpy().tolist() == [[1.5, 2000], [-3.5, 4]]
    frame = pd.DataFrame({"stored": [1.234, 2.0], "typed": ["1,5", " n/a"]})
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    for name in ("a.xlsx", "a.parquet"):
        np.testing.assert_equal(bnp.read_table(tmp_path / name).values, [[1.234, 1.5], [2, np.nan]])


@pytest.mark.parametrize(
    ("late", "expected"),
    [
        (" -2,25 ;b \n\n;\n  \n", [-2.25, "b"]),
        ("n/a;b\n", [np.nan, "b"]),
        ("1.234;b\n", [1234, "b"]),
        ('2; "b;c"\n', [2, "b;c"]),
        ("2;b;;\n", [2, "b"]),
        ("2.5;b\n", "'2.5' and '1,5'"),
        ("2\n", "Line 1502 has 1 cells"),
        ('2;"b\nc"\n3\n', "Line 1504 has 1 cells"),
        ('2;"b\n3;c\n', "Line 1502 opens a quote"),
    ],
)
def test_late_lines_are_read_as_carefully_as_early_ones(read, late, expected):
    content = "x;y\n" + "1,5;é\n" * 1500 + late
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            read(content)
    else:
        np.testing.assert_equal(read(content).values.tolist(), [[1.5, "é"]] * 1500 + [expected])


def test_a_large_file_makes_no_python_call_for_each_cell(tmp_path):
    x = np.random.default_rng(0).normal(size=(50_000, 8)).round(6)
    pd.DataFrame(x, columns=list("abcdefgh")).to_csv(tmp_path / "a.csv", index=False)
    with cProfile.Profile() as profile:
        np.testing.assert_equal(bnp.read_table(tmp_path / "a.csv").values, x)
    assert pstats.Stats(profile).total_calls < x.size


def test_measurements_that_become_categories_are_pointed_out(read):
    with pytest.warns(bnp.DataWarning, match="'x' is modelled as categories"):
        as_table(read("x\n" + "trace\ntrace\ntrace\n1.5\n2.5\n" * 3))


def test_a_numeric_column_with_text_never_becomes_categories(read):
    with pytest.raises(ValueError, match="'x' is numeric, but has the text '2,5o'"):
        bnp.dp_mixture(read("x;y\n1,5;1\n2,5o;2\n3,5;3\n"))


def test_two_spellings_of_a_label_are_pointed_out(read):
    with pytest.warns(bnp.DataWarning, match="'FEMALE' and 'female'"):
        bnp.dp_mixture(read("sex,x\nfemale,1.5\nmale,2\nFEMALE,3\n"))


def test_another_encoding_is_asked_for_or_named(read):
    content = "k,x\nЃЖИ,1\n".encode("cp1251")
    for options in ({}, {"encoding": "utf-8"}, {"encoding": "cp0"}):
        with pytest.raises(ValueError, match="--encoding"):
            read(content, **options)
    assert read(content, encoding="cp1251")["k"][0] == "ЃЖИ"


@pytest.mark.parametrize("lines", [True, False])
def test_json_records(read, lines):
    content = CLEAN.to_json(orient="records", lines=lines, force_ascii=False)
    for each in (content, content.replace(":null,", ':"NA",'), gzip.compress(content.encode())):
        pd.testing.assert_frame_equal(read(each), CLEAN, check_dtype=False)
    assert read('{"id":"0017","date":20240227}\n').values.tolist() == [["0017", 20240227]]


@pytest.mark.parametrize("version", [114, 118])
def test_stata_labels_are_categories_only_if_every_value_has_one(tmp_path, version):
    frame = pd.DataFrame({"x": [1.5, np.nan, 2], "job": [1, 2, 1], "age": [31, 99, 45]})
    labels = {"job": {1: "fixed", 2: "freelance"}, "age": {99: "refused"}}
    frame.to_stata(tmp_path / "a.dta", write_index=False, version=version, value_labels=labels)
    found = bnp.read_table(tmp_path / "a.dta")
    assert found["job"].tolist() == ["fixed", "freelance", "fixed"]
    assert not found["job"].cat.ordered
    np.testing.assert_equal(found[["x", "age"]].values, frame[["x", "age"]].values)
    jobs = bnp.read_table(tmp_path / "a.dta", missing={"job": [2]})["job"]
    assert jobs.isna().tolist() == [False, True, False]


def test_a_folders_names_are_read_as_any_other_text(tmp_path):
    frame = pd.DataFrame({"x": 1.5, "site": ["007", "07", "7"], "zip": "02134", "year": 2024})
    frame.to_parquet(tmp_path / "parts", partition_cols=["site", "zip", "year"])
    for text in (False, ["site"]):
        found = bnp.read_table(tmp_path / "parts", text=text).sort_values("site")
        assert found.values.tolist() == frame.values.tolist()


def test_codes_for_no_answer_can_be_named(read):
    content = "x;job\n1,5;a\nrefused;99\nrefused;b\nrefused;b\n99;b\n"
    found = read(content, missing=[99, "refused"])
    np.testing.assert_equal(found["x"].to_numpy(), [1.5, *[np.nan] * 4])
    assert found["job"].count() == 4
    assert read(content, missing={"x": "refused"}).count().tolist() == [2, 5]
