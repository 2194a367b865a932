"""The global step: from summaries to clusters, by any of the methods."""
