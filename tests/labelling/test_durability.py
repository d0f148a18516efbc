"""Real server processes that are killed, run out of room, or serve two tabs at once."""

import concurrent.futures
import http.client
import itertools
import json
import sys
import time
import urllib.error
import urllib.request

import pytest

from experiments.labelling.browser import server
from tma_jax import open_workspace
from tma_jax.storage import load_model

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def call(address, route, body=None):
    data = body and json.dumps(body).encode()
    request = urllib.request.Request(
        f"{address}api/{route}", data, {"Content-Type": "application/json"}
    )
    with DIRECT.open(request, timeout=60) as response:
        return json.load(response)


def answer_one(address, truth, action):
    question = call(address, "question")["question"]
    probe, other = question["probe"], question["candidates"][0]
    word = "same" if truth[probe["name"]] == truth[other["name"]] else "different"
    body = {"action": action, "answer": word, "probe": probe["id"], "candidates": [other["id"]]}
    call(address, "answer", body)


def wait_for(condition, interval=0.05):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(interval)


def assert_whole(folder, confirmed):
    held = open_workspace(folder).holdings()
    assert set(confirmed) <= {answer.action for answer in held.answers}
    with held.store.reading() as records:
        named = [held.store.model_file(model.number) for model in records.models()]
    for file in {*folder.glob("models/*.npz"), *named}:
        load_model(file)


def test_two_tabs_and_a_kill_lose_nothing_confirmed(folder, images, truth, tma):
    confirmed = []

    def tab(address, name):
        for number in range(800):
            probe = 1 + number // 40 + 20 * (name == "left")
            body = {"answer": "unsure", "probe": probe, "candidates": [41 + number % 40]}
            try:
                call(address, "answer", body | {"action": f"{name}-{number}"})
            except urllib.error.HTTPError:
                raise
            except (OSError, http.client.HTTPException):
                return
            confirmed.append(f"{name}-{number}")

    with (
        server(folder, "--data", images) as (process, address),
        concurrent.futures.ThreadPoolExecutor() as tabs,
    ):
        running = [tabs.submit(tab, address, name) for name in ("left", "right")]
        tma("workspace", "name", "--workspace", folder, "--person", "person_80", "--name", "Ann")
        assert call(address, "people?search=Ann")["total"] == 1
        wait_for(lambda: len(confirmed) > 60)
        process.kill()
        for finished in running:
            finished.result()
    assert {action.split("-")[0] for action in confirmed} == {"left", "right"}
    assert_whole(folder, confirmed)


def test_a_kill_while_a_model_is_written_leaves_none_half_done(folder, images, truth):
    with server(folder, "--data", images) as (process, address):
        for number in range(12):
            answer_one(address, truth, f"a{number}")
        wait_for(lambda: any(folder.glob("models/*")), interval=0)
        process.kill()
    assert_whole(folder, [f"a{number}" for number in range(12)])
    assert open_workspace(folder).model()
    assert not list(folder.glob("models/.*"))


@pytest.mark.skipif(sys.platform != "linux", reason="prlimit is Linux's")
def test_a_full_disk_confirms_nothing_and_recovers(folder, images, truth):
    import resource

    actions, confirmed = map(str, itertools.count()), []

    def answer(count):
        for action in itertools.islice(actions, count):
            answer_one(address, truth, action)
            confirmed.append(action)

    def allow(size):  # Writes past this size fail, as they do on a full disk.
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with server(folder, "--data", images) as (process, address):
        allow(1_000_000)  # Room for answers, but not for a model.
        answer(10)
        wait_for(lambda: "not updated" in call(address, "status")["notice"])
        assert not list(folder.glob("models/*"))
        allow(0)
        with pytest.raises(urllib.error.HTTPError, match="507"):
            answer(1)
        allow(resource.RLIM_INFINITY)
        assert call(address, "status")["answers"] == 10
        answer(1)
        wait_for(lambda: call(address, "status")["model"])
    assert_whole(folder, confirmed)
    assert len(open_workspace(folder).holdings().answers) == 11
