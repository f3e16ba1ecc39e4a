class ItemcfError(Exception):
    """A fault in the input or the settings. Its message gives the cause, and trying again will not help."""
