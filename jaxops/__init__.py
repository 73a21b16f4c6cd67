"""Fast and exact operations for detection and instance segmentation in JAX.

- Boxes: `nms`, `roi_align`, `pyramid_levels`, `box_iou`, `convert_boxes`, `transform_boxes` and
  `letterbox`.
- Masks: `assemble_masks`, `mask_bce`, `decode_masks`, `paste_masks`, `encode_rle`, `crop` and
  `crop_windows`, with `box_windows` and `mask_windows` to make their windows.
- Annotations and overlaps: `draw_polygons`, `decode_rle`, `mask_iou` and `nms_by_overlap`.
- Objects in a mask: `connected_components`, `remove_small_components`, `measure_labels` and
  `distance_transform`.
- Resizing and sampling: `interpolate`, `grid_sample` and `deformable_attention`.
- Matching: `linear_assignment`.
- Moving elements: `pad`, `strided_slice`, `slice_update` and `padded_slice`.

The heavy ones are JAX primitives with CPU and CUDA kernels, and a form in plain `lax` operations
for other platforms. All work under `jit`, `vmap`, `grad`, sharding and `jax.export`. In a shape,
`...` stands for batch axes. `python -m jaxops` checks the kernels on each local device.
"""

import pkgutil

# From the root of a checkout, `import jaxops` finds this source folder, which has no compiled
# modules. Extending the path finds those of the installed package.
__path__ = pkgutil.extend_path(__path__, __name__)

# Not in `__all__`, where a star import would hide the standard library's module.
from jaxops import typing as typing
from jaxops._arguments.implementation import use_implementation
from jaxops._core.build import build_info, export_checks
from jaxops._core.public import publish
from jaxops._ops.detection.assignment.api import linear_assignment
from jaxops._ops.detection.assignment.pairs import Assignment
from jaxops._ops.detection.boxes import (
    box_iou,
    convert_boxes,
    transform_boxes,
)
from jaxops._ops.detection.letterbox import letterbox
from jaxops._ops.detection.nms.api import nms
from jaxops._ops.detection.nms.by_overlap import nms_by_overlap
from jaxops._ops.detection.nms.kept import Kept
from jaxops._ops.detection.roi_align.api import roi_align
from jaxops._ops.detection.roi_align.levels import pyramid_levels
from jaxops._ops.masks.components.api import connected_components, remove_small_components
from jaxops._ops.masks.components.result import Components
from jaxops._ops.masks.crop.api import crop, crop_windows
from jaxops._ops.masks.decode.api import decode_masks
from jaxops._ops.masks.decode_rle.api import decode_rle
from jaxops._ops.masks.distance.api import distance_transform
from jaxops._ops.masks.encode_rle.api import encode_rle
from jaxops._ops.masks.mask_head.api import assemble_masks, mask_bce
from jaxops._ops.masks.mask_iou.api import mask_iou
from jaxops._ops.masks.measure.api import measure_labels
from jaxops._ops.masks.measure.result import Measures
from jaxops._ops.masks.paste.api import paste_masks
from jaxops._ops.masks.polygons.api import draw_polygons
from jaxops._ops.masks.run_lengths import RunLengths
from jaxops._ops.masks.windows import box_mask, box_windows, mask_windows, sanitize_coordinates
from jaxops._ops.movement.pad.api import constant_pad1d, constant_pad2d, constant_pad3d, pad
from jaxops._ops.movement.padded_slice.api import padded_slice
from jaxops._ops.movement.shapes import chunk, squeeze, unsqueeze
from jaxops._ops.movement.slice.api import slice, slice_update, strided_slice
from jaxops._ops.sampling.deformable_attention import deformable_attention
from jaxops._ops.sampling.grid_sample import grid_sample
from jaxops._ops.sampling.interpolate.api import interpolate
from jaxops._version import __version__

__all__ = [
    "Assignment",
    "Components",
    "Kept",
    "Measures",
    "RunLengths",
    "__version__",
    "assemble_masks",
    "box_iou",
    "box_mask",
    "box_windows",
    "build_info",
    "chunk",
    "connected_components",
    "constant_pad1d",
    "constant_pad2d",
    "constant_pad3d",
    "convert_boxes",
    "crop",
    "crop_windows",
    "decode_masks",
    "decode_rle",
    "deformable_attention",
    "distance_transform",
    "draw_polygons",
    "encode_rle",
    "export_checks",
    "grid_sample",
    "interpolate",
    "letterbox",
    "linear_assignment",
    "mask_bce",
    "mask_iou",
    "mask_windows",
    "measure_labels",
    "nms",
    "nms_by_overlap",
    "pad",
    "padded_slice",
    "paste_masks",
    "pyramid_levels",
    "remove_small_components",
    "roi_align",
    "sanitize_coordinates",
    "slice",
    "slice_update",
    "squeeze",
    "strided_slice",
    "transform_boxes",
    "unsqueeze",
    "use_implementation",
]

publish(__name__)
