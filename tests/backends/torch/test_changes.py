"""The changes that `explain` makes inside a user's PyTorch code."""

import pytest

from trainmark.backends.framework import CHANGE_VARIABLE


@pytest.fixture
def torch_with(monkeypatch):
    import torch

    from trainmark.backends.torch.changes import apply_requested

    def change(name):
        # So that they are put back.
        for owner, method in (
            (torch.nn.Module, "__call__"),
            (torch.utils.data.DataLoader, "__init__"),
        ):
            monkeypatch.setattr(owner, method, getattr(owner, method))
        monkeypatch.setenv(CHANGE_VARIABLE, name)
        apply_requested()
        return torch

    return change


@pytest.mark.filterwarnings("ignore:.*fork")
def test_workers_give_the_same_batches_and_leave_an_iterable_data_set_alone(torch_with):
    data = torch_with("workers=2").utils.data

    class Stream(data.IterableDataset):
        def __iter__(self):
            return iter(range(4))

    indexed, streamed = data.DataLoader(range(4), 2), data.DataLoader(Stream(), 2)
    assert (indexed.num_workers, streamed.num_workers) == (2, 0)
    for loader in (indexed, indexed, streamed):
        assert [batch.tolist() for batch in loader] == [[0, 1], [2, 3]]


def test_bf16_holds_within_the_model_and_through_a_checkpoint_but_not_outside(torch_with):
    torch, seen = torch_with("bf16=0"), []
    from torch.utils.checkpoint import checkpoint

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)

        def forward(self, inputs):
            hidden = checkpoint(lambda x: self.first(x).sin(), inputs, use_reentrant=False)
            seen.append(hidden.dtype)
            return {"logits": self.second(hidden)}

    model = Model()
    logits = model(torch.ones(2, 4))["logits"]
    logits.sum().backward()
    assert (seen, logits.dtype) == ([torch.bfloat16], torch.float32)
    assert model.first.weight.grad.dtype == torch.float32
