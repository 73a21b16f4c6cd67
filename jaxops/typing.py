"""The types of the public functions' arguments."""

from typing import Literal

Implementation = Literal["ffi", "xla", "auto"]
Layout = Literal["NHW", "HWN"]
