"""Nearest-point search: the index that the CF-tree, the k-NN graph and labelling share."""
