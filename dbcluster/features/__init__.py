"""From feature values to points: what the dimensions are, and how each is scaled."""
