import pytest

from dermaflow.imaging.files import PICTURE_SUFFIXES, find_files


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return [root / name for name in names]


def test_files_come_in_the_order_that_people_number_them(tmp_path):
    ordered = make(tmp_path, "a2.jpg", "A10.jpg", "visit 9/1.jpg", "visit 10/1.jpg", "²é.jpg")
    assert find_files([tmp_path]) == ordered


def test_what_operating_systems_leave_is_passed_over(tmp_path):
    make(tmp_path, ".DS_Store", "._a.jpg", "Thumbs.db", "desktop.ini", "__MACOSX/a.jpg", "Icon\r")
    make(tmp_path, "$RECYCLE.BIN/b.jpg", "a.jpg:Zone.Identifier", "~$labels.xlsx")
    kept = make(tmp_path, "a.jpg", "notes.txt")
    assert find_files([tmp_path]) == kept


def test_suffixes_filter_folders_in_any_case_but_not_named_files(tmp_path):
    photo, notes = make(tmp_path, "a.JPEG", "notes.txt")
    assert find_files([tmp_path], PICTURE_SUFFIXES) == [photo]
    assert find_files([notes], PICTURE_SUFFIXES) == [notes]


def test_each_file_comes_once(tmp_path):
    [photo] = make(tmp_path, "inner/a.jpg")
    (tmp_path / "inner/loop").symlink_to(tmp_path)
    assert find_files([tmp_path, photo, tmp_path / "inner"]) == [photo]


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        find_files([tmp_path / "absent"])
