"""A case's settings, as lines for a user's own PyTorch script."""

from collections.abc import Mapping

from trainmark.schema.case import Case
from trainmark.schema.record import Setting


def script_lines(case: Case, settings: Mapping[str, Setting]) -> list[str]:
    device, dtype = "cuda" if case.device == "gpu" else "cpu", settings.get("compute_dtype")
    graphs = ', mode="reduce-overhead"' if settings.get("cuda_graphs") else ""
    lines = {
        f"torch.set_num_threads({case.threads})": True,
        "torch.set_flush_denormal(True)": settings.get("flushes_denormals"),
        "torch.backends.cudnn.benchmark = True": device == "cuda" and case.tuning,
        f"torch.backends.cudnn.allow_tf32 = {case.precision == 'tf32'}": device == "cuda",
        'torch.set_float32_matmul_precision("high")': case.precision == "tf32",
        "model.to(memory_format=torch.channels_last)  # and its images": settings.get(
            "channels_last"
        ),
        f"model = torch.compile(model, dynamic=False{graphs})": case.compile == "on",
        "optimizer_options = {'fused': True}": settings.get("fused_optimizer"),
        f"update = torch.compile(optimizer.step{graphs})": "update"
        in str(settings.get("compiled_parts")),
        f'autocast = torch.autocast("{device}", torch.{dtype})  # around forward and loss': dtype
        in ("bfloat16", "float16"),
        f'scaler = torch.amp.GradScaler("{device}")': case.precision == "fp16",
    }
    return [line for line, applies in lines.items() if applies]
