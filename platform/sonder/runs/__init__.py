"""What all runs share: the folder, its config and summary, and estimates over seeds."""
