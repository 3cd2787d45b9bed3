"""The equations of the learners and the methods. Actions are always the last axis."""

import torch
from torch import Tensor

# Far below any value, yet finite, so that products with zero stay zero.
ILLEGAL = -1e30


def among_legal(q: Tensor, legal: Tensor) -> Tensor:
    return torch.where(legal, q, ILLEGAL)


def state_value(q: Tensor, legal: Tensor) -> Tensor:
    """V(s) = max over legal a of Q(s, a)."""
    return among_legal(q, legal).amax(-1)


def best_action(q: Tensor, legal: Tensor) -> Tensor:
    return among_legal(q, legal).argmax(-1)


def value_of(q: Tensor, action: Tensor) -> Tensor:
    """Q(s, a)."""
    return q.gather(-1, action.long().unsqueeze(-1)).squeeze(-1)


def td_target(
    reward: Tensor, discount: Tensor, online_next: Tensor, target_next: Tensor, next_legal: Tensor
) -> Tensor:
    """Double Q-learning: the online network picks the next action and the target one values it.

    `discount` is 0 where the episode terminated, and not where it was truncated.
    """
    return reward + discount * value_of(target_next, best_action(online_next, next_legal))


def squared_error(value: Tensor, target: Tensor, scale: float) -> Tensor:
    """The mean over the rows, in units of `scale`."""
    return ((value - target) / scale).square().mean(-1)


def generalized_advantages(
    reward: Tensor, value: Tensor, next_value: Tensor, ended: Tensor, discount: float, decay: float
) -> Tensor:
    """GAE, over [seeds, rounds, worlds]. `next_value` is 0 where the episode terminated."""
    advantages, carried = reward + discount * next_value - value, discount * decay * ~ended
    rows, shares = advantages.unbind(1), carried.unbind(1)
    for row in reversed(range(len(rows) - 1)):
        rows[row].addcmul_(shares[row], rows[row + 1])
    return advantages


def clipped_objective(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """PPO's, where `ratio` is an action's chance now over its chance when it was taken."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def entropy(log_chances: Tensor) -> Tensor:
    return -(log_chances.exp() * log_chances).sum(-1)


def cross_entropy(logits: Tensor, legal: Tensor, action: Tensor) -> Tensor:
    """Minus the log of equation 3's softmax at the action taken, over the legal actions."""
    return -value_of(among_legal(logits, legal).log_softmax(-1), action)


def chance_surprise(legal: Tensor) -> Tensor:
    """The cross-entropy of choosing evenly among the legal actions."""
    return legal.sum(-1).log()


def accuracy(logits: Tensor, legal: Tensor, action: Tensor) -> Tensor:
    """1 where the greedy action is the one taken (definition 1), else 0."""
    return (best_action(logits, legal) == action).float()


def emote_loss(action_loss: Tensor, distance: Tensor, delta: float) -> Tensor:
    """Equation 2: (1 - delta) * cross-entropy + delta * the L1 distance between the states."""
    return (1 - delta) * action_loss + delta * distance


def inverse_bellman(
    q: Tensor, action: Tensor, next_q: Tensor, next_legal: Tensor, discount: Tensor
) -> Tensor:
    """Cascaded supervised learning: r = Q(s, a) - discount * V(s')."""
    return value_of(q, action) - discount * state_value(next_q, next_legal)


def selfishness(other_value: Tensor, own_value: Tensor, legal: Tensor, action: Tensor) -> Tensor:
    """beta = sigmoid(d(a) / max over legal a' of |d(a')|), where d = V_other - V_selfish.

    The values are those just after each of the learner's actions.
    """
    lead = other_value - own_value
    largest = state_value(lead.abs(), legal).clamp_min(1e-12)
    return torch.sigmoid(value_of(lead, action) / largest)


def reward_angle(own: Tensor, others: Tensor) -> Tensor:
    """Social value orientation's, from [...] and [..., others]: 0 where the seat gets all, and
    pi / 2 where the others do."""
    return torch.atan2(others.mean(-1), own)


def inequity(own: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """Fehr and Schmidt's: how far the seat is behind the others on average, and how far ahead."""
    lead = own.unsqueeze(-1) - others
    return (-lead).clamp_min(0).mean(-1), lead.clamp_min(0).mean(-1)


def fit_event_weights(events: Tensor, rewards: Tensor, valid: Tensor) -> Tensor:
    """Least squares of rewards [seeds, rows] on events [seeds, rows, events], over valid rows.

    An event that never happened gets 0.
    """
    design = (events * valid.unsqueeze(-1)).double()
    ridge = 1e-6 * torch.eye(design.shape[-1], device=design.device)
    moments = design.mT @ torch.where(valid, rewards, 0).double().unsqueeze(-1)
    return torch.linalg.solve(design.mT @ design + ridge, moments).squeeze(-1).float()


def mean_and_median(values: Tensor, weights: Tensor) -> Tensor:
    """[seeds, rows] -> [seeds, 2], where each row counts as often as its weight says."""
    values, order = torch.where(weights > 0, values, 0).sort(stable=True)
    weights = weights.double().gather(-1, order)
    shares = weights / weights.sum(-1, keepdim=True).clamp_min(1e-30)
    middle = (shares.cumsum(-1) >= 0.5).byte().argmax(-1)
    return torch.stack([(shares * values).sum(-1).float(), value_of(values, middle)], -1)
