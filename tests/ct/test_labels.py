import contextlib

import numpy as np
import openpyxl
import pytest

from nbhelpers.ct.folder import VolumeFolder
from nbhelpers.ct.volume import VolumeError
from tests.ct.files import HEAD


@pytest.fixture
def labelled(tmp_path):
    for name in ("001/head.npy", "002/head.npy", "Zoë.npy"):
        (tmp_path / "scans" / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / "scans" / name, HEAD[:1])

    def build(text, encoding="utf-8", **options):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return VolumeFolder(tmp_path / "scans", tmp_path / "labels.csv", **options)

    return build


def labels(dataset):
    by_name = {sample["name"]: sample["label"] for sample in dataset}
    return [by_name[name] for name in sorted(by_name)]


@pytest.mark.parametrize(
    "text",
    [
        "scan,label\n001,1\n002,2\nZoë,1\n",
        "\ufeffSCAN;Label\r\n\r\n1;1\r\n;\r\n2;2,0\r\nZOË.NPY;1\r\n",
        "sep=;\nHead study;;\nlabel;id;\n1;001;\n2;002;\n1;Zoe\u0308;\n",
        'id,label,note\n"1" ,1,5" wide\n2,2,"two\nlines"\nZoë,1,"no end',
        "001\t1\n002\t2\nzoë\t1",
        ',file,age,class\n0, "001/head.npy",50,1\n1,002\\head.npy,61,2\n2,D:\\scans\\Zoë.npy,7,1\n',
    ],
)
def test_a_table_as_people_save_it(labelled, text):
    dataset = labelled(text)
    assert repr(labels(dataset)) == "[1, 2, 1]" and dataset.findings == []


def test_an_accent_is_one_class_however_it_is_composed(labelled):
    assert labels(labelled("id,label\n1,lésion\n2,le\u0301sion\nZoë,sain\n")) == ["lésion", "lésion", "sain"]


def test_choosing_a_column(labelled):
    text = "id,finding,size\n1,bleed,1.5\n2,normal,0\nZoë,bleed,2\n"
    with pytest.raises(ValueError, match=r"'finding', 'size'.*label_column"):
        labelled(text)
    assert labels(labelled(text, label_column="Finding")) == ["bleed", "normal", "bleed"]
    assert labels(labelled(text, label_column="size")) == [1.5, 0, 2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs a column of scan names"),
        ("id,label\nx,a\n", "The scans are called"),
        ("id,label\n001,a\n1,b\n", "both 'a' and 'b'"),
        ("id,label\n1,bleed\n2,Bleed\n", "line 3: 'Bleed' and 'bleed'"),
        ("id,label\n1,0\n2,O\nZoë,1\n", "line 3: 'O' is not a number"),
        ("id;label\n1;1,250\n", "decimals or thousands"),
        ("id,label\n1,bleed, large\n", "line 2 has more cells"),
        ("id,label\n1,bleed\n2,bleed.\n", "two classes"),
        ("case,id,label\n1,2,a\n2,1,b\n", "could both number the scans"),
        ("No,patient\n1,Zoë\n2,001\n", "has no labels"),
        ("id,label\n1,NA\n", "has no labels"),
        ('id,label\n1,a\n2,"b\nZoë,a\n', "line 3 opens a quote"),
        ('id;label;note\n1;a;"large\n2;b;\nZoë;a;"small"\n', "line 2 opens a quote"),
        ('id,"label\n1,a\n2,b\n', "line 1 opens a quote"),
        ('id,label\n1,"a\n2,b"\nZoë,a\n', "line 2: the label runs over several lines"),
    ],
)
def test_a_doubtful_table_names_the_cause(labelled, text, cause):
    with pytest.raises(ValueError, match=cause):
        labelled(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_the_encodings_that_excel_saves(labelled, encoding):
    assert labels(labelled("id;label\n1;lésion\n2;sain\nZoë;sain\n", encoding)) == ["lésion", "sain", "sain"]


def test_a_workbook(labelled, tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "labels.xlsx"
    sheets = {
        "ages": [["id", "age"], [1, 50], [2, 61], ["Zoë", 7]],
        "reading": [["Head study"], [], [None, "id", "label"], [None, 1, 0.0], [None, 2, "#REF!"], [None, "Zoë", 2]],
    }
    for title, rows in sheets.items():
        list(map(book.create_sheet(title).append, rows))
    book.save(path)
    dataset = VolumeFolder(tmp_path / "scans", path)
    index_of = dataset.names.index
    assert repr([dataset[index_of(name)]["label"] for name in ("001/head.npy", "Zoë.npy")]) == "[0, 2]"
    with pytest.raises(VolumeError, match=r"'reading'\), line 5 has '#REF!'"):
        dataset[index_of("002/head.npy")]
    book.copy_worksheet(book["reading"])
    book.save(path)
    with pytest.raises(ValueError, match="could hold the labels"):
        VolumeFolder(tmp_path / "scans", path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match="is damaged"):
        VolumeFolder(tmp_path / "scans", path)


def test_unmatched_scans_and_rows_are_reported(labelled):
    dataset = labelled("id,label\n1,0\n2,\nZoë,1\nZoey,1\n")
    assert "'Zoey'" in dataset.findings[0].message
    with pytest.raises(VolumeError, match="has no label"):
        dataset[dataset.names.index("002/head.npy")]


@pytest.fixture
def study(tmp_path):
    """Save scans under these names, and return each one's label by its name, leaving out those with none."""

    def build(names, sheet, **options):
        for name in names:
            (tmp_path / "scans" / name).parent.mkdir(parents=True, exist_ok=True)
            np.save(tmp_path / "scans" / name, HEAD[:1])
        if isinstance(sheet, str):
            (tmp_path / "labels.csv").write_text(sheet.replace(" ", "\n"))
            sheet = tmp_path / "labels.csv"
        dataset, found = VolumeFolder(tmp_path / "scans", sheet, **options), {}
        for index, name in enumerate(dataset.names):
            with contextlib.suppress(VolumeError):
                found[name.removesuffix(".npy")] = dataset[index]["label"]
        return [found.get(name) for name in names]

    return build


@pytest.mark.parametrize(
    ("names", "sheet", "expected"),
    [
        (["001/2/ct", "002/2/ct", "003/2/ct"], "patient,label 1,a 2,b 3,c", "abc"),
        (["001/2/ct", "002/2/ct", "003/2/ct"], {1: "a", 2: "b", 3: "c"}, "abc"),
        (["1/2", "2/3", "3/4"], "patient,label 1,a 2,b 3,c", "abc"),
        (["1/2", "2/2", "3/2"], "patient,label 1,a 2,b", ["a", "b", None]),
        (["1/1", "1/2", "2/1", "2/2"], "patient,label 1,a 2,b", "aabb"),
        (["1/2", "2/2", "3/2"], "patient,series,label 3,2,c 1,2,a 2,2,b", "abc"),
        (["1", "2", "3"], "No,patient_id,label 1,3,c 2,20,b 3,1,a", ["a", None, "c"]),
        (["1", "2", "3"], "Nr,PatientID,label 1,3,c 2,2,b 3,1,a", "abc"),
        (["1", "2", "3"], "grade,case,label 2,1,a 3,2,b 1,3,c", "abc"),
        (["1", "2", "3"], "No,label 1,a 2,b 3,c", "abc"),
        (["1", "2", "3"], "id,name,label 1,Ann,a 2,Bo,b 3,Cy,c", "abc"),
        (["A/1", "A/2", "B/3", "B/4"], "site,case,label A,1,a A,2,b B,3,c B,4,d", "abcd"),
        (["p1/image", "p2/image"], "image,finding p1,a p2,b", "ab"),
        (["pre/p1", "post/p1", "pre/p2"], "id,label p1,a p2,b", "aab"),
        (["p1/x", "p1/y", "p2/x"], {"p1": "a", "p1/y": "b", "p2": "c"}, "abc"),
        (["site/p1", "p2"], "id,label p1,a p2,b", "ab"),
        (["007", "7", "07"], "id,label 7,b 007,a", ["a", "b", None]),
        (["1.1", "1.10"], "id,label 1.10,b 1.1,a", "ab"),
        (["1200", "2"], "id;label 1,200;a 2;b", "ab"),
        (["001", "002"], "id,label 1.0,a 2.0,b", "ab"),
        (["a", "b"], {"a": 1.0, "b": float("nan")}, [1.0, None]),
    ],
)
def test_one_column_joins_one_part_of_the_path(study, names, sheet, expected):
    assert study(names, sheet) == list(expected)


@pytest.mark.parametrize(
    ("names", "sheet", "cause"),
    [
        (["1/2", "2/1"], "id,label 1,a 2,b", "could be .2. or .1."),
        (["P1/2", "P2/2", "P3/2"], "id,label 1,a 2,b 3,c", "the number 2 is in different folders"),
        (["P1/2", "P2/3", "P3/4"], "id,label 1,a 2,b 3,c", "could be number 2 or number 1"),
        (["A/1", "B/1", "B/2"], "id,label 1,a 2,b", "the number 1 is in different folders"),
        (["1", "2", "3"], "id,patient,label 1,3,c 2,20,b 3,1,a", "could both number the scans"),
        (["1", "2", "3"], "1,3,c 2,20,b 3,1,a", "could both number the scans"),
        (["1", "2", "3"], "Zeile,Pseudonym,label 1,3,c 2,20,b 3,1,a", "could both number the scans"),
        (["1", "2", "3"], "No,patient,label 1,P3,c 2,P2,b 3,P1,a", "may only number the rows"),
    ],
)
def test_an_ambiguous_join_is_refused(study, names, sheet, cause):
    with pytest.raises(ValueError, match=cause):
        study(names, sheet)


def test_choosing_the_column_of_names(study):
    assert study(["1", "2"], "id,patient,label 1,2,b 2,1,a", name_column="Patient") == ["a", "b"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["007", "010", "12"], ["007", "010", "12"]),
        (["1.1", "1.10", "2"], ["1.1", "1.10", "2"]),
        (["2E1", "3E1", "20"], ["2E1", "3E1", "20"]),
        (["9007199254740993", "0", "1.0"], [9007199254740993, 0, 1]),
        (["0.5", "1e-3", "\N{MINUS SIGN}2"], [0.5, 0.001, -2.0]),
        (["#REF!", "#NV", "1"], [None, None, 1]),
        (["#DIV/0!", "#NAME?", "#1"], [None, None, "#1"]),
    ],
)
def test_codes_stay_text_and_errors_are_no_labels(study, cells, expected):
    sheet = "id,label " + " ".join(f"{name},{cell}" for name, cell in zip("abc", cells, strict=True))
    assert repr(study(list("abc"), sheet)) == repr(expected)


def test_a_spreadsheet_error_is_named_at_its_scan(labelled):
    with pytest.raises(VolumeError, match="line 2 has '#REF!' for it"):
        labelled("id,label\n1,#REF!\n2,a\nZoë,b\n")[1]
