import numpy as np
import pytest

from dermaflow.imaging.save import table

IDENTITY = np.arange(256**3, dtype=np.uint32)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "dermaflow/save"


def test_the_identity_is_tabulated_exactly():
    assert np.array_equal(table.build(lambda rgb: rgb), IDENTITY)


def test_a_function_that_bends_quickly_gets_a_finer_lattice():
    def ripples(rgb):
        return 128 + 100 * np.sin(rgb / 9)

    colours = np.random.default_rng(0).integers(0, 256, (20_000, 3), np.uint8)
    table.look_up(table.build(ripples), colours, out := np.empty_like(colours))
    assert np.abs(out - ripples(colours)).max() <= 1


def test_a_cached_table_is_not_built_again(folder):
    table.cached("a", lambda: IDENTITY)
    assert np.array_equal(table.cached("a", pytest.fail), IDENTITY)


@pytest.mark.parametrize("damage", ["flipped", "truncated", "empty"])
def test_a_damaged_table_is_replaced(folder, damage):
    table.cached("a", lambda: IDENTITY)
    [path] = folder.iterdir()
    with path.open("r+b") as file:
        file.seek(0 if damage == "empty" else 5_000_001)
        file.write(b"\xff") if damage == "flipped" else file.truncate()
    assert np.array_equal(table.cached("a", lambda: IDENTITY), IDENTITY)
    assert np.array_equal(table.cached("a", pytest.fail), IDENTITY)


def test_an_unusable_cache_does_not_stop_the_work(folder, caplog):
    folder.parent.touch()
    assert table.cached("a", lambda: IDENTITY) is IDENTITY
    assert "not cached" in caplog.text


def test_the_cache_is_bounded(folder):
    for number in range(table.CACHED_TABLES + 3):
        table.cached(str(number), lambda: IDENTITY[:10])
    assert len(list(folder.iterdir())) == table.CACHED_TABLES
