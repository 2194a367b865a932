"""Evidence from compactness and likelihood, which tells clusters apart where no valley shows."""
