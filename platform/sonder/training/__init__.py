"""Training, evaluating, loading and explaining considerate learners."""
