"""The figures of `summary()`, and their way into the program's own run of W&B or MLflow."""
