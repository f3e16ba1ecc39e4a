class ItemcfError(Exception):
    """A fault in the input or the settings. Its message gives the cause, and trying again will not help."""


class DamagedFileError(ItemcfError, ValueError):
    """A file of the store is missing, or no longer holds what was written to it."""

    def __init__(self, uri: str, fault: str = "is damaged") -> None:
        super().__init__(uri, fault)  # An exception is pickled by its arguments when it leaves a Spark task.
        self.uri = uri
        self.fault = fault

    def __str__(self) -> str:
        return (
            f"{self.uri} {self.fault}. Repeat its run to rebuild it, or serve another run with `itemcf rollback`. "
            "`itemcf verify` checks the whole store"
        )
