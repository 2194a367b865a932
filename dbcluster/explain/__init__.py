"""What sets each cluster apart: a name, a short rule, distributions and example rows."""
