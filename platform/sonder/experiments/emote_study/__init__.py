"""`sonder reproduce emote`: the EMOTE paper's study, with `analogy` and `oracle` added."""
