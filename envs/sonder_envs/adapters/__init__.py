"""PettingZoo environments that Sonder did not write, behind its batch interface."""
