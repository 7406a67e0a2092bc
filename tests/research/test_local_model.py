"""A real model, end to end. Opt in as docs/research.md describes."""

import os
import socket
import subprocess

import pytest

import brierlab
from brierlab.core.http import Http
from support.research import configure, pack_of, roll

PROGRAM, MODEL = os.environ.get("BRIERLAB_LLAMA_SERVER"), os.environ.get("BRIERLAB_GGUF")
# llama.cpp ignores the request's schema, and a model this small needs to be held to one.
GRAMMAR = r'root ::= "{\"probability\": 0." [0-9] [1-9] "}"'


@pytest.mark.skipif(not (PROGRAM and MODEL), reason="set BRIERLAB_LLAMA_SERVER and BRIERLAB_GGUF")
def test_a_local_model_makes_rollouts_that_replay_without_it(workspace):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, pack = f"http://127.0.0.1:{port}", pack_of(workspace, 4)
    recipe = {"stage": "screen", "model": "smollm2", "backend": "local", "max_tokens": 32}
    configure(workspace, concurrency=1, local={"base_url": url}, recipes={"smol": recipe})
    options = f"--host 127.0.0.1 --port {port} -c 2048 -t 1 -np 1 --offline --no-ui".split()
    with subprocess.Popen([PROGRAM, "-m", MODEL, *options, "--grammar", GRAMMAR]) as llama:
        try:
            Http("llama-server", url, attempts=8).get("/health")
            job = roll(workspace, pack, "smol", max_usd=0)
        finally:
            llama.terminate()

    assert (job["made"], job["spent_usd"], job["provenance"]["unverified"]) == (4, 0, 4)
    made = brierlab.rollouts("smol", pack, workspace=workspace)
    print(made[["probability", "input_tokens", "output_tokens"]])
    assert (made["input_tokens"] > 100).all()
    scored = brierlab.backtest("raw:smol", pack, split="all", workspace=workspace).to_dict()
    assert scored["brier"] == pytest.approx(((1 - made["probability"]) ** 2).mean())
