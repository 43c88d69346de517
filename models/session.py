"""Opens an ONNX network."""

import os
from pathlib import Path
from typing import Any

# Some builds start their telemetry on import, before it can be switched off by a call.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime


def open_network(path: Path, threads: int) -> Any:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 3
    # Spinning between frames would take the cores that the other nodes need.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
