"""Games in which all move at once, and their parts: facing, beams, growth and the river."""
