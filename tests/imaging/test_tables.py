import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dermaflow.imaging.tables import read_table


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "table.csv", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "lesion_id,size\nå1,1.5\nb2,20\n",
        "\ufefflesion_id,size\r\nå1,1.5\r\nb2,20",
        "lesion_id,size\rå1,1.5\rb2,20\r",
        "lesion_id;size\nå1;1,5\nb2;20\n",
        "lesion_id\tsize\nå1\t1,5\nb2\t2e1\n",
        "lesion_id | size\nå1 | 1.5\nb2 | 20\n",
        'Lesion ID, "SIZE"\nå1 , "1,5"\n b2, 20\n',
        "sep=;\nlesion_id;size\nå1;1.5\nb2;20\n",
        "Clinic export\n\nlesion_id,size\nå1,1.5\n\n,\nb2,20\n\n",
        "Clinic export;;\n;;\nlesion_id;size;\nå1;1,5;\nb2;20;\n",
        "# sizes, in mm\nlesion_id,size\nå1,1.5\nb2,20\n",
        "lesion_id,size\nå1,1.5\nb2,20\nTotal,21.5\n",
        ",lesion_id,size\n0,å1,1.5\n1,b2,20\n",
        "lesion_id,size\nå1,1.5\nlesion_id,size\nb2,20\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, text):
    table = read(text)
    assert table.columns == ("lesion_id", "size")
    assert table.texts("Lesion-ID") == ["å1", "b2"]
    assert table.numbers("size").tolist() == [1.5, 20]


def test_an_expected_column_finds_the_header_under_a_title_as_wide(read):
    table = read("Exported,2 March\nImage,Label\na,NV\n", expect=["image", "image_id"])
    assert table.rows == [{"image": "a", "label": "NV"}]


def test_one_column(read):
    assert read("image\na\nb\n").texts("image") == ["a", "b"]


def test_an_empty_cell_is_a_number_only_on_request(read):
    table = read("image,size\na,1\nb\n")
    np.testing.assert_equal(table.numbers("size", empty=np.nan), [1, np.nan])
    with pytest.raises(ValueError, match="line 3: size '' is not a number"):
        table.numbers("size")


def test_other_cells_settle_what_a_comma_means(read):
    assert read("a;size\nx;1,234\ny;0,5\n").numbers("size").tolist() == [1.234, 0.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\n", "is empty"),
        ("a,size\n\nx,big\n", "line 3: size 'big' is not a number"),
        ("a,size\nx,nan\n", "line 2: size 'nan' is not a number"),
        ("a;size\nx;1,234\n", "line 2: size '1,234' could be 1.234 or 1234"),
        ("a;size\nx;1.234\ny;0,5\n", "line 2: size '1.234' could be 1.234 or 1234"),
        ("a,size\nw,1\nx,1,5\n", "line 3: 3 cells under a header of 2"),
        ("a,size\nx,1,5\ny,2,5\n", "line 2: 3 cells under a header of 2"),
        ('a,size\n"x,1\ny,2\n', "line 2: a quote is never closed"),
        ("size,Size\n1,2\n", "two columns are named 'size'"),
        ("a,b\n1,2\n", "no column 'size'; it has a, b"),
    ],
)
def test_errors_name_the_file_line_and_value(read, text, message):
    with pytest.raises(ValueError, match=f"table.csv.*{message}"):
        read(text, expect=["size"]).numbers("size")


def test_another_encoding_is_refused_with_the_fix(read):
    with pytest.raises(ValueError, match="CSV UTF-8"):
        read("image,site\na,tête\n", encoding="cp1252")


@given(
    st.lists(st.tuples(st.text('ab ,;"\n', min_size=1), st.floats(-1e6, 1e6)), min_size=1),
    st.sampled_from(",;\t"),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, rows, separator):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("note", "size"), *rows])
    table = read_table(path)
    assert table.texts("note") == [note.strip() for note, _ in rows]
    assert table.numbers("size").tolist() == [size for _, size in rows]
