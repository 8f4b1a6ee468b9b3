"""A Hugging Face model from its config, with no download. It needs `transformers`.

trainmark run examples/hugging_face.py:llama --seq-len 256 --precision bf16
"""

import torch
from transformers import AutoModelForCausalLM, LlamaConfig


def llama(batch_size: int = 4, seq_len: int = 128) -> dict:
    config = LlamaConfig(
        vocab_size=8000,
        hidden_size=256,
        intermediate_size=704,
        num_hidden_layers=4,
        num_attention_heads=4,
        use_cache=False,
    )
    model = AutoModelForCausalLM.from_config(config)
    words = torch.randint(config.vocab_size, (batch_size, seq_len))
    return {
        "model": model,
        "batch": {"input_ids": words, "labels": words},
        "loss": lambda model, batch: model(**batch).loss,
        "optimizer": torch.optim.AdamW(model.parameters(), lr=3e-4),
    }
