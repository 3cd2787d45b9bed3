"""Mazes for tabular agents: their files, their rules, and how they change from trial to trial."""
