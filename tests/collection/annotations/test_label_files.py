import io

import pytest
from openpyxl import Workbook

from hashlens.collection import escape_spreadsheet_cell, read_label_file
from hashlens.collection.annotations.records import LabelRecord
from hashlens.collection.storage import label_names
from hashlens.collection.storage.label_names import MAX_LABEL_LENGTH, make_label_key, normalize_label

CLEAN = "path,tags\na/b.jpg,dog;café\nc.jpg,007\n"
ROWS = [LabelRecord("a/b.jpg", ("dog", "café")), LabelRecord("c.jpg", ("007",))]


@pytest.fixture(scope="module")
def read_content(tmp_path_factory):
    path = tmp_path_factory.mktemp("labels") / "labels.csv"

    def write_and_read(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_label_file(path)

    return write_and_read


def make_workbook(*sheets):
    book, file = Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


SAME_AS_CLEAN = {
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": 'path;tags\na/b.jpg;"dog;café"\nc.jpg;007',
    "semicolons, typed": CLEAN.replace(",", ";"),
    "commas, typed": CLEAN.replace(";", ","),
    "sep line": "sep=,\n" + CLEAN,
    "titles and empty rows": "Labels\nPhotos, by Ana,\n,\n" + CLEAN.replace("\n", "\n\n,\n"),
    "spaces": ' Path , Tags \n a/b.jpg , " dog ; cafe\u0301;DOG;"\nc.jpg, 007 ',
    "other headers": "Class,Notes,File Name\ndog;café,x,a/b.jpg\n007,,c.jpg",
    "id beside the file": "id,name,label\n1,a/b.jpg,dog;café\n2,c.jpg,007",
    "pandas index": ",image,label\n0,a/b.jpg,dog;café\n1,c.jpg,007",
    "foreign headers": CLEAN.replace("path,tags", "Bild,Motiv"),
    "one foreign header": CLEAN.replace("tags", "Motiv"),
    "no header": CLEAN.removeprefix("path,tags\n"),
    "no header, semicolons": "a/b.jpg;dog;café\nc.jpg;007",
    "no header, label first": "dog;café\ta/b.jpg\n007\tc.jpg",
    "a row a label": "file,label\na/b.jpg,dog\nc.jpg,007\nfile,label\na/b.jpg,café",
    "a column a label": "path,tag 1,tag 2\na/b.jpg,dog,café\nc.jpg,007,",
    "a line a label": 'path,tags\na/b.jpg,"dog\ncafé"\nc.jpg,007',
    "pandas lists": "path,tags\na/b.jpg,\"['dog', 'café']\"\nc.jpg,['007']",
    "pandas lists, unquoted": "path,tags\na/b.jpg,['dog', 'café']\nc.jpg,['007']",
    "NumPy arrays": "path,tags\na/b.jpg,\"['dog'\n 'café']\"\nc.jpg,[np.str_('007')]",
    "tuples and sets": "path\ttags\na/b.jpg\t('dog', 'café')\nc.jpg\t{'007'}",
    "JSON lists": 'path\ttags\na/b.jpg\t["dog","caf\\u00e9"]\nc.jpg\t[007]',
    "marks": "file,dog,café,007\na/b.jpg,x,x,\nc.jpg,,,x",
    "xlsx": make_workbook([["Notes"]], [["Title"], [], ["path", "tags"], ["a/b.jpg", "dog;café"], ["c.jpg", "007"]]),
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_file_variants_equal_the_clean_file(read_content, form):
    assert read_content(SAME_AS_CLEAN[form]) == ROWS


def test_cells_stay_text(read_content):
    rows = [["id", "tags"], [7, "NA;null"], [8.0, 2019], ["009", "=1+1"], ["x", None], ["y", "'90s, late"]]
    assert read_content(make_workbook(rows)) == [
        LabelRecord("7", ("NA", "null")),
        LabelRecord("8", ("2019",)),
        LabelRecord("009", ("=1+1",)),
        LabelRecord("x", ()),
        LabelRecord("y", ("'90s, late",)),
    ]


def test_ids_with_no_header(read_content):
    assert read_content("0,dog;cat\n1,class\n") == [LabelRecord("0", ("dog", "cat")), LabelRecord("1", ("class",))]


def test_explicit_and_weak_negatives(read_content):
    assert read_content("path,tags,without,probably_not\na.jpg,dog,Cat,*\nb.jpg,,dog") == [
        LabelRecord("a.jpg", ("dog",), ("Cat",), ("*",)),
        LabelRecord("b.jpg", (), ("dog",), ()),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "filename, dog, cat\na.jpg, 1, 0\nb.jpg, 0, ",
        "Bild;dog;cat\na.jpg;1,0;0,0\nb.jpg;0,0;",
        ",image,split,label_dog,label_cat\n0,a.jpg,train,True,False\n1,b.jpg,val,False,",
        "image,dog,cat\na.jpg,1.0e+00,0.0e+00\nb.jpg,no,",
        "image,dog,cat\na.jpg,1,-1\nb.jpg,-1,",
        "image,dog,cat\na.jpg,1,0\nb.jpg,0,-1",
        "ImageID,Source,LabelName,Confidence\na.jpg,human,dog,1\na.jpg,human,cat,0\nb.jpg,human,dog,0.0\n"
        "b.jpg,machine,cat,1\nb.jpg,model,fox,0.8",
    ],
)
def test_one_hot_columns_and_confidences_give_explicit_negatives(read_content, content):
    assert read_content(content) == [
        LabelRecord("a.jpg", ("dog",), ("cat",), ()),
        LabelRecord("b.jpg", (), ("dog",), ()),
    ]


def test_numbered_columns_of_indicators_are_one_hot(read_content):
    assert read_content("id,class_0,class_1\na,0,1") == [LabelRecord("a", ("class_1",), ("class_0",), ())]
    assert read_content("id,class\na,0") == [LabelRecord("a", ("0",))]


def test_predicted_rows_are_skipped(read_content):
    rows = "path,label,probability,source\na.jpg,dog,1.000,given\na.jpg,cat,1.000,predicted\nb.jpg,cat,0.000,predicted"
    assert read_content(rows) == [LabelRecord("a.jpg", ("dog",), (), ()), LabelRecord("b.jpg", (), (), ())]


def test_open_images_boxes_and_class_names(tmp_path):
    (tmp_path / "oidv7-class-descriptions.csv").write_text("LabelName,DisplayName\n/m/0bt9lr,Dog\n")
    (tmp_path / "boxes.csv").write_text(
        "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsOccluded\n00e4,xclick,/m/0bt9lr,1,0.1,0.5,0.2,0.9,0"
    )
    expected = LabelRecord("00e4", ("Dog",), (), (), (), {"Dog": ((0.1, 0.2, 0.5, 0.9),)})
    assert read_label_file(tmp_path / "boxes.csv") == [expected]


@pytest.mark.parametrize("corners", ["x_min,y_min,x_max,y_max", "left,top,right,bottom", "X1,Y1,X2,Y2"])
def test_pixel_boxes_are_scaled_by_the_size_columns(read_content, corners):
    (record,) = read_content(f"filename,width,height,class,{corners}\na.jpg,200,100,dog,20,20,100,90")
    assert record.boxes == {"dog": ((0.1, 0.2, 0.5, 0.9),)}


@pytest.mark.parametrize("text", ["=1+1", "#N/A", "[draft]", "['a']", "'[x]", "'=", "'a", "bytes:a", "()", "#1"])
def test_escaped_cells_are_read_literally(read_content, text):
    cell = escape_spreadsheet_cell(text)
    assert read_content(f"path,tags\n{cell},{cell}") == [LabelRecord(text, (text,))]


@pytest.mark.parametrize("name", ["labels.csv", "coco.json", "metadata.jsonl", "a.xml", "a.txt"])
def test_oversized_file_is_rejected_unread(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(5 << 30)
    with pytest.raises(ValueError, match="the limit"):
        read_label_file(tmp_path / name)


def test_too_many_labels_are_rejected(read_content, monkeypatch):
    monkeypatch.setattr(label_names, "MAX_LABEL_COUNT", 2)
    with pytest.raises(ValueError, match=r"line 4.*distinct labels"):
        read_content("id,label\n1,a\n2,b\n3,c\n4,d")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n\n", "is empty"),
        ("a.jpg\nb.jpg", "1 column and no header"),
        ("a.jpg,dog,Ana\nb.jpg,cat,Ben", "3 columns and no header"),
        ("path,animal,owner\na.jpg,dog,Ana", 'Call that column "tags"'),
        ("nr,tags\n1,dog", 'Call that column "path"'),
        ('path,tags\na.jpg,dog\nb.jpg,"cat\nc.jpg,dog', "line 3.*quotation mark"),
        ("path,tags,without\na.jpg,dog,cat,sky", "line 2: 'sky' is past the last column"),
        ("path,tags\na.jpg,dog\n,cat", "line 3.*no path"),
        ("path,tags,without\na.jpg,dog,\n\na.jpg,,Dog", "line 4.*'Dog' as both"),
        ("path,tags\na.jpg," + "x" * 201, "line 2.*the limit is 200"),
        ("path,tags\na.jpg,dog;#N/A", r"line 2, column 2 \(tags\): #N/A is"),
        (make_workbook([["path", "tags"], ["#REF!", "dog"]]), r"line 2, column 1 \(path\): #REF! is"),
        ("path,dog,cat\na.jpg,1,0\nb.jpg,0,#N/A", r"line 3, column 3 \(cat\): Expected 1, 0"),
        ("path,dog,cat\na.jpg,0.9,0.2", 'Call that column "tags"'),
        ("file_name,text\na.jpg,A dog on a beach", 'Call that column "tags"'),
        ('path,labels\na.jpg,"[0, 1, 0]"', "multi-hot"),
        ("path,tags\na.jpg,['dog' cat]", "not a valid list"),
        ("path,label,confidence\na.jpg,dog,95", "confidence from 0 to 1"),
        (bytes(range(256)), "not text"),
        (make_workbook([["path", "tags"]])[:-99], "not a readable .xlsx"),
    ],
    ids=lambda value: value if isinstance(value, str) else "binary",
)
def test_unreadable_file_error_names_the_cause(read_content, content, message):
    with pytest.raises(ValueError, match=rf"labels\.csv.*{message}"):
        read_content(content)


def test_spellings_share_one_key():
    assert {make_label_key(text) for text in ("Große Tür", " GROSSE\u00a0 TU\u0308R\n", "grosse tür\u200b")} == {
        "grosse tür"
    }
    assert normalize_label("x" * MAX_LABEL_LENGTH)


@pytest.mark.parametrize("text", ["", " \u200b", "a;b", "a\tb", "\x1b[31m", "caf\udce9", "x" * (MAX_LABEL_LENGTH + 1)])
def test_invalid_label_is_rejected(text):
    with pytest.raises(ValueError, match="label"):
        normalize_label(text)
