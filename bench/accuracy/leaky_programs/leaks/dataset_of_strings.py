"""Forked workers read a long list of paths, and so copy it."""

import numpy as np
import torch
from training import FIXED, train, truth

truth("copy_on_write", "self.paths", None)


class Images(torch.utils.data.Dataset):
    def __init__(self) -> None:
        paths = [f"{index:0>300}.jpg" for index in range(800_000)]
        self.paths = np.array(paths, "S304") if FIXED else paths

    def __len__(self) -> int:
        return 500

    def __getitem__(self, index: int) -> int:
        return sum(map(len, self.paths[index * 1600 : (index + 1) * 1600 : 4]))


for _ in torch.utils.data.DataLoader(Images(), num_workers=2):
    train()
