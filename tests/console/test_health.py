from dermaflow.console.health import Health
from dermaflow.protocols import Origin
from dermaflow.protocols.exams import StoreState
from dermaflow.protocols.messages import Event

SECOND = 10**9
STREAMS = {"frames": ["save"], "detections": ["detector"]}


def origin(seconds):
    return Origin(source="test", seq=0, time_ns=int(seconds * SECOND))


def health_at(seconds, *, frames, detections, store, problem=None):
    """Each of the others is when that stream was last heard."""
    health = Health(STREAMS, 0)
    health.hear("frames", origin(frames))
    health.hear("detections", origin(detections))
    health.store = StoreState(origin=origin(store), folder="", free_bytes=10**9, problem=problem)
    health.count_beats({"detector": 1, "exam": 1}, detections * SECOND)
    health.count_beats({"detector": 1, "exam": 2}, seconds * SECOND)
    return health


def faults(health, seconds, **options):
    report = health.report(int(seconds * SECOND), **options)
    return {item["label"]: item["text"] for item in report if item["level"] == "fault"}


def test_all_is_well_while_streams_are_heard_or_starting():
    assert faults(health_at(10, frames=10, detections=10, store=9.5), 10.5) == {}
    assert faults(Health(STREAMS, 0), 1) == {}


def test_a_device_that_never_comes_is_a_fault():
    assert faults(Health(STREAMS, 0), 6) == {"Dermatoscope": "no signal", "Disk": "not saving"}


def test_a_stalled_detector_is_named_unless_it_has_a_capture_to_score():
    health = health_at(11.5, frames=11.5, detections=10, store=11)
    assert faults(health, 11.5) == {"Detector": "stalled", "Not responding": "detector"}
    assert faults(health, 11.5, scoring=True) == {}


def test_the_detector_is_not_blamed_for_a_lost_camera():
    health = health_at(11.5, frames=10, detections=10, store=11)
    assert faults(health, 11.5)["Dermatoscope"] == "no signal"
    assert "Detector" not in faults(health, 11.5)


def test_a_restart_too_quick_to_be_missed_is_still_told():
    health = health_at(10, frames=10, detections=10, store=10)
    health.restart = Event(time_ns=9 * SECOND, node="keeper", kind="warning")
    assert faults(health, 10) == {"Restarted": "keeper"}
    assert "Restarted" not in faults(health, 15)


def test_the_keepers_problem_is_a_fault():
    health = health_at(10, frames=10, detections=10, store=10, problem="The disk is nearly full.")
    assert faults(health, 10) == {"Disk": "The disk is nearly full. 1.0 GB free"}


def test_a_watched_folder_is_not_lost_between_its_files():
    health, minute_ns = Health(STREAMS, 0), 60 * 10**9
    health.watched = {"camera": "frames"}
    assert "Dermatoscope" not in faults(health, 60)
    health.hear("frames", photo := Origin(source="camera", seq=0, time_ns=1))
    assert health.is_live("frames", minute_ns)
    assert not health.stands(photo.model_copy(update={"source": "probe"}), minute_ns)
