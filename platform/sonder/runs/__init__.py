"""Run folders and the statistics that they hold."""
