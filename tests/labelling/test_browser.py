import json
import os
import shlex
import urllib.parse

import numpy as np
import pytest

from experiments.labelling import browser
from tests.workspace.made_site import table
from tma_jax import open_workspace
from tma_jax.adaptation import matcher
from tma_jax.data import draw_scene
from tma_jax.progress import silent
from tma_jax.storage import save_model
from tma_jax.video.footage import draw_footage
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


def test_a_video_is_corrected_in_the_overview_and_the_outputs_follow(tma, tmp_path):
    """A strict threshold leaves people with two IDs."""
    footage, work, out = draw_footage(), tmp_path / "work", tmp_path / "ids.csv"
    footage.save(video := tmp_path / "gate.mp4")
    source = ["--video", video, "--boxes", video.with_suffix(".txt"), "--camera", "gate"]
    flags = ["--visit_gap", "1s", "--min_probability", 1, "--render", tmp_path / "ids.mp4"]
    tma("identify", *source, *flags, "--workspace", work, "--out", out)
    held = open_workspace(work).holdings()
    keys = map(tuple, footage.boxes[:, :2].tolist())
    person_at = dict(zip(keys, footage.identities.tolist(), strict=True))
    truth = {x.name: person_at[int(x.time), int(x.track)] for x in held.images}
    first_count = len(table(tmp_path / "ids.people.csv"))
    assert first_count > 14

    def shown(figures):
        return [truth[name] for name in figures.evaluate_all("all => all.map(one => one.title)")]

    with browser.server(work) as (_, address), browser.open_page(address) as page:
        browser.hurry(page)
        browser.open_list(page, "people")
        cards, actions = page.locator(".card:not(.uncounted) figure"), 0
        while len(people := shown(cards)) > len(set(people)):
            pairs = (
                x for x in page.locator(".pair").all() if len(set(shown(x.locator("figure")))) == 1
            )
            if not (target := next(pairs, None)):
                twice = max(people, key=people.count)
                for place in np.flatnonzero(np.equal(people, twice)).tolist():
                    cards.nth(place).locator("img").click()
                    actions += 1
                target = page.locator("#chosen")
            browser.act(page, target.locator(".merge"))
            actions += 1
        assert len(people) == 12 and actions <= 2 * (first_count - 12)
        cards.first.locator("img").click()
        browser.act(page, page.locator("#chosen .dismiss"))
        page.click("nav >> text=Finish")
        page.wait_for_selector("#gained:has-text('now 11 people')")
        tma(*shlex.split(page.inner_text("#command"))[1:])

        ids = {row["identity"] for row in table(out)}
        assert len(table(out)) == len(held.tracklets)
        numbers = np.loadtxt(tmp_path / "ids.gate.txt", int, delimiter=",", usecols=1)
        assert {f"person_{n}" for n in numbers if n < 10**6} == ids
        page.goto((tmp_path / "ids.html").as_uri())
        assert page.inner_text("header h2") == "About 11 people, 11 of them returning, in 22 visits"
        assert "absence of over 1 second" in page.inner_text("header p")
        assert page.get_attribute("header p a", "href") == "ids.mp4"
        assert not page.locator(".plot").count()
        page.click("th >> text=First seen")
        latest_first = page.locator("td:nth-child(4)").all_inner_texts()
        assert latest_first == sorted(latest_first, reverse=True) != sorted(latest_first)
        page.locator("td a").first.click()
        assert page.locator("section:visible h2").first.inner_text() == page.input_value("input")
