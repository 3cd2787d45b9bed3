"""`sonder play`: a person takes one seat of a game."""
