"""From a model and rows to labels and outlier scores."""
