"""The errors that labkit raises on purpose."""


class LabkitError(ValueError):
    """Bad input or a missing piece. The message names the value, the rule and the way out."""
