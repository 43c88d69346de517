"""Where results and exams go when the user names no folder."""

import os
import shutil
from pathlib import Path


def recordings_folder() -> Path:
    """DERMAFLOW_RECORDINGS, or `recordings/` of a checkout, or else the user's data folder."""
    if chosen := os.environ.get("DERMAFLOW_RECORDINGS"):
        return Path(chosen).absolute()
    checkout = Path(__file__).parents[1] / "recordings"
    if checkout.is_dir():
        return checkout
    from platformdirs import user_data_path

    return user_data_path("dermaflow") / "recordings"


def nearest_folder(path: Path) -> Path:
    """`path` if it is a folder, or else the closest one above it that exists."""
    return next(folder for folder in (path, *path.absolute().parents) if folder.is_dir())


def free_bytes(path: Path) -> int:
    return shutil.disk_usage(nearest_folder(path)).free
