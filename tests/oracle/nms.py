import numpy as np


def _area(low, high):
    sides = np.maximum(high - low, 0)
    return np.minimum(sides[..., 0] * sides[..., 1], np.finfo(sides.dtype).max)


def nms(boxes, scores, max_output, iou_threshold=0.5, score_threshold=-np.inf, classes=None):
    classes = np.zeros(len(scores), int) if classes is None else np.asarray(classes)
    is_candidate = (scores > scores.dtype.type(score_threshold)) & np.isfinite(boxes).all(-1)
    kept = []
    for index in sorted(np.flatnonzero(is_candidate), key=lambda i: (-scores[i], i)):
        box, rivals = boxes[index], boxes[kept][classes[kept] == classes[index]]
        with np.errstate(all="ignore"):
            both = _area(np.maximum(rivals[:, :2], box[:2]), np.minimum(rivals[:, 2:], box[2:]))
            either = _area(rivals[:, :2], rivals[:, 2:]) + _area(box[:2], box[2:]) - both
            overlaps = np.where(both / either >= np.finfo(boxes.dtype).tiny, both / either, 0)
        if len(kept) < max_output and not (overlaps > boxes.dtype.type(iou_threshold)).any():
            kept.append(index)
    indices = np.int32(kept + [-1] * (max_output - len(kept)))
    return indices, indices >= 0
