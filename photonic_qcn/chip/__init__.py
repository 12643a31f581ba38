"""A chip and its input stage: what is saved, and what it predicts."""
