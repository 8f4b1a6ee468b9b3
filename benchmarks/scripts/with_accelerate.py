import torch
from accelerate import Accelerator
from step_log import StepLog
from torch_parts import loader, network

accelerator, model = Accelerator(gradient_accumulation_steps=2), network()
optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
model, optimizer, batches = accelerator.prepare(model, optimizer, loader())
log, samples = StepLog(), 0
while True:
    for x, y in batches:
        with accelerator.accumulate(model):
            accelerator.backward(torch.nn.functional.cross_entropy(model(x), y))
            optimizer.step()
            optimizer.zero_grad()
        samples += len(x)
        if accelerator.sync_gradients:
            log.add(samples)
            samples = 0
