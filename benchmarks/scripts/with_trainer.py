import torch
import transformers
from step_log import OPTIONS, StepLog


class Logging(transformers.TrainerCallback):
    """Counts what the model is given, since the Trainer's loader reads ahead."""

    def __init__(self):
        self.log, self.samples = StepLog(), 0

    def count(self, _module, inputs):
        self.samples += len(inputs[0])

    def on_step_end(self, *_arguments, **_keywords):
        self.log.add(self.samples)
        self.samples = 0


config = transformers.LlamaConfig(
    vocab_size=512,
    hidden_size=128,
    intermediate_size=256,
    num_hidden_layers=2,
    num_attention_heads=4,
)
model, logging = transformers.LlamaForCausalLM(config), Logging()
model.get_input_embeddings().register_forward_pre_hook(logging.count)
if OPTIONS.lora:
    import peft

    model = peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM"))
rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(512, (8 * 40 + 3, 32))]
arguments = transformers.TrainingArguments(
    OPTIONS.folder / "output",
    per_device_train_batch_size=4,
    gradient_accumulation_steps=2,
    num_train_epochs=1000,
    save_strategy="no",
    report_to="none",
)
transformers.Trainer(model, arguments, train_dataset=rows, callbacks=[logging]).train()
