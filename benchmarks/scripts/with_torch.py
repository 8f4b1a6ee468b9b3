import torch
from step_log import StepLog
from torch_parts import loader, network

model, batches, log = network(), loader(), StepLog()
optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
while True:
    for x, y in batches:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
        log.add(len(x))
