"""ONNX files, in float32 or with 8-bit convolutions."""

import io
import logging
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import onnx
import torch
from onnxruntime import quantization

from wayside.files import write_atomically
from wayside.perception.data.frame import Floats, Frame, Progress, no_progress
from wayside.perception.data.images import letterbox
from wayside.perception.model.network import DeployedModel, PerceptionModel
from wayside.perception.onnx_network import INPUT, OUTPUTS, describe, planar_input

CALIBRATION_FRAMES = 64
_OPSET = 17


def export_onnx(
    model: PerceptionModel, path: Path, calibration: Sequence[Frame] = (), progress: Progress = no_progress
) -> None:
    """With `calibration` frames, from which the ranges of activations are measured, the file is int8."""
    graph = _float_graph(model)
    if calibration:
        graph = _quantised(graph, _Calibration(model, calibration, progress))
    onnx.helper.set_model_props(graph, describe(model.config))
    write_atomically(path, graph.SerializeToString())


def _float_graph(model: PerceptionModel) -> onnx.ModelProto:
    width, height = model.config.image_size
    file = io.BytesIO()
    # The tracing exporter, deprecated or not: the newer one needs onnxscript as well.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            DeployedModel(model).cpu(),
            (torch.zeros(1, 3, height, width),),
            file,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=OUTPUTS,
            opset_version=_OPSET,
            dynamo=False,
        )
    return onnx.load_model_from_string(file.getvalue())


class _Calibration:
    def __init__(self, model: PerceptionModel, frames: Sequence[Frame], progress: Progress) -> None:
        self.size, self.progress, self.done = model.config.image_size, progress, 0
        self.frames = frames[:: max(1, len(frames) // CALIBRATION_FRAMES)][:CALIBRATION_FRAMES]

    def get_next(self) -> dict[str, Floats] | None:
        self.progress(self.done, len(self.frames))
        if self.done == len(self.frames):
            return None
        self.done += 1
        return {INPUT: planar_input(letterbox(self.frames[self.done - 1].load().image, self.size)[0])}


def _quantised(graph: onnx.ModelProto, calibration: _Calibration) -> onnx.ModelProto:
    # The heads' last layers and the box decoding stay in float32: 256 levels would blur scores and corners.
    def is_inner(node: onnx.NodeProto) -> bool:
        return node.name.startswith("/model/trunk/") or "/tower/" in node.name

    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(graph, source)
        logging.disable(logging.WARNING)  # It advises a clean-up that a folded graph does not need.
        try:
            quantization.quantize_static(
                source,
                target,
                calibration,
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                op_types_to_quantize=["Conv", "Add", "Relu", "Resize"],
                nodes_to_quantize=[node.name for node in graph.graph.node if is_inner(node)],
                extra_options={"CalibMovingAverage": True},
            )
        finally:
            logging.disable(logging.NOTSET)
        return onnx.load(target)
