import numpy as np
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
        ("row,id,label\n1,2,a\n2,1,b\n", "could both number the scans"),
        ("id,label\n1,NA\n", "has no labels"),
    ],
)
def test_a_doubtful_table_names_the_cause(labelled, text, cause):
    with pytest.raises(ValueError, match=cause):
        labelled(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_say_how_to_save(labelled, encoding):
    with pytest.raises(ValueError, match="CSV UTF-8"):
        labelled("id,label\nZoë,1\n", encoding)


def test_unmatched_scans_and_rows_are_reported(labelled):
    dataset = labelled("id,label\n1,0\n2,\nZoë,1\nZoey,1\n")
    assert "'Zoey'" in dataset.findings[0].message
    with pytest.raises(VolumeError, match="has no label"):
        dataset[dataset.names.index("002/head.npy")]
