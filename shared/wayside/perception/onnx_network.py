"""An exported model, run by ONNX Runtime. Needs no torch."""

import json
import os
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from wayside.checkpoint import FORMAT, read_config
from wayside.errors import InputError
from wayside.perception.config import ModelConfig
from wayside.perception.data.frame import Floats
from wayside.perception.data.images import Pixels

INPUT = "images"
OUTPUTS = ("boxes", "scores", "drivable", "lanes")
_CONFIG_KEY = "wayside"


def describe(config: ModelConfig) -> dict[str, str]:
    """The metadata by which an ONNX file carries its configuration."""
    return {_CONFIG_KEY: json.dumps({"format": FORMAT, "config": config.to_json()})}


def planar_input(image: Pixels) -> Floats:
    planes = np.stack(cv2.split(image))
    return np.multiply(planes, np.float32(1 / 255), dtype=np.float32)[None]


def open_session(model: Path | bytes, threads: int | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    setting = os.environ.get("OMP_NUM_THREADS", "")
    options.intra_op_num_threads = threads or (int(setting) if setting.isdigit() else 0)
    if options.intra_op_num_threads:
        cv2.setNumThreads(options.intra_op_num_threads)  # OpenCV ignores OMP_NUM_THREADS.
    # Between frames, idle threads would spin and starve decoding and drawing.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class OnnxNetwork:
    def __init__(self, session: onnxruntime.InferenceSession) -> None:
        self.session = session

    def __call__(self, image: Pixels) -> list[Floats]:
        return list(self.session.run(OUTPUTS, {INPUT: planar_input(image)}))


def load_onnx(path: Path) -> tuple[ModelConfig, OnnxNetwork]:
    if not path.is_file():
        raise InputError(f"there is no model file at {path}")
    try:
        session = open_session(path)
    except Exception as error:  # ONNX Runtime's errors share no narrower base class.
        raise InputError(f"{path} is not a whole ONNX model: {error}") from error
    config = read_config(path, session.get_modelmeta().custom_metadata_map)
    return ModelConfig.from_json(config, path), OnnxNetwork(session)
