"""Generated road scenes with exact labels, so that a demo or a test needs no download."""

from wayside.perception.scenes.scene import (
    CONDITIONS,
    VAL_SCENES,
    GeneratedFrame,
    Scene,
    generated_frames,
    render_scene,
)

__all__ = ["CONDITIONS", "VAL_SCENES", "GeneratedFrame", "Scene", "generated_frames", "render_scene"]
