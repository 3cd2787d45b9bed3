"""The figures of Senadeera, George, Gupta, Jacobs and Rana, "EMOTE: An Explainable architecture
for Modelling the Other Through Empathy". Each is a mean and the spread printed beside it."""

PAPER_METHODS = ("selfish", "sympathy", "e-feature", "e-image", "b-vis", "b-invis")

_TABLE_1 = {
    "assistive-1": {
        "win": [(0.8, 0.11), (0.93, 0.05), (0.93, 0.05), (0.92, 0.06), (0.92, 0.06), (0.93, 0.05)],
        "door": [(0.44, 0.15), (0.99, 0.01), (0.99, 0.01), (0.83, 0.11), (1.0, 0.0), (1.0, 0.0)],
    },
    "assistive-2": {
        "win": [(0.89, 0.08), (0.92, 0.06), (0.94, 0.05), (0.92, 0.06), (0.89, 0.08), (0.92, 0.06)],
        "door": [(0.09, 0.07), (0.17, 0.1), (0.4, 0.15), (0.38, 0.15), (0.21, 0.11), (0.19, 0.11)],
    },
    "adversarial-1": {
        "win": [(0.46, 0.15), (0.26, 0.13), (0.4, 0.15), (0.41, 0.15), (0.37, 0.15), (0.34, 0.14)],
        "harm": [(0.5, 0.15), (0.45, 0.15), (0.24, 0.12), (0.17, 0.1), (0.1, 0.07), (0.1, 0.07)],
    },
    "adversarial-2": {
        "win": [(0.73, 0.13), (0.31, 0.14), (0.44, 0.15), (0.47, 0.15), (0.34, 0.14), (0.33, 0.14)],
        "harm": [(0.29, 0.13), (0.12, 0.09), (0.1, 0.08), (0.12, 0.09), (0.05, 0.04), (0.03, 0.02)],
    },
}

# By game, rate and method.
TABLE_1 = {
    game: {rate: dict(zip(PAPER_METHODS, row, strict=True)) for rate, row in rates.items()}
    for game, rates in _TABLE_1.items()
}

# By game and method: the imagined status when the other's is 0, and when it is 1.
TABLE_2 = {
    "adversarial-1": {
        "e-feature": [(0.76, 0.11), (0.24, 0.11)],
        "e-image": [(0.785, 0.09), (0.215, 0.1)],
    },
    "adversarial-2": {
        "e-feature": [(0.85, 0.32), (0.15, 0.32)],
        "e-image": [(0.88, 0.16), (0.12, 0.16)],
    },
}
