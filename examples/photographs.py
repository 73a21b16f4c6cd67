"""Reads photographs as a viewer shows them."""

import pathlib

import numpy as np
from PIL import Image, ImageOps


class UnreadableImage(ValueError):
    """Names the file, and what is wrong with it."""


def upright(path: pathlib.Path) -> Image.Image:
    """The image, turned as its EXIF orientation tag says."""
    try:
        with Image.open(path) as file:
            return ImageOps.exif_transpose(file)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UnreadableImage(f"cannot read the image {path}: {error}") from None


def is_deep(image: Image.Image) -> bool:
    """Whether it has more than 8 bits for a grey, which `convert` would clip at 255."""
    return image.mode.startswith(("I", "F"))


def as_rgb(image: Image.Image) -> Image.Image:
    """Drops any transparency, and stretches deep greys from the darkest to the brightest."""
    if is_deep(image):  # cameras often fill only 10 or 12 of the 16 bits
        greys = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        stretched = (greys - greys.min()) / (np.ptp(greys) or 1)
        image = Image.fromarray(np.rint(255 * stretched).astype(np.uint8))
    return image.convert("RGBA").convert("RGB")  # a palette may hold transparency
