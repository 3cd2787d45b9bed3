"""When a transition was seen, in five numbers that can be pooled over agents.

They are the first and the last trial, how often the agent has tried that action in that state
since, and the count as of that last trial under each of `FADES`.
"""

import numpy as np

FIRST, LAST, SINCE, RECENT = range(4)
FADES = (0.7, 0.96)
"""They give windows of about 3 and 25 trials, in which to look for a change."""
TIMING = RECENT + len(FADES)

# A power is looked up at nearly every step. After this many trials nothing is left of a count.
LONGEST_GAP = 511
FADED = np.array(FADES) ** np.arange(LONGEST_GAP + 1)[:, None]
