"""Task-aligned box losses, and cross-entropy with Tversky's overlap for the masks."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from wayside.perception.model.heads import cell_grid, decode_boxes
from wayside.perception.model.trunk import STRIDES
from wayside.perception.training.augment import Batch

_CANDIDATE_SIDE = 4
_CELLS_PER_BOX = 8
_SCORE_POWER, _OVERLAP_POWER = 0.5, 4
_TINY = 1e-9


class MaskLoss(nn.Module):
    """`miss_cost` is the share of Tversky's penalty that falls on missed pixels rather than false ones."""

    def __init__(self, channel: int, entropy: float, overlap: float, miss_cost: float) -> None:
        super().__init__()
        self.channel, self.entropy, self.overlap, self.miss_cost = channel, entropy, overlap, miss_cost

    def forward(self, logits: Tensor, masks: Tensor) -> Tensor:
        logits, truth = logits.float(), masks[:, None, :, :, self.channel].float() / 255
        if truth.shape != logits.shape:
            truth = functional.avg_pool2d(truth, truth.shape[-1] // logits.shape[-1])
        predicted = logits.sigmoid()
        at_stake = (1 - self.miss_cost) * predicted.sum() + self.miss_cost * truth.sum()
        tversky = ((predicted * truth).sum() + 1) / (at_stake + 1)
        entropy = functional.binary_cross_entropy_with_logits(logits, truth)
        return self.entropy * entropy + self.overlap * (1 - tversky)


class Losses(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.drivable = MaskLoss(0, entropy=3.0, overlap=1.0, miss_cost=0.5)
        self.lanes = MaskLoss(1, entropy=10.0, overlap=2.5, miss_cost=0.6)

    def forward(self, outputs: Mapping[str, Tensor], batch: Batch) -> dict[str, Tensor]:
        """Each head's loss, over only the pictures that are labelled for it."""
        device = next(iter(outputs.values())).device
        masks, boxes = (each.to(device, non_blocking=True) for each in (batch.masks, batch.boxes))
        losses = {}
        for head, rows in batch.labelled.items():
            chosen = slice(None) if len(rows) == len(masks) else rows
            if head == "boxes":
                losses[head] = box_loss(outputs[head].float(), boxes, chosen, *masks.shape[1:3])
            else:
                losses[head] = self.get_submodule(head)(outputs[head][chosen], masks[chosen])
        return losses


def box_loss(raw: Tensor, truth: Tensor, labelled: slice | list[int], height: int, width: int) -> Tensor:
    """`raw` is the box head's output and `truth` a batch's boxes."""
    cells = cell_grid(height, width, raw.device)
    box, cell, quality = assign_cells(raw.detach(), truth, cells, height, width)
    picture, category = truth[box, 0].long(), truth[box, 1].long()
    logits = raw[..., 4:]
    wanted = torch.zeros_like(logits).index_put_((picture, cell, category), quality)
    scoring = functional.binary_cross_entropy_with_logits(logits[labelled], wanted[labelled], reduction="sum")
    predicted = decode_boxes(raw[picture, cell, :4], cells[cell])
    placing = (
        1 - _overlap(predicted, truth[box, 2:]) + _centre_distance(predicted, truth[box, 2:])
    ) @ quality
    return (scoring + 3 * placing) / quality.sum().clamp(min=len(raw))


def assign_cells(
    raw: Tensor, truth: Tensor, cells: Tensor, height: int, width: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Give each true box the cells that already score and place it best (Feng et al., TOOD, 2021).

    Returns the box, the cell and the wanted score of every pair. Only the cells around a box's centre
    compete, which keeps the cost independent of the picture's size.
    """
    picture, category, corners = truth[:, :1].long(), truth[:, 1:2].long(), truth[:, 2:]
    cell, allowed = _candidates(corners, height, width)
    overlap = _overlap(decode_boxes(raw[picture, cell, :4], cells[cell]), corners[:, None]) * allowed
    alignment = raw[picture, cell, 4 + category].sigmoid() ** _SCORE_POWER * overlap**_OVERLAP_POWER
    alignment, best = alignment.topk(_CELLS_PER_BOX, dim=1)
    cell, overlap = cell.gather(1, best), overlap.gather(1, best)

    # A cell that several boxes want goes to the one that it overlaps most.
    slot = picture * len(cells) + cell
    top = raw.new_zeros(len(raw) * len(cells)).scatter_reduce_(0, slot.flatten(), overlap.flatten(), "amax")
    won = (overlap == top[slot]) & (alignment > 0)
    alignment, overlap = alignment * won, overlap * won
    quality = alignment / alignment.amax(1, keepdim=True).clamp(min=1e-30) * overlap.amax(1, keepdim=True)
    box, rank = won.nonzero(as_tuple=True)
    return box, cell[box, rank], quality[box, rank]


def _candidates(corners: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """(boxes, candidates): cell indices, and whether each cell lies in its box."""
    centre, half = (corners[:, :2] + corners[:, 2:]) / 2, (corners[:, 2:] - corners[:, :2]) / 2
    steps = torch.arange(_CANDIDATE_SIDE, device=corners.device) - _CANDIDATE_SIDE // 2
    offsets = torch.cartesian_prod(steps, steps)
    indices, allowed, first = [], [], 0
    for stride in STRIDES:
        columns, rows = width // stride, height // stride
        place = (centre / stride).round().long()[:, None] + offsets
        x, y = place.unbind(-1)
        # A box smaller than a cell still gets the cell that holds its centre.
        near = ((place + 0.5) * stride - centre[:, None]).abs() <= half.clamp(min=stride / 2)[:, None]
        allowed.append(near.all(-1) & (x >= 0) & (x < columns) & (y >= 0) & (y < rows))
        indices.append(first + y.clamp(0, rows - 1) * columns + x.clamp(0, columns - 1))
        first += rows * columns
    return torch.cat(indices, 1), torch.cat(allowed, 1)


def _overlap(first: Tensor, second: Tensor) -> Tensor:
    sides = torch.minimum(first[..., 2:], second[..., 2:]) - torch.maximum(first[..., :2], second[..., :2])
    shared = _area(sides.clamp(min=0))
    union = _area(first[..., 2:] - first[..., :2]) + _area(second[..., 2:] - second[..., :2]) - shared
    return shared / (union + _TINY)


def _area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]


def _centre_distance(first: Tensor, second: Tensor) -> Tensor:
    """Distance-IoU's penalty: the squared gap between centres over the hull's squared diagonal."""
    hull = torch.maximum(first[:, 2:], second[:, 2:]) - torch.minimum(first[:, :2], second[:, :2])
    gap = (first[:, :2] + first[:, 2:] - second[:, :2] - second[:, 2:]) / 2
    return gap.square().sum(1) / (hull.square().sum(1) + _TINY)
