"""A background fit never keeps a person waiting."""

import signal
import subprocess
import sys
import threading
import time

import pytest

from tests.labelling.test_durability import call
from tests.workspace.made_site import links_are_due
from tma_jax.adaptation import learning
from tma_jax.labelling import updater

# The real command, with a fit that stays inside JAX and never ends.
ENDLESS_FIT = """
import sys, jax
from tma_jax.adaptation import learning
from tma_jax.cli.main import main
from tma_jax.labelling import updater

def update(state, **_):
    print("Fitting", flush=True)
    while True:
        jax.lax.fori_loop(0, 10**8, lambda _, x: jax.numpy.cos(x), 0.0).block_until_ready()

learning.update, updater.LINK_AFTER, updater.FIT_AFTER = update, 0, 0
sys.exit(main())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows sends Ctrl-C to a whole console")
@pytest.mark.parametrize("twice", [False, True])
def test_ctrl_c_during_a_fit_says_so_and_exits_cleanly(copy_site, twice):
    site = copy_site("site")
    folder = site.folder
    command = [sys.executable, "-c", ENDLESS_FIT, "label", f"--workspace={folder}", "--port=0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            address = process.stdout.readline().split()[1]
            body = {"action": "a", "answer": "different", "probe": 1, "candidates": [4]}
            call(address, "answer", body)
            assert "Fitting\n" in process.stdout
            process.send_signal(signal.SIGINT)
            assert "Stopping. Your answers are saved.\n" in process.stderr
            if twice:
                process.send_signal(signal.SIGINT)
            said, errors = process.communicate(timeout=120)
        finally:
            process.kill()
    assert (process.returncode, errors) == (0, "")
    assert twice or "tma identify" in said
    assert site.votes() == [-1]


def test_a_fit_delays_no_edit_gives_way_to_an_answer_and_stops(copy_site, monkeypatch):
    site, fits = copy_site("site"), threading.Semaphore(0)

    def endless_fit(state, progress):
        fits.release()
        for _ in progress(iter(lambda: time.sleep(0.01), 1), "Fitting"):
            pass

    monkeypatch.setattr(updater, "LINK_AFTER", 0)
    monkeypatch.setattr(updater, "FIT_AFTER", 0)
    monkeypatch.setattr(learning, "update", endless_fit)
    with site.updater:
        for action, other in enumerate((4, 7)):
            body = {"action": str(action), "answer": "unsure", "probe": 1, "candidates": [other]}
            site.client.post("/api/answer", json=body)
            assert fits.acquire(timeout=60)
            assert not links_are_due(site.workspace) and not site.updater.notice
        assert site.client.post("/api/people/erase", json={"tracks": [1]}).status_code == 200
    assert not site.updater.is_alive()
