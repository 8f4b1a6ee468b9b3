"""Training loops as people write them, each run under the real hooks with a clock of its own.

Each loop's decorator says what it trains on. The clock moves only where a loop moves it.
"""

import contextlib
import copy
import itertools
import json
import queue
import sys
import threading

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from trainmark.backends.torch import hooks
from trainmark.hooks.imports import ImportWatcher
from trainmark.hooks.interludes import seconds_of, within
from trainmark.hooks.listener import ScriptListener
from trainmark.launch.hook_settings import HookSettings

LOOPS = {}


class Recording(ScriptListener):
    time, counter = 0.0, None

    def now(self):
        return self.time

    def on_update(self, counter, steps=1):
        self.counter, self.steps = counter, self.steps + steps
        # Windows of one step are the hardest.
        self.counts.append(counter.count())


LISTENER = Recording(HookSettings(), ImportWatcher())


def loop(steps, samples, tokens=None, evaluation=0, checkpoint=0):
    def register(function):
        expected = steps, samples, tokens, evaluation, checkpoint
        LOOPS[function.__name__] = function, expected
        return function

    return register


class Net(nn.Module):
    """A pass takes one second."""

    def __init__(self, inputs=6, outputs=3):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(inputs, 5), nn.Tanh(), nn.Linear(5, outputs))

    def forward(self, x):
        LISTENER.time += 1
        return self.layers(x)


def loader(samples=100, batch=32, **options):
    """By default three batches of 32, and one of 4."""
    data = TensorDataset(torch.randn(samples, 6), torch.randint(3, (samples,)))
    return DataLoader(data, batch, **options)


def epochs(count=3, **options):
    batches = loader(**options)
    for _ in range(count):
        yield from batches


def read_ahead(batches):
    iterator = iter(batches)
    current = next(iterator)
    for following in iterator:
        yield current
        current = following
    yield current


def made(model=None):
    model = model or Net()
    return model, torch.optim.SGD(model.parameters(), 0.01)


def update(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def train(model, optimizer, batches):
    for x, y in batches:
        update(optimizer, nn.CrossEntropyLoss()(model(x), y))


@loop(12, 300)
def short_batches():
    train(*made(), epochs())


@loop(12, 300)
def loader_workers():
    train(*made(), epochs(num_workers=1, persistent_workers=True))


@loop(6, 300)
def accumulation():
    model, optimizer = made()
    for number, (x, _) in enumerate(epochs(), 1):
        model(x).sum().backward()
        if number % 2 == 0:
            optimizer.step()


@loop(6, 300)
def losses_added_before_one_backward():
    model, optimizer = made()
    batches = epochs()
    for (a, _), (b, _) in zip(batches, batches, strict=True):
        update(optimizer, model(a).sum() + model(b).sum())


@loop(12, 300)
def batch_split_into_micro_batches():
    model, optimizer = made()
    for x, _ in epochs():
        for part in x.chunk(4):
            model(part).sum().backward()
        optimizer.step()


@loop(9, 288)
def short_batch_skipped():
    train(*made(), (batch for batch in epochs() if len(batch[0]) == 32))


@loop(12, 300)
def prefetching():
    train(*made(), read_ahead(epochs()))


@loop(12, 300)
def prefetching_thread():
    ready = queue.Queue(3)
    threading.Thread(target=lambda: [ready.put(batch) for batch in epochs()]).start()
    train(*made(), (ready.get() for _ in range(12)))


@loop(12, 300)
def cycled():
    train(*made(), itertools.islice(itertools.cycle(loader()), 12))


@loop(12, 300)
def listed_beforehand():
    train(*made(), list(loader()) * 3)


@loop(4, 100)
def iterable_data():
    class Endless(IterableDataset):
        def __iter__(self):
            return ((torch.randn(6), 0) for _ in range(100))

    train(*made(), DataLoader(Endless(), 32))


@loop(5, 35)
def no_loader():
    train(*made(), [(torch.randn(7, 6), torch.zeros(7).long())] * 5)


@loop(5, 140)
def one_tensor_accumulated():
    (model, optimizer), x = made(), torch.randn(7, 6)
    for _ in range(5):
        for _ in range(4):
            model(x).sum().backward()
        optimizer.step()


@loop(12, 300)
def two_optimizers_of_one_model():
    encoder, decoder = made(), made(Net(3))
    for x, _ in epochs():
        decoder[0](encoder[0](x)).sum().backward()
        encoder[1].step()
        decoder[1].step()


def gan(batches):
    (generator, of_generator), (critic, of_critic) = made(Net(2, 6)), made(Net(6, 1))
    for x, _ in batches:
        fake = generator(torch.randn(len(x), 2))
        update(of_critic, critic(x).sum() - critic(fake.detach()).sum())
        update(of_generator, critic(fake).sum())


@loop(12, 300)
def adversarial():
    gan(epochs())


@loop(12, 300)
def adversarial_cycled():
    gan(itertools.islice(itertools.cycle(loader()), 12))


@loop(5, None)
def adversarial_without_loader():
    gan([(torch.randn(7, 6), None)] * 5)


@loop(12, 300)
def two_views():
    model, optimizer = made()
    for x, _ in epochs():
        update(optimizer, model(torch.cat([x + 1, x - 1])).sum())


@loop(12, 300)
def second_pass_on_perturbed_inputs():
    model, optimizer = made()
    for x, _ in epochs():
        model(x).sum().backward()
        model(x + 0.1).sum().backward()
        optimizer.step()


@loop(5, 35)
def closure_called_many_times():
    model, x = Net(), torch.randn(7, 6)
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3, tolerance_change=0)

    def closure():
        optimizer.zero_grad()
        (loss := model(x).square().sum()).backward()
        return loss

    for _ in range(5):
        optimizer.step(closure)


@loop(12, 300)
def optimizer_subclass():
    class Clipping(torch.optim.SGD):
        def step(self):
            super().step()

    model, _ = made()
    train(model, Clipping(model.parameters(), 0.01), epochs())


@loop(12, 300)
def recomputed():
    (first, optimizer), second = made(), Net(3)
    for x, _ in epochs():
        update(optimizer, checkpoint(second, first(x), use_reentrant=True).sum())


@loop(12, 600)
def labelled_and_unlabelled():
    model, optimizer = made()
    for (x, _), (other, _) in zip(epochs(), epochs(), strict=True):
        with torch.no_grad():
            model.eval()
            guesses = model(other)
            model.train()
        update(optimizer, model(x).sum() + (model(other + 1) - guesses).sum())


@loop(12, 300)
def teacher():
    (model, optimizer), frozen = made(), Net().eval()
    for x, _ in epochs():
        with torch.no_grad():
            target = frozen(x)
        update(optimizer, (model(x) - target).sum())


@loop(12, 300)
def trained_in_evaluation_mode():
    model, optimizer = made()
    train(model.eval(), optimizer, epochs())


@loop(4, 100)
def time_major_with_loader():
    model, optimizer = made(nn.LSTM(1, 2))
    for x, _ in loader():
        update(optimizer, model(x.T[..., None])[0].sum())


@loop(5, None)
def time_major_without_loader():
    model, optimizer = made(nn.LSTM(1, 2))
    for _ in range(5):
        update(optimizer, model(torch.randn(35, 20, 1))[0].sum())


@loop(5, None)
def one_vector_at_a_time():
    model, optimizer = made()
    for _ in range(5):
        update(optimizer, model(torch.randn(6)).sum())


@loop(4, 100)
def no_module():
    weights = torch.zeros(6, requires_grad=True)
    optimizer = torch.optim.SGD([weights], 0.1)
    for x, _ in loader():
        update(optimizer, (x @ weights).sum())


@loop(5, 20, tokens=140)
def next_token():
    model, optimizer = made(nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 9)))
    for _ in range(5):
        update(optimizer, model(torch.randint(9, (4, 7))).sum())


@loop(5, 20, tokens=50)
def masked_tokens():
    class Reader(nn.Embedding):
        def forward(self, input_ids, attention_mask):
            return {"loss": super().forward(input_ids).sum()}

    model, optimizer = made(Reader(9, 4))
    for _ in range(5):
        batch = {"input_ids": torch.ones(4, 7).long(), "attention_mask": torch.ones(4, 7).tril()}
        update(optimizer, model(**batch)["loss"])


@loop(5, 20, tokens=140)
def flat_scores():
    model, optimizer = made(nn.Sequential(nn.Embedding(9, 4), nn.Flatten(0, 1), nn.Linear(4, 9)))
    for _ in range(5):
        update(optimizer, model(torch.randint(9, (4, 7))).sum())


@loop(4, 100, tokens=700)
def packed_into_one_row():
    class Reader(nn.Embedding):
        def forward(self, input_ids, position_ids):
            return super().forward(input_ids).sum()

    def pack(rows):
        return dict.fromkeys(["input_ids", "position_ids"], torch.cat(rows)[None])

    model, optimizer = made(Reader(9, 4))
    for batch in DataLoader(torch.randint(9, (100, 7)), 32, collate_fn=pack, num_workers=1):
        update(optimizer, model(**batch))


@loop(4, 100)
def pairs_stacked_by_the_loader():
    model, optimizer = made()
    for rows in DataLoader(torch.randn(100, 2, 6), 32, collate_fn=torch.cat):
        update(optimizer, model(rows).sum())


@loop(6, 300)
def pairs_accumulated_and_prefetched():
    model, optimizer = made()
    pairs = DataLoader(torch.randn(100, 2, 6), 32, collate_fn=torch.cat)
    for number, rows in enumerate(row for _ in range(3) for row in read_ahead(pairs)):
        model(rows).sum().backward()
        if number % 2:
            optimizer.step()


@loop(12, 300)
def split_and_prefetched():
    model, optimizer = made()
    for x, _ in (batch for _ in range(3) for batch in read_ahead(loader())):
        for part in x.chunk(4):
            model(part).sum().backward()
        optimizer.step()


@loop(3, 300)
def batches_joined():
    model, optimizer = made()
    for _ in range(3):
        update(optimizer, model(torch.cat([x for x, _ in loader()])).sum())


@loop(4, 96)
def items_dropped_by_the_loader():
    model, optimizer = made()
    for rows in DataLoader(torch.randn(100, 6), 32, collate_fn=lambda rows: torch.stack(rows[1:])):
        update(optimizer, model(rows).sum())


@loop(12, 300, tokens=2100)
def time_major_batches_to_plain_layers():
    model, optimizer = made(nn.Embedding(9, 4))
    words = DataLoader(torch.randint(9, (100, 7)), 27, collate_fn=nn.utils.rnn.pad_sequence)
    for x in itertools.chain(words, words, words):
        update(optimizer, model(x).sum())


@loop(12, 300)
def another_loader_read_through():
    model, optimizer = made()
    for _ in range(3):
        sum(x.sum() for x, _ in loader(batch=20))
        for x, _ in loader():
            update(optimizer, model(x).sum() + model(x + 1).sum())


@loop(12, 300)
def evaluation_without_module():
    weights = torch.zeros(6, requires_grad=True)
    optimizer = torch.optim.SGD([weights], 0.1)
    for _ in range(3):
        for x, _ in loader():
            update(optimizer, (x @ weights).sum())
        sum((x @ weights).sum() for x, _ in loader())


@loop(6, 300)
def backward_within_the_model():
    class Learner(Net):
        def forward(self, x):
            super().forward(x).sum().backward()

    model, optimizer = made(Learner())
    for number, (x, _) in enumerate(epochs()):
        model(x)
        if number % 2:
            optimizer.step()


@loop(12, 300)
def step_that_raised():
    model, optimizer = made()
    with contextlib.suppress(ZeroDivisionError):
        optimizer.step(lambda: 1 / 0)
    train(model, optimizer, epochs())


def attacked(batches):
    model, optimizer = made()
    for x, _ in batches:
        (gradient,) = torch.autograd.grad(model(x.requires_grad_()).sum(), x)
        update(optimizer, model(x.detach() + gradient).sum())


@loop(12, 300)
def attack():
    attacked(epochs())


@loop(5, None)
def attack_without_loader():
    attacked([(torch.randn(7, 6), None)] * 5)


def masked_by_position(model):
    model, optimizer = made(model)
    for _ in range(5):
        update(optimizer, model(torch.ones(4, 7).long(), torch.ones(4, 7).tril()).sum())


@loop(5, 20, tokens=50)
def attention_mask_by_position():
    class Reader(nn.Embedding):
        def forward(self, words, attention_mask):
            return super().forward(words)

    masked_by_position(nn.DataParallel(Reader(9, 4)))


@loop(5, 20)
def mask_of_unknown_sense():
    class Reader(nn.Embedding):
        def forward(self, words, padding_mask):
            return super().forward(words)

    masked_by_position(Reader(9, 4))


@loop(12, 84)
def rollouts_are_training():
    model, optimizer = made()
    for _ in range(3):
        with torch.no_grad():
            seen = [model(torch.randn(1, 6)) for _ in range(28)]
        train(model, optimizer, [(torch.randn(len(seen) // 4, 6), torch.zeros(7).long())] * 4)


def evaluated(evaluate, batches=loader):
    """Two evaluations lie between its three epochs."""
    model, optimizer = made()
    for epoch in range(3):
        if epoch:
            evaluate(model)
        train(model.train(), optimizer, batches())


def assess(model, batches):
    with torch.no_grad():
        for x, _ in batches:
            model(x)


@loop(12, 300, evaluation=2 * (4 + 10))
def evaluation_with_metrics():
    def evaluate(model):
        assess(model.eval(), loader())
        LISTENER.time += 10

    evaluated(evaluate)


@loop(12, 300, evaluation=8)
def evaluation_in_training_mode():
    evaluated(lambda model: assess(model, loader()))


@loop(12, 300, evaluation=8)
def evaluation_with_gradients():
    evaluated(lambda model: [model(x) for x, _ in loader()])


@loop(12, 300, evaluation=8)
def evaluation_of_a_copy():
    evaluated(lambda model: assess(copy.deepcopy(model).eval(), loader()))


@loop(12, 300, evaluation=8)
def evaluation_and_prefetching():
    evaluated(lambda m: assess(m.eval(), read_ahead(loader())), lambda: read_ahead(loader()))


@loop(12, 300, evaluation=4)
def evaluation_of_some_batches():
    evaluated(lambda model: assess(model, itertools.islice(loader(), 2)))


@loop(12, 300, evaluation=2)
def evaluation_without_loader():
    evaluated(lambda model: assess(model.eval(), [(torch.randn(50, 6), None)]))


@loop(12, 300, evaluation=11)
def evaluation_between_all_steps():
    model, optimizer = made()
    for batch in epochs():
        train(model, optimizer, [batch])
        assess(model.eval(), loader(8))
        model.train()


@loop(12, 300, evaluation=8)
def train_called_after_the_next_fetch():
    model, optimizer = made()
    for number, batch in enumerate(epochs(), 1):
        train(model.train(), optimizer, [batch])
        if number in (3, 8):
            assess(model.eval(), loader())


@loop(12, 300, checkpoint=14)
def checkpoints():
    class Slow:
        def __reduce__(self):
            LISTENER.time += 7
            return int, ()

    evaluated(lambda model: torch.save([model, Slow()], "/dev/null"))


def outcome(function):
    LISTENER.steps, LISTENER.counts, start = 0, [], LISTENER.time
    if LISTENER.counter:
        LISTENER.counter.__init__(LISTENER)
    function()
    found = [*LISTENER.take_interludes(), *(i for c in LISTENER.counts for i in c.interludes)]
    apart = within(found, start, LISTENER.time)

    def total(name):
        amounts = [getattr(count, name) for count in LISTENER.counts]
        return None if None in amounts else sum(amounts)

    seconds = (seconds_of(apart, kind) for kind in ("evaluation", "checkpoint"))
    return LISTENER.steps, total("samples"), total("tokens"), *seconds


if __name__ == "__main__":
    torch.set_num_threads(1)
    hooks.install(LISTENER)
    found = {name: outcome(function) for name, (function, _) in LOOPS.items()}
    expected = {name: each for name, (_, each) in LOOPS.items()}
    json.dump({"found": found, "expected": expected, "fault": LISTENER.fault}, sys.stdout)
