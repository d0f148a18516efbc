import json
import os
import urllib.parse

import pytest

from experiments.labelling import browser
from tma_jax import open_workspace
from tma_jax.adaptation import matcher
from tma_jax.data import draw_scene
from tma_jax.progress import silent
from tma_jax.storage import save_model
from tma_jax.workspace.learning import _learning_state

pytestmark = pytest.mark.skipif(
    not browser.chromium() and not os.environ.get("CI"), reason="Chromium is not on the PATH"
)


def test_labelling_through_the_page_survives_a_kill_and_improves_the_model(
    images, truth, folder, tmp_path, tma
):
    draw_scene(100, time=0.6, first_identity=500).save(tmp_path / "test")
    sides = ["--query", tmp_path / "test/cam_a", "--gallery", tmp_path / "test/cam_b", "--json"]
    workspace = open_workspace(folder)
    workspace.add(images)
    held = workspace.holdings()
    save_model(matcher(_learning_state(held.store, held, silent)), tmp_path / "before")
    with (
        browser.server(folder, "--data", images, "--one_to_one") as (process, address),
        browser.open_page(address) as page,
    ):
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        first = browser.shown(page)
        browser.press(page, "n")
        assert browser.answers_given(page) == len(first) - 1
        assert "no model until" in page.inner_text("#notice")
        browser.press(page, "z")
        assert (browser.shown(page), browser.answers_given(page)) == (first, 0)
        browser.answer_until(page, truth, 15)
        given = browser.answers_given(page)
        process.kill()
        process.wait()
        page.wait_for_selector("#error:has-text('does not answer')")
        with browser.server(folder, port=urllib.parse.urlsplit(address).port) as (process, _):
            page.wait_for_selector("#error", state="hidden")
            browser.settle(page)
            assert browser.answers_given(page) == given >= 15
            page.set_viewport_size({"width": 375, "height": 667})
            assert page.evaluate("document.documentElement.scrollWidth") <= 375
            browser.answer_until(page, truth, 300)
            assert page.is_visible("#done")
            assert int(page.inner_text("#people-count")) == 40
            assert "is now 40 people" in page.inner_text("#gained")
            assert f"tma identify --workspace {folder}" in page.inner_text("#command")
            process.terminate()
            assert process.wait() == 0
    assert all(url.startswith(address) for url in requested)
    before, after = (
        json.loads(tma("evaluate", "--model", model, *sides))["rank1"]
        for model in (tmp_path / "before", folder)
    )
    assert after > before + 5
