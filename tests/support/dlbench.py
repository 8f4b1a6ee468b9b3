"""DLBench's config files."""

from pathlib import Path

ROW = "fc;\tfcn5;\t0;\t1;\t512;\t2;\t60000;\t0.05"


def write_config(*rows, tools="torch", encoding="utf-8", newline="\n", **keys):
    keys = {"host_file": "None", "cpu_name": "E5", "device_name": "K80", "cuda": "8.0"} | keys
    lines = [
        "flag:\t\tsyntheticRun  #A label, None the less",
        f"tools:\t{tools}\t#Tools",
        "#tools: caffe",
        "experiments: #<type>; <name>",
        *("{", *(f"\t{row}" for row in rows), "#\tcnn; alexnet; 0; 1; 8; 2; 5; 0.1", "#", "", "}"),
        *(f"{key}:\t{value}\t#comment" for key, value in keys.items()),
    ]
    Path("a.config").write_bytes(newline.join(lines).encode(encoding))
