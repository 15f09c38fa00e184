"""The learning rate and the view, as functions of how far training has come, from 0 to 1."""

from wayside.perception.config import ModelConfig, Size
from wayside.perception.training.augment import View

_DECAY_SHARE = 0.75
_SMALL_UNTIL, _PLAIN_FROM = 0.2, 0.88
_WINDOW_HEIGHT_SHARE = 0.84


def rate_at(position: float, steps_done: int, warm_up_steps: int) -> float:
    """A short warm-up, a plateau, then a straight line to zero."""
    return min((steps_done + 1) / warm_up_steps, 1.0, max(1 - position, 0.0) / _DECAY_SHARE)


def road_window(size: Size, zoom: float = 1.0) -> Size:
    """A window that is lower than the frame, which saves the work spent on padding and sky."""
    return size.in_whole_cells(zoom, zoom * _WINDOW_HEIGHT_SHARE)


def view_at(position: float, config: ModelConfig) -> View:
    """Small pictures first, since they are cheap; whole plain frames last, since inference sees those."""
    size, zoom = config.image_size, config.magnification
    if position < _SMALL_UNTIL:
        return View(road_window(size, 0.7), zoom=0.75, zoom_spread=0.3, mosaic=0.4)
    if position < _PLAIN_FROM:
        return View(road_window(size), zoom=zoom, zoom_spread=0.35, mosaic=0.5)
    return View(config.working_size, zoom=zoom, zoom_spread=0.15, colour=0.7, degrees=1.0)
