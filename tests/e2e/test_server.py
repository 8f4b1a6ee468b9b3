"""The server, seen from another host."""

import subprocess
import sys

import pytest


@pytest.mark.hosts
def test_reading_on_another_address_needs_the_token(hosts, background):
    flags = ["--host=10.77.0.1", "--token=secret"]
    background("serve", *flags, prefix=hosts.on("alpha"), as_json=False).await_text("the token")
    client = (
        "import http.client\n"
        "for route in ('/', '/?token=secret'):\n"
        "    server = http.client.HTTPConnection('10.77.0.1', 8765)\n"
        "    server.request('GET', route, headers={'Host': 'localhost'})\n"
        "    print(server.getresponse().status)"
    )
    said = subprocess.check_output([*hosts.on("beta"), sys.executable, "-c", client], text=True)
    assert said.split() == ["401", "200"]
