"""The optional ImageNet start of the `base` encoder."""

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from wayside.errors import InputError
from wayside.perception.model.network import PerceptionModel

REPOSITORY = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
_THEIR_PREFIXES = {"stem.conv.": "conv_stem.", "stem.bn.": "bn1.", "stages.": "blocks."}


def load_imagenet_encoder(model: PerceptionModel) -> None:
    """Downloads 15 MB on first use; later calls read Hugging Face's local cache."""
    if model.config.preset != "base":
        raise InputError(f"only the base model has an ImageNet start, not {model.config.preset}")
    try:
        theirs = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    except OSError as error:
        raise InputError(f"cannot fetch the ImageNet weights {REPOSITORY}: {error}") from error
    state = model.trunk.state_dict()
    for name in state:
        for ours, prefix in _THEIR_PREFIXES.items():
            if name.startswith(ours):
                their_name = prefix + name.removeprefix(ours)
                # Their plain convolution blocks call the norm bn1, their bottlenecks bn.
                state[name] = theirs[
                    their_name if their_name in theirs else their_name.replace(".bn.", ".bn1.")
                ]
    model.trunk.load_state_dict(state)
