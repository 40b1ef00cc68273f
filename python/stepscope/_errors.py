class CaptureError(OSError):
    """A run or a capture cannot be read."""

    __module__ = "stepscope"


class CaptureWarning(UserWarning):
    """Part of a run is missing from a result."""

    __module__ = "stepscope"
