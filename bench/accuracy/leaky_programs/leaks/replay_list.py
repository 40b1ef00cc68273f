"""A replay buffer of NumPy frames has no bound."""

import collections

import numpy as np
from training import FIXED, train, truth

truth("arrays_kept", "agent.memory", 24 * 84 * 84)
Transition = collections.namedtuple("Transition", "state reward following")


class Agent:
    def __init__(self) -> None:
        self.memory = collections.deque(maxlen=2000 if FIXED else None)


agent, state = Agent(), np.ones((84, 84), np.uint8)
for _ in range(600):
    for _ in range(24):
        following = state + 1
        agent.memory.append(Transition(state, 1.0, following))  # CAUSE
        state = following
    train()
