"""`sonder report`: one page for one training run or many."""
