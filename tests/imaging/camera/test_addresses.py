import pytest
from hypothesis import given
from hypothesis import strategies as st

from dermaflow.imaging.camera.addresses import masked


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("Dino-Lite", "Dino-Lite"),
        ("rtsp://scope:554", "rtsp://scope:554"),
        ("rtsp://admin:secret@scope/main", "rtsp://***@scope/***"),
        ("http://scope/video.cgi?user=admin&pwd=secret", "http://scope/***"),
        ("rtsp://scope/user=admin_password=secret", "rtsp://scope/***"),
        ("rtsp:/admin:secret@scope/main", "***"),
    ],
)
def test_only_the_host_is_shown(source, shown):
    assert masked(source) == shown


@given(st.text("Z@:/?#&% ", min_size=1))
def test_no_part_of_a_password_is_shown_whatever_it_holds(password):
    assert "Z" not in masked(f"rtsp://admin:{password}@scope/main")
    assert "Z" not in masked(f"http://scope/video?pwd={password}")
