"""`sonder infer`: what an agent values, with no learner trained."""
