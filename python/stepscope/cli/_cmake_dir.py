"""Print the directory to give CMake as stepscope_DIR."""

import argparse
import os

from .. import _record


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(options: argparse.Namespace) -> int:
    print(os.path.join(os.path.dirname(_record.__file__), "lib", "cmake", "stepscope"))
    return 0
