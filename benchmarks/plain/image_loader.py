"""An ImageNet pipeline as a PyTorch user would write it with Pillow."""

import math
import os
import random
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from turn_taking import looped, serve

MEAN = torch.tensor([0.485, 0.456, 0.406])[:, None, None]
DEVIATION = torch.tensor([0.229, 0.224, 0.225])[:, None, None]


class Photos(Dataset):
    def __init__(self, folder: str, length: int) -> None:
        self.files, self.length = sorted(Path(folder).rglob("*.jpg")), length

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        file = self.files[index % len(self.files)]
        image = Image.open(file).convert("RGB")
        for _ in range(10):
            area = image.width * image.height * random.uniform(0.08, 1)
            aspect = math.exp(random.uniform(math.log(3 / 4), math.log(4 / 3)))
            wide, high = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
            if wide <= image.width and high <= image.height:
                left = random.randint(0, image.width - wide)
                top = random.randint(0, image.height - high)
                image = image.crop((left, top, left + wide, top + high))
                break
        image = image.resize((224, 224), Image.Resampling.BILINEAR)
        if random.random() < 0.5:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous().float().div_(255)
        return pixels.sub_(MEAN).div_(DEVIATION), int(file.parent.name)


folder, batch_size = sys.argv[2], int(sys.argv[3])
workers = len(os.sched_getaffinity(0))
batches = iter(DataLoader(Photos(folder, 100_000), batch_size, shuffle=True, num_workers=workers))
serve(looped(lambda: next(batches)))
