from fractions import Fraction

import numpy as np


def convert_boxes(boxes, source, target):
    a, b, c, d = np.moveaxis(boxes, -1, 0)
    x1, y1, x2, y2 = {
        "xyxy": (a, b, c, d),
        "yxyx": (b, a, d, c),
        "xywh": (a, b, a + c, b + d),
        "cxcywh": (a - c / 2, b - d / 2, a + c / 2, b + d / 2),
    }[source]
    columns = {
        "xyxy": (x1, y1, x2, y2),
        "yxyx": (y1, x1, y2, x2),
        "xywh": (x1, y1, x2 - x1, y2 - y1),
        "cxcywh": ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1),
    }[target]
    return np.stack(columns, -1)


def box_iou(a, b):
    def area(low, high):
        return np.minimum(np.maximum(high - low, 0).prod(-1), np.finfo(a.dtype).max)

    a, b = a[..., :, None, :], b[..., None, :, :]
    with np.errstate(all="ignore"):
        shared = area(np.maximum(a, b)[..., :2], np.minimum(a, b)[..., 2:])
        union = (area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:])) - shared
        return np.where(
            (union > 0) & np.isfinite(a).all(-1) & np.isfinite(b).all(-1), shared / union, 0
        )


def transform_boxes(boxes, source, target):
    result = np.empty_like(boxes)
    for *image, box, column in np.ndindex(boxes.shape):
        (s1, s2), (t1, t2) = (
            (r if r.ndim == 1 else r[tuple(image)])[column % 2 :: 2] for r in (source, target)
        )
        x = boxes[*image, box, column ^ 2 if (s2 < s1) != (t2 < t1) else column]
        result[*image, box, column] = (
            t1 if s1 == s2 else t2 if x == s2 else t1 + (x - s1) * (t2 - t1) / (s2 - s1)
        )
    return result


def letterbox(image_size, input_size):
    image_size, (rows, columns) = np.asarray(image_size), input_size
    result = np.empty((*image_size.shape[:-1], 4), np.int32)
    for index in np.ndindex(result.shape[:-1]):
        h, w = image_size[index].tolist()
        ratio = min(Fraction(rows, h), Fraction(columns, w))
        h, w = max(round(h * ratio), 1), max(round(w * ratio), 1)
        x, y = (columns - w) // 2, (rows - h) // 2
        result[index] = x, y, x + w, y + h
    return result


def mask_windows(masks):
    result = np.zeros((*masks.shape[:-2], 4), np.int32)
    for index in np.ndindex(masks.shape[:-2]):
        y, x = np.nonzero(masks[index])
        if x.size:
            result[index] = x.min(), y.min(), x.max() + 1, y.max() + 1
    return result
