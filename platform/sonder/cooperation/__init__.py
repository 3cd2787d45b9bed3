"""Cooperative Q-learning runs: scenario files, results, reports and the study of all rules."""
