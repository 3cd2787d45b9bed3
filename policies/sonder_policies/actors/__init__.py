"""Actors: how a seat chooses its actions."""
