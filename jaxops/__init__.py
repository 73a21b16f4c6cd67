"""Crop, pad, slice and mask-head primitives for JAX, on CPU and CUDA kernels."""

import pkgutil

# From the root of a checkout, `import jaxops` finds this source folder, which has no compiled
# modules. Extending the path finds those of the installed package.
__path__ = pkgutil.extend_path(__path__, __name__)

# Not in `__all__`, where a star import would hide the standard library's module.
from jaxops import typing as typing
from jaxops._boxes import box_mask, box_windows, sanitize_coordinates
from jaxops._crop import crop, crop_windows
from jaxops._decode import decode_masks
from jaxops._encode_rle import encode_rle
from jaxops._geometry import box_iou, convert_boxes, letterbox, mask_windows, transform_boxes
from jaxops._implementation import use_implementation
from jaxops._mask_head import assemble_masks, mask_bce
from jaxops._nms import nms
from jaxops._pad import constant_pad1d, constant_pad2d, constant_pad3d, pad
from jaxops._padded_slice import padded_slice
from jaxops._paste import paste_masks
from jaxops._roi_align import pyramid_levels, roi_align
from jaxops._run_lengths import RunLengths
from jaxops._shapes import chunk, squeeze, unsqueeze
from jaxops._slice import slice, slice_update, strided_slice
from jaxops._utilities import build_info, export_checks
from jaxops._version import __version__

__all__ = [
    "RunLengths",
    "__version__",
    "assemble_masks",
    "box_iou",
    "box_mask",
    "box_windows",
    "build_info",
    "chunk",
    "constant_pad1d",
    "constant_pad2d",
    "constant_pad3d",
    "convert_boxes",
    "crop",
    "crop_windows",
    "decode_masks",
    "encode_rle",
    "export_checks",
    "letterbox",
    "mask_bce",
    "mask_windows",
    "nms",
    "pad",
    "padded_slice",
    "paste_masks",
    "pyramid_levels",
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
