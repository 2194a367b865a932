"""The drivers under every front end: fit, label and assess."""
