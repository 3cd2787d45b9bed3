"""Grid games for one learner among independent agents."""
