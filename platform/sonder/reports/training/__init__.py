"""The page about one training run or many."""
