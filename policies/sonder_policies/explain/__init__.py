"""Testing a model of another agent on moves that it never trained on."""
