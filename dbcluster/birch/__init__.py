"""BIRCH (Zhang, Ramakrishnan and Livny 1996): one pass from rows to a bounded set of summaries."""
