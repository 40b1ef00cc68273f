"""Each batch's predictions are kept for a metric at the end."""

from training import FIXED, train, truth

truth("arrays_kept", "predictions", 64 * 1000 * 4)
predictions = []
for _ in range(400):
    scores = train()[0].detach()
    predictions.append(scores.argmax(1).tolist()[0] if FIXED else scores.softmax(1))  # CAUSE
