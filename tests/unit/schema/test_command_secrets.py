import random
import shlex
from dataclasses import replace

import pytest

from support.records import CASE
from trainmark.schema.command_secrets import masked, masked_case, secrets_in

SECRET = "s3cr3t-Value"
MASKED = {
    "train --hf_token X --lr 1": "train --hf_token *** --lr 1",
    "train --api-key=X": "train --api-key=***",
    "train -password X": "train -password ***",
    "WANDB_API_KEY=X python t.py": "WANDB_API_KEY=*** python t.py",
    "env AWS_SECRET_ACCESS_KEY=X t": "env AWS_SECRET_ACCESS_KEY=*** t",
    "t wandb.key=X +logger.api_key=X": "t wandb.key=*** +logger.api_key=***",
    "t --wandb-key X --trainer.hub_token X": "t --wandb-key *** --trainer.hub_token ***",
    "t --opts WANDB.API_KEY X SOLVER.LR 1": "t --opts WANDB.API_KEY *** SOLVER.LR 1",
    "t --env=HF_TOKEN=X -e HF_TOKEN=X": "t --env=HF_TOKEN=*** -e HF_TOKEN=***",
    "t --data https://me:X@data.test/a": "t --data https://data.test/a",
    "t --user me:X": "t --user ***",
    """t --config '{"api_key": "X", "n": 1}'""": """t --config '{"api_key": "***", "n": 1}'""",
    "bash -c 'HF_TOKEN=X python t.py --lr 1'": "bash -c 'HF_TOKEN=*** python t.py --lr 1'",
    "bash -lc 'wandb login X;t --hf_token  \"X\"'": "bash -lc 'wandb login ***;t --hf_token  ***'",
    "sh -c 't --hf_token \\\n X && ls'": "sh -c 't --hf_token \\\n *** && ls'",
    "sh -c \"sh -c 't --hf_token X'\"": "sh -c \"sh -c 't --hf_token ***'\"",
}
ORDINARY = [
    "t --max_tokens 128 --tokenizer gpt2 --eos_token '</s>' --num_keys=4 --sort_key loss",
    "t --use_auth_token --lr 1 --use_auth_token True --token_file a/b.txt --image_key pixel_values",
    "python -u train.py model.key=query data=http://data.test/a",
    """bash -c 'for n in 1 2; do t --name "a  b" $n; done'""",
    """t --config '{"a": [1, 2]}' "it's" '' -- -""",
]


@pytest.mark.parametrize(("typed", "expected"), MASKED.items())
def test_a_secret_is_masked_and_reported(typed, expected):
    words = shlex.split(typed.replace(" X", f" {SECRET}").replace("=X", f"={SECRET}"))
    words = [word.replace(":X", f":{SECRET}").replace('"X"', f'"{SECRET}"') for word in words]
    assert list(masked(words)) == shlex.split(expected)
    assert any(each.endswith(SECRET) for each in secrets_in(words))


@pytest.mark.parametrize("typed", ORDINARY)
def test_ordinary_words_stay(typed):
    words = tuple(shlex.split(typed))
    assert (masked(words), secrets_in(words)) == (words, ())


@pytest.mark.parametrize("secret", ["two words", "a;b&c", "abc", "12345", "-aZ9", "it's", "{x}"])
def test_a_secret_of_any_shape_is_masked_whole(secret):
    words = ["t", "--hf_token", secret, f"--password={secret}"]
    assert masked(words) == ("t", "--hf_token", "***", "--password=***")
    assert masked(["sh", "-c", shlex.join(words)])[2] == "t --hf_token *** --password=***"
    assert secrets_in(words) == (secret,)


def test_what_only_looks_secret_still_tells_commands_apart():
    one, other = (masked(["t", "--pool_token", value]) for value in ("cls", "mean"))
    assert one != other


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("token", "t --hf_token {token}"),
        ("t", "t --hf_token {t}"),
        ("t", "WANDB_API_KEY={t} t"),
        ("t", "t --data https://me:{t}@data.test/a"),
        ("t", "bash -c 't --api-key={t}'"),
        ("password", "t {password}"),
    ],
)
def test_a_value_is_as_secret_as_its_name_or_its_place(name, typed):
    command = (*shlex.split(typed), "--lr", "{lr}")
    case = masked_case(replace(CASE, command=command, set={name: SECRET, "lr": "3"}))
    assert SECRET not in repr(case)
    assert (case.set[name][:3], case.set["lr"]) == ("***", "3")
    assert masked_case(case) == case


def test_masking_again_changes_nothing():
    chance = random.Random(0)
    pieces = [*" '\"=;\\", "--token", "--hf_token", "-c", "key", "abcdefgh1", "a", "***", "{t}"]
    for _ in range(1500):
        words = ["".join(chance.choices(pieces, k=chance.randint(1, 5))) for _ in range(3)]
        once = masked(words)
        assert masked(once) == once, words
