import json
import shutil
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dermaflow.training.datasets import splits
from dermaflow.training.datasets.diagnoses import known_class
from dermaflow.training.datasets.folders import read_dataset
from dermaflow.training.samples import Sample


@pytest.fixture
def read(tmp_path):
    """Writes the named pictures and texts into a folder, and reads it as a data set."""

    def write_and_read(pictures, texts=None, **options):
        for number, name in enumerate(pictures.split()):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (40, 20), (200, 10 * number, 0)).save(tmp_path / name)
        for name, text in (texts or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        return read_dataset(tmp_path, write_and_read.notes.append, **options)

    write_and_read.notes = []
    return write_and_read


TABLES = {
    "ours": "image,label\na,MEL\nb,SK\n",
    "ISIC 2018": "image,MEL,NV,BCC,AKIEC,BKL,DF,VASC\na,1.0,0,0,0,0,0,0\nb,0,0,0,0,1.0,0,0\n",
    "ISIC 2019": "image,MEL,NV,BCC,AK,BKL,DF,VASC,SCC,UNK,score_weight,validation_weight\n"
    "a,1,0,0,0,0,0,0,0,0,1,0\nb,0,0,0,0,1,0,0,0,0,1,1\nc,0,0,0,0,0,0,0,0,1,1,0\n",
    "SIIM-ISIC 2020": "image_name,patient_id,lesion_id,diagnosis,benign_malignant,target\n"
    "a,P1,L1,melanoma,malignant,1\nb,P2,L2,lentigo NOS,benign,0\n",
    "HAM10000": "lesion_id,image_id,dx,dx_type\nL1,a,mel,histo\nL2,b,bkl,histo\n",
    "isic image download": "isic_id,attribution,diagnosis_1,diagnosis_2,diagnosis_3\n"
    'a,X,Malignant,,"Melanoma, NOS"\nb,X,Benign,,Seborrheic keratosis\nc,X,Indeterminate,,\n',
    "spreadsheet": "\ufeffMy lesions\n\nImage;Label\nA.JPG; Melanoma \n;\nphotos\\b.jpg;sk\n",
}


@pytest.mark.parametrize("table", TABLES)
def test_every_label_table_gives_the_same_labels_whatever_the_folders_say(read, table):
    samples = read("nevus/a.jpg nevus/b.jpg nevus/c.jpg", {"table.csv": TABLES[table]})
    assert {s.path.stem: s.label for s in samples} == {"a": "MEL", "b": "SK"}
    assert any("Left out 1 " in note for note in read.notes)


def test_lesion_ids_are_joined_from_a_second_table(read):
    texts = {"truth.csv": TABLES["ISIC 2018"], "meta.csv": "image,age,lesion_id\na,5,L1\nb,6,L1\n"}
    a, b = read("a.jpg b.jpg", texts)
    assert a.group == b.group


def test_placeholders_for_a_missing_id_tie_nothing(read):
    a, b = read("a.jpg b.jpg", {"t.csv": "image,label,patient_id\na,MEL,-1\nb,NV,-1\n"})
    assert a.group != b.group


def test_an_undiagnosed_benign_lesion_is_not_called_a_nevus(read):
    [sample] = read("a.jpg", {"t.csv": "image_name,diagnosis,benign_malignant\na,unknown,benign\n"})
    assert sample.label == "BENIGN"


@pytest.mark.parametrize("name", ["non-melanoma", "not melanoma", "melanoma excluded", "melasma"])
def test_lookalike_names_are_not_melanoma(name):
    assert known_class(name) is None


def test_class_folders_with_splits_and_masks(read):
    a, b = read("Train/Basal_Cell_Carcinoma/a.jpg valid/wart/b.png masks/a_segmentation.png")
    assert (a.label, a.split, a.outlined) == ("BCC", "train", True)
    assert (b.label, b.split, b.outlined) == ("WART", "val", False)


def test_yolo_boxes_and_outlines(read):
    texts = {
        "data.yaml": "names: {0: nevus, 1: bcc}",
        "labels/train/a.txt": "0 .1 .1 .1 .1\n1 0.5 0.5 0.5 0.5\n\n",
        "labels/val/b.txt": "0 0 0 0.5 0 0.5 1 0 1\n",
    }
    a, b = read("images/train/a.jpg images/val/b.jpg images/val/empty.jpg", texts)
    assert (a.label, a.split, a.boxes) == ("BCC", "train", ((0.25, 0.25, 0.75, 0.75),))
    assert [(m.label, m.box) for m in a.others] == [("NV", pytest.approx((0.05, 0.05, 0.15, 0.15)))]
    assert (b.label, b.split) == ("NV", "val")
    assert np.mean(b.mask(400, 200) > 0) == pytest.approx(0.5, abs=0.01)


def test_a_tables_boxes_are_in_pixels_of_the_stated_size_or_the_pictures_own(read):
    table = "image,label,box_x0,box_y0,box_x1,box_y1,width,height\n"
    table += "a,NV,10,5,30,15,,\na,NV,0,0,4,2,,\nb,NV,100,50,300,150,400,200\nc,NV,,,,,40,20\n"
    a, b, c = read("a.jpg b.jpg c.jpg", {"t.csv": table})
    assert a.boxes == ((0.25, 0.25, 0.75, 0.75), (0, 0, 0.1, 0.1))
    assert (b.boxes, c.boxes) == (a.boxes[:1], ())
    with pytest.raises(ValueError, match=r"b\.jpg lies outside its 40 x 20"):
        read("", {"t.csv": table.replace("400,200", ",")})


def test_ids_that_a_spreadsheet_has_respelt_still_tie(read):
    table = "image,label,patient_id\na,NV,0012\nb,NV,12\nc,NV,12.0\nd,NV,120\n"
    a, b, c, d = read("a.jpg b.jpg c.jpg d.jpg", {"t.csv": table})
    assert a.group == b.group == c.group != d.group


def test_a_named_table_is_never_replaced_by_the_folders_names(read, tmp_path):
    read("nevus/a.jpg", {"labels.txt": "image\tlabel\na\tMEL\n", "notes.json": "{}"})
    assert [s.label for s in read_dataset(tmp_path / "labels.txt", print)] == ["MEL"]
    with pytest.raises(ValueError, match="gives no labels"):
        read_dataset(tmp_path / "notes.json", print)


def test_yolo_in_other_letter_case(read):
    texts = {"data.yaml": "names: [no, bcc]", "Labels/A.TXT": "1 0.5 0.5 0.5 0.5\r\n"}
    assert [sample.label for sample in read("Images/a.JPG", texts)] == ["BCC"]


@pytest.mark.parametrize(
    ("name", "label"),
    {
        **dict.fromkeys(
            ["nodular melanoma", "Superficial spreading melanoma", "0_melanoma"], "MEL"
        ),
        **dict.fromkeys(["Melanoma (MEL)", "melanoma (nodular)", "Melanoma, acral type"], "MEL"),
        "nodular BCC": "BCC",
        "SCC in situ": "SCC",
        "3. Nevus (NV)": "NV",
        **dict.fromkeys(["malignant nevus", "melanoma (excluded)", "nevus (melanoma)"]),
        **dict.fromkeys(["not nodular melanoma", "1_non-melanoma", "nodular"]),
    }.items(),
)
def test_subtypes_and_numbered_names(name, label):
    assert known_class(name) == label


def test_a_diagnosis_that_is_left_out_is_named(read):
    read("a.jpg b.jpg", {"t.csv": "image,diagnosis\na,nevus\nb,Merkel cell carcinoma\n"})
    assert any("Merkel cell carcinoma (1)" in note for note in read.notes)


def test_an_unknown_class_outranks_a_benign_one(read):
    texts = {"classes.txt": "nv\nmerkel", "a.txt": "0 .2 .2 .1 .1\n1 .6 .6 .1 .1"}
    assert [sample.label for sample in read("a.jpg", texts)] == ["MERKEL"]


@pytest.mark.parametrize("labels", ["malignant NV", "benign malignant", "MEL benign"])
def test_a_verdict_yields_only_to_a_class_on_its_side(read, labels):
    table = "image,label\na,{}\na,{}\n"
    assert read("a.jpg", {"t.csv": table.format("malignant", "BCC")})[0].label == "BCC"
    with pytest.raises(ValueError, match=r"line 3.*elsewhere"):
        read("", {"t.csv": table.format(*labels.split())})


def test_one_picture_in_two_classes_is_refused(read, tmp_path):
    read("mel/a.jpg nv/b.jpg")
    shutil.copy(tmp_path / "mel/a.jpg", tmp_path / "nv/c.jpg")
    with pytest.raises(ValueError, match="the same picture is MEL"):
        read("")


def test_namesakes_get_their_own_masks(read, tmp_path):
    bcc, mel, nv = read("bcc/1.png mel/1.png nv/1.png masks/mel/1.png masks/nv/1.png")
    assert [s.mask_path.parent.name for s in (mel, nv)] == ["mel", "nv"]
    assert bcc.mask_path is None
    with pytest.raises(ValueError, match=r"the mask .* could mean"):
        read("masks/1.png")


def test_namesakes_get_their_own_rows(read):
    table = "image,label\np1/1.png,MEL\nC:\\export\\P2\\1.png,NV\np1/2.png,NV\np3/2.png,BCC\n"
    samples = read("p1/1.png p2/1.png p1/2.png", {"t.csv": table})
    assert [f"{s.path.parent.name} {s.label}" for s in samples] == ["p1 MEL", "p2 NV", "p1 NV"]
    with pytest.raises(ValueError, match="could mean"):
        read("", {"t.csv": "image,label\n1.png,MEL\n"})


def test_a_split_is_found_within_a_folders_name(read):
    folders = "ISIC2018_Task3_Test_Input/nv ISIC2018_Task3_Training_Input/wart latest/mel mel_val"
    samples = read(" ".join(f"{folder}/a.png" for folder in folders.split()))
    expected = [("NV", "test"), ("WART", "train"), ("MEL", None), ("MEL", "val")]
    assert [(sample.label, sample.split) for sample in samples] == expected


def test_yolo_splits_are_those_of_its_yaml(read):
    project = "path: /home/x/skin\ntrain: ../one/images\nval: [two]\ntest: held.txt\nnames: [nv]"
    texts = dict.fromkeys(["one/labels/a.txt", "two/b.txt", "zero/c.txt"], "0 .5 .5 .1 .1")
    texts |= {"data.yaml": project, "held.txt": "./zero/c.png\n"}
    samples = read("one/images/a.png two/b.png zero/c.png", texts)
    assert [sample.split for sample in samples] == ["train", "val", "test"]


def test_isic_2017_has_no_column_for_its_nevi(read):
    table = "image_id,melanoma,seborrheic_keratosis\na,0.0,0.0\nb,1.0,0.0\n"
    assert [sample.label for sample in read("a.jpg b.jpg", {"t.csv": table})] == ["NV", "MEL"]


def test_lesions_numbered_within_each_patient_tie_no_patients(read):
    table = "image,label,patient_id,lesion_id,split\na,NV,P1,1,train\nb,NV,P2,1,test\n"
    a, b = read("a.jpg b.jpg", {"t.csv": table})
    assert a.group != b.group


def test_an_unrelated_table_beside_the_labels_is_passed_over(read):
    texts = {"hmnist.csv": "pixel0,pixel1,label\n1,2,3\n", "t.csv": "image,label\na,NV\n"}
    assert len(read("a.jpg", texts)) == 1
    assert "hmnist.csv" in read.notes[0]


def test_coco(read):
    coco = {
        "images": [{"id": 7, "file_name": "a.jpg", "width": 40, "height": 20}],
        "categories": [{"id": 3, "name": "Melanoma"}],
        "annotations": [
            {
                "image_id": 7,
                "category_id": 3,
                "bbox": [10, 5, 20, 10],
                "segmentation": {"counts": ""},
            }
        ],
    }
    [a] = read("pictures/a.jpg", {"annotations/instances_val.json": json.dumps(coco)})
    assert (a.label, a.split, a.boxes) == ("MEL", "val", ((0.25, 0.25, 0.75, 0.75),))


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ({}, "has a label"),
        ({"t.csv": "image,label\na,MEL\na,NV\n"}, "line 3.*label NV here, MEL elsewhere"),
        ({"t.csv": "image,label\na,3\n"}, "is a number"),
        ({"t.csv": "image,MEL,NV\na,1,1\n"}, "line 2"),
        ({"t.csv": "image,label\nz,MEL\n"}, "none of the table's pictures"),
        ({"t.csv": "photo,label\na,MEL\n"}, "no column that names the pictures"),
        ({"t.csv": "image,label,split\na,MEL,fold1\n"}, "use train, val or test"),
        ({"classes.txt": "nv", "a.txt": "0 200 100 50 50"}, "line 1.*fractions"),
        ({"classes.txt": "nv", "a.txt": "4 .5 .5 .2 .2"}, "class 4 has no name"),
    ],
)
def test_a_faulty_data_set_is_refused_with_its_cause(read, texts, cause):
    with pytest.raises(ValueError, match=cause):
        read("a.jpg", texts)


@pytest.mark.parametrize("column", ["lesion", "patient"])
def test_a_leaking_split_is_refused_unless_made_afresh(read, column):
    texts = {"t.csv": f"image,label,{column}_id,split\na,NV,X9,train\nb,NV,X9,test\n"}
    with pytest.raises(ValueError, match=f"leaks: {column} X9"):
        read("a.jpg b.jpg", texts)
    a, b = splits.complete(read("a.jpg b.jpg", texts, resplit=True))
    assert a.split == b.split


@pytest.mark.parametrize("heading", ["PatientID", "PATIENTID", "patient.id", "Patient Id"])
def test_a_leak_is_found_however_its_heading_is_spelt(read, heading):
    texts = {"t.csv": f"Visits\nImageID,Label,{heading},Split\na,NV,X9,train\nb,NV,X9,test\n"}
    with pytest.raises(ValueError, match="leaks: patient X9"):
        read("a.jpg b.jpg", texts)


def test_copies_in_two_splits_are_a_leak(read, tmp_path):
    read("train/nv/a.jpg test/nv/b.jpg")
    shutil.copy(tmp_path / "train/nv/a.jpg", tmp_path / "test/nv/renamed.jpg")
    with pytest.raises(ValueError, match="leaks: the same picture"):
        read("")


def test_augmented_copies_in_two_splits_are_a_leak(read):
    with pytest.raises(ValueError, match="leaks: picture ISIC_0000001"):
        read("train/nv/ISIC_0000001_jpg.rf.aa.jpg test/nv/ISIC_0000001_jpg.rf.bb.jpg")


@given(
    st.lists(st.tuples(st.sampled_from("AB"), st.integers(0, 30), st.integers(0, 30)), min_size=1)
)
def test_our_own_splits_never_part_a_lesion_or_a_patient(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp()
    samples = [
        Sample(path, label, f"L{lesion}", f"P{patient}" if patient > 15 else None, digest=str(i))
        for i, (label, lesion, patient) in enumerate(rows)
    ]
    places = defaultdict(set)
    for sample in splits.complete(splits.group(samples)):
        # An id that several patients have is one lesion only within each of them.
        owners = {other.patient for other in samples if other.lesion == sample.lesion} - {None}
        places[sample.lesion, len(owners) > 1 and sample.patient].add(sample.split)
        places[sample.patient or sample.lesion].add(sample.split)
    assert all(len(found) == 1 for found in places.values())


def test_our_own_splits_keep_each_class_in_proportion(tmp_path):
    samples = [Sample(tmp_path, "NV" if i % 6 else "MEL", digest=str(i)) for i in range(120)]
    counts = Counter((s.label, s.split) for s in splits.complete(splits.group(samples)))
    assert [counts["MEL", split] for split in splits.SHARES] == [14, 4, 2]
    assert [counts["NV", split] for split in splits.SHARES] == [70, 20, 10]


def test_the_real_data_set_is_read_whole(data):
    samples = read_dataset(data / "dermoscopy", print)
    assert Counter(s.split for s in samples) == {"train": 3674, "val": 1045, "test": 530}
    assert sum(s.outlined for s in samples) == 3992
    assert len({s.group for s in samples}) == 3922
