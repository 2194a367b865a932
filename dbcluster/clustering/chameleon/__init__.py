"""Chameleon (Karypis, Han and Kumar 1999) on weighted summaries: graph, partition, merge, cut."""
