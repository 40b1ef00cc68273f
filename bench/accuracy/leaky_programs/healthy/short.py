"""A run that ends while the allocator still settles."""

from training import train

for step in range(30):
    train(64 + 64 * (step % 7))
