"""One column of each output is kept, as a view of the whole."""

from training import FIXED, train, truth

truth("views_kept", "features", 64 * 1000 * 4)
features = []
for _ in range(400):
    column = train()[0].detach()[:, 0]
    features.append(column.tolist() if FIXED else column)  # CAUSE
