import random
import re
import string
from dataclasses import replace

import pytest

from support.records import CASE
from trainmark.schema.redaction import redact, redacted

STRIPPED = {
    "https://a.smith:123/pw@data.test/x": "https://data.test/x",
    "pipe:curl -u me:pw https://data.test/x": "pipe:curl -u *** https://data.test/x",
    "https://me:s3cret@data.test/a.tar": "https://data.test/a.tar",
    "https://s3cret@data.test:8443/a@v2": "https://data.test:8443/a@v2",
    "https://me:s3/cr@et@data.test/img@2x.png": "https://data.test/img@2x.png",
    "https://me:s3?cr#et@data.test/a": "https://data.test/a",
    "https://me:123/s3cret@data.test/a": "https://data.test/a",
    "https://me@corp.test:s3cret@data.test": "https://data.test",
    "s3://ID:s3/cr+et@bucket/a": "s3://bucket/a",
    "redis://:s3cret@[::1]:6379/0": "redis://[::1]:6379/0",
    "https://me:s3cret@store/a?token=s3@cret": "https://store/a",
    "https://data.test/a?sv=2024&se=2027-01-01T00:00Z&sp=r&sig=s3%2Fcret=": "https://data.test/a",
    "gs://b/a?X-Goog-Date=1&X-Goog-Signature=s3cret": "gs://b/a",
    "/home/me/https:/me:s3/cret@data.test/a?token=s3cret": "/home/me/https:/data.test/a",
    "/home/me/me:s3/cret@data.test/a": "/home/me/data.test/a",
    "me:s3cret@db": "db",
    "proxy=me:s3/c@ret@proxy.test:3128": "proxy=proxy.test:3128",
    "me@corp.test:s3cret@data.test/a": "data.test/a",
    "zip://a::https://me:s3cret@data.test/a": "zip://a::https://data.test/a",
    "['s3://a/x?token=s3cret','s3://me:s3cret@b/y']": "['s3://a/x','s3://b/y']",
    '    get("https://me:s3cret@data.test/?sig=s3cret")': '    get("https://data.test/")',
    "with url: /a?api_key=s3cret (Caused by": "with url: /a (Caused by",
    "see https://data.test/a?token=s3cret.": "see https://data.test/a.",
    "... a&sig=s3cret&sp=r": "... a&sig=***&sp=r",
    "AccountName=me;AccountKey=s3/c+ret==;Suffix=x": "AccountName=me;AccountKey=***;Suffix=x",
    "Endpoint=sb://a.test/;SharedAccessKey=s3cret=": "Endpoint=sb://a.test/;SharedAccessKey=***",
    "Server=db;Pwd={s3;cret};": "Server=db;Pwd={***};",
    "host=db password=secret port=1": "host=db password=*** port=1",
    "login(token='s3 cret', password=1234)": "login(token='***', password=***)",
    'os.environ["HF_TOKEN"] = "secret"': 'os.environ["HF_TOKEN"] = "***"',
    "{'Authorization': 'Bearer secret'}": "{'Authorization': 'Bearer ***'}",
    "Authorization: Basic bWU6czNjcmV0": "Authorization: Basic ***",
    "aws_secret_access_key = s3/cret": "aws_secret_access_key = ***",
    "Command '['get', '--token', 's3cret']' died": "Command '['get', '--token', '***']' died",
    "get --password s3cret GITHUB_PAT=secret": "get --password *** GITHUB_PAT=***",
    f"login('hf_{'a' * 34}')": "login('***')",
}
ORDINARY = [
    "/data/me@corp.test/what?/img@2x.png",
    "/runs/12:30/me@corp.test/a",
    "/data/run:1/img@2x.png",
    "s3://bucket/shard-??.tar",
    "hf://datasets/org/name@main/a",
    "https://registry.test:8443/@scope/name",
    "abfss://container@account.dfs.test/a",
    "y = a @ b + x[i:n]@w + x[:,0]@w",
    "@torch.no_grad()",
    "file.py:net file.py:net@v2 package.module:net",
    "me@node-a me@node-a:/data/a@b me@node-a:22 mailto:me@corp.test",
    "2026-01-01T12:30:00+00:00 12:30@node-a",
    "pytorch:24.01@sha256:0123abcd",
    "Did you mean 'batch_size'? Is it http://data.test/a?",
    "max_tokens=4096 tokenizer=gpt2 num_keys=4 passes=two eos_token='</s>' ntoken=33278",
    "sorted(rows, key=len); token = next(words); load(token=args.token); token == 'a'",
    "Unexpected token: expected a name. Missing key: layers.0.weight",
    "--xla_disable_hlo_passes=fusion --xla_enable_a_pass=true",
    "max_split_size_mb:128,expandable_segments:True",
    "Writing needs the token in /home/me/.config/trainmark/server-token.",
]


def test_secrets_are_stripped_and_the_rest_stays():
    assert {text: redact(text) for text in STRIPPED} == STRIPPED


def test_ordinary_text_is_left_alone():
    assert list(map(redact, ORDINARY)) == ORDINARY


def test_a_query_that_chooses_the_data_still_tells_urls_apart():
    queries = "split=all&token=one", "token=two&split=all", "split=small&token=one"
    whole, rotated, small = (redact(f"https://data.test/a?{query}") for query in queries)
    assert whole == rotated != small
    assert re.fullmatch(r"https://data\.test/a\?~\w{4}", whole)


def test_a_value_is_hidden_by_its_name_in_any_field():
    secret = ("token", "hf_token", "apiKey", "DB_PWD", "password", "client_secret", "WANDB_KEY")
    plain = ("max_tokens", "tokenizer", "num_keys", "passes", "sort_key", "eos_token", "bypass")
    found = redacted(replace(CASE, set=dict.fromkeys((*secret, *plain), "words")))
    assert found.set == dict.fromkeys(secret, "***") | dict.fromkeys(plain, "words")
    assert redacted({"a": [{"secret": "b"}]}) == {"a": [{"secret": "***"}]}


def test_a_key_that_may_name_data_is_hidden_but_still_told_apart():
    one, other = (redact(value, "key") for value in ("cifar10", "cifar100"))
    assert one != other
    assert "cifar" not in one + other


def test_no_piece_of_a_random_secret_survives():
    chance = random.Random(0)
    logins = ["https://me:{}@data.test/a", "s3://me:{}@bucket", "me:{}@data.test:21/a"]
    values = ["http://h/a?n=1&token={}", "h.test/a?sig={}&n=1", "A=b;AccountKey={};C=d"]
    frames = ["{}", "cannot open {}: 403", "  open('{}')", '{{"url": "{}"}}', "a\n({})\nb", "u={}"]
    for _ in range(3000):
        form, signs = chance.choice([(logins, "/@:?#%+=!$&*,;~"), (values, "/@:%+-_.")])
        pieces = ["".join(chance.choices("QXZ", k=4)) for _ in range(chance.randint(1, 4))]
        secret = "".join(chance.choice(signs) + piece for piece in pieces)[chance.randint(0, 1) :]
        text = chance.choice(frames).format(chance.choice(form).format(secret))
        assert not set("QXZ") & set(redact(text)), text


def test_redacting_again_changes_nothing():
    chance = random.Random(0)
    pieces = [*":/@?&=;,.'\" \n#~(){}[]", "https://", "s3:/", "token", "a", "b.test", "12", "***"]
    pieces += ["password=", "--token ", "Bearer ", "abcdefgh1", "key"]
    for _ in range(10_000):
        name = chance.choice(["", "", "key", "token"])
        once = redact("".join(chance.choices(pieces, k=chance.randint(1, 20))), name)
        assert redact(once, name) == once


def test_random_paths_are_left_alone():
    chance = random.Random(0)
    for _ in range(2000):
        names = ("".join(chance.choices(f"{string.ascii_letters}@?._- ", k=6)) for _ in range(4))
        path = "/".join(["", *names])
        assert redact(path) == path


@pytest.mark.parametrize(
    "unit",
    ["a", "a:", "a@", "a:b@", "a:b@c.de/", "://", "?a", "a.", "'", " ", "token=", "token: ", "-"],
)
def test_huge_text_is_redacted(unit):
    """A pattern that took quadratic time would need hours here."""
    text = f"x:y@{unit * (200_000 // len(unit))}@? https://me:s3cret@data.test/"
    assert "s3cret" not in redact(text)
