"""Epochs of 50 samples in batches of 8, two to an update, in the library that is named.

An epoch is thus 4 updates. Each is followed by an evaluation and a checkpoint.
"""

import sys

import torch
from torch.utils.data import DataLoader, TensorDataset

DATA = TensorDataset(torch.randn(50, 6), torch.randn(50, 1))


def trainer(lora=False):
    from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=20, num_hidden_layers=1, **sizes))
    if lora:
        from peft import LoraConfig, get_peft_model

        model = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", target_modules=["q_proj"]))
    mask = (torch.arange(16) < 10).long()
    rows = torch.randint(20, (50, 16))
    data = [{"input_ids": row, "labels": row, "attention_mask": mask} for row in rows]
    arguments = TrainingArguments(
        "out",
        per_device_train_batch_size=8,
        gradient_accumulation_steps=2,
        gradient_checkpointing=lora,
        num_train_epochs=100,
        eval_strategy="epoch",
        save_strategy="epoch",
        report_to=[],
        use_cpu=True,
    )
    Trainer(model, arguments, train_dataset=data, eval_dataset=data).train()


def lightning():
    import lightning as pl

    class Model(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(6, 1)

        def training_step(self, batch):
            return torch.nn.functional.mse_loss(self.layer(batch[0]), batch[1])

        def validation_step(self, batch):
            self.log("loss", self.training_step(batch))

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    fitter = pl.Trainer(max_epochs=100, accumulate_grad_batches=2, accelerator="cpu", logger=False)
    fitter.fit(Model(), DataLoader(DATA, 8), DataLoader(DATA, 8))


def accelerate():
    from accelerate import Accelerator

    accelerator, model = Accelerator(cpu=True, gradient_accumulation_steps=2), torch.nn.Linear(6, 1)
    model, optimizer, train, test = accelerator.prepare(
        model, torch.optim.SGD(model.parameters(), 0.01), DataLoader(DATA, 8), DataLoader(DATA, 8)
    )
    for _ in range(100):
        model.train()
        for x, y in train:
            with accelerator.accumulate(model):
                accelerator.backward(torch.nn.functional.mse_loss(model(x), y))
                optimizer.step()
                optimizer.zero_grad()
        model.eval()
        with torch.no_grad():
            print(sum(model(x).sum() for x, _ in test))
        accelerator.save_state("out")


if __name__ == "__main__":
    libraries = {"trainer": trainer, "lightning": lightning, "accelerate": accelerate}
    (libraries | {"lora": lambda: trainer(lora=True)})[sys.argv[1]]()
