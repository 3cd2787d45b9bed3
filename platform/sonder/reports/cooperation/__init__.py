"""The pages of a `cooperate` run and of the cooperation study."""
