"""An ordinary PyTorch training script, which knows nothing of trainmark.

trainmark run -- python examples/train.py --workers 0
"""

import argparse

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

CLASSES, SIDE = 10, 28


class NoisyPatterns(Dataset):
    """Each class is one fixed pattern, under fresh noise."""

    def __init__(self, size):
        self.size = size
        generator = torch.Generator().manual_seed(0)
        self.patterns = torch.randn(CLASSES, 1, SIDE, SIDE, generator=generator)

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        label = index % CLASSES
        return self.patterns[label] + 8 * torch.randn(1, SIDE, SIDE), label


def make_model():
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 64, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(64 * (SIDE // 4) ** 2, 128),
        nn.ReLU(),
        nn.Linear(128, CLASSES),
    )


@torch.no_grad()
def accuracy(model, loader, device):
    model.eval()
    right = 0
    for images, labels in loader:
        right += (model(images.to(device)).argmax(1).cpu() == labels).sum().item()
    return right / len(loader.dataset)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--checkpoint", default="checkpoint.pt")
    args = parser.parse_args()

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    train = DataLoader(
        NoisyPatterns(12_800), args.batch_size, shuffle=True, num_workers=args.workers
    )
    test = DataLoader(NoisyPatterns(1_000), 250)
    model = make_model().to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    for epoch in range(1, args.epochs + 1):
        model.train()
        for images, labels in train:
            loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss:.3f}, accuracy {accuracy(model, test, device):.1%}")
        torch.save(model.state_dict(), args.checkpoint)


if __name__ == "__main__":
    main()
