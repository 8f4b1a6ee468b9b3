"""timm's resnet50, stepped as its benchmark steps it: `DEVICE BATCH LAYOUT COMPILE_MODE`."""

import sys

import timm
import torch
from turn_taking import looped, serve

device, batch_size, layout, compile_mode = sys.argv[2], int(sys.argv[3]), *sys.argv[4:6]
on_gpu = device == "cuda"
torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.benchmark = on_gpu
order = torch.channels_last if layout == "channels-last" else torch.contiguous_format
model = timm.create_model("resnet50").to(device, memory_format=order).train()
assert sum(each.numel() for each in model.parameters()) == 25_557_032
if compile_mode != "eager":
    model = torch.compile(model, mode=compile_mode)
optimizer = torch.optim.SGD(model.parameters(), 1e-4, momentum=0.9, nesterov=True)
images = torch.randn(batch_size, 3, 224, 224, device=device).contiguous(memory_format=order)


def step() -> None:
    optimizer.zero_grad()
    with torch.autocast(device, torch.bfloat16, enabled=on_gpu):
        logits = model(images)
        labels = torch.randint(1000, (batch_size,), device=device)
        torch.nn.functional.cross_entropy(logits, labels).backward()
    optimizer.step()
    if on_gpu:
        torch.cuda.synchronize()


serve(looped(step))
