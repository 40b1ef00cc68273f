"""Every sample's score is logged as a Python object."""

from training import FIXED, train, truth

truth("objects_kept", "Logger.rows", None)


class Logger:
    rows = []  # noqa: RUF012

    def log(self, scores: list[float]) -> None:
        for index, score in enumerate(scores):
            self.rows.append({"sample": index, "score": score})  # CAUSE
        if FIXED:
            self.rows.clear()


for _ in range(600):
    Logger().log(train()[0][0, :300].tolist())
