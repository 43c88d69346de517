"""Opens an ONNX network."""

import os
from pathlib import Path
from typing import Any

# Some builds start their telemetry on import, before it can be switched off by a call.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


class NoCudaError(ValueError):
    pass


def open_network(path: Path, threads: int, device: str = "cpu") -> Any:
    """`device` is cpu, cuda, or auto for CUDA where it works."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 4
    # Spinning between frames would take the cores that the other nodes need.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Weights may lie in no other file: the card's hash would not cover it, and it could be any.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.devnull
    )
    offered = device != "cpu" and CUDA in onnxruntime.get_available_providers()
    try:
        network = onnxruntime.InferenceSession(path, options, providers=[CUDA] * offered + [CPU])
    except Exception as error:  # ONNX Runtime's exceptions have no common base.
        raise ValueError(f"{path} is no ONNX network that is whole in itself: {error}") from error
    if device == "cuda" and device_of(network) != "cuda":
        raise NoCudaError("CUDA is not available: it needs an NVIDIA GPU and onnxruntime-gpu")
    return network


def device_of(network: Any) -> str:
    """Where it really runs: ONNX Runtime falls back to the CPU when CUDA fails to start."""
    return "cuda" if CUDA in network.get_providers() else "cpu"
