"""The one error that users are meant to see."""


class ClusterError(ValueError):
    """Bad input or a passed limit. The message names the cause and the remedy."""
