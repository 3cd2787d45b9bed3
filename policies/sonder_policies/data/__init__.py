"""Experience: collecting it, and keeping it in replays."""
