"""A queue with a bound is still filling at the end."""

import collections

from training import train

recent = collections.deque(maxlen=500)
for _ in range(400):
    recent.append(train()[0].detach())
