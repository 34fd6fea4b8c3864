"""The errors that users see."""


class PanFusionError(ValueError):
    """A failure whose message names the cause and can be shown to the user as it is."""


class BlankResultError(PanFusionError):
    """The model gave NaN, or a picture with nothing in it."""


class DownloadNeededError(PanFusionError):
    """The work needs a download, and was not allowed one."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"this needs {what}, which is not installed; "
            "allow the download, or use the starter model"
        )
        self.what = what
