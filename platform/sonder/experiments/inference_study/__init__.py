"""How well the measurement of values recovers hidden rewards, beside its peers."""
