"""Tabular agents as Ray actors, the sharing service, and the run that drives them."""
