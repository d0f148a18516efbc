"""The page on tracks, in browsers: ordinary slips, the People view and the History."""

import contextlib
import os
import shutil
import socket
import sqlite3
from io import BytesIO
from pathlib import Path

import pytest
from PIL import Image

from experiments.labelling import browser
from experiments.labelling.browser import act
from tma_jax import open_workspace
from tma_jax.data.tables import write_table
from tma_jax.labelling import NotebookLabeller
from tma_jax.storage.store import Store

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")


def actions(site):
    """How many questions have been answered."""
    return len({answer.action for answer in site.held.answers})


def same_for_first(shown):
    return [1] + [-1] * (len(shown) - 2)


def skip_to_candidates(page, count):
    while len(shown := browser.shown(page)) <= count:
        assert shown, f"No question has {count} candidates."
        browser.press(page, "u")


def test_an_old_tab_cannot_answer_in_another_workspace(site, page, copy_site):
    other = copy_site("other")
    site.app = other.app
    browser.press(page, "1s")
    page.wait_for_selector("#error:has-text('Another workspace')")
    assert site.votes() == other.votes() == []
    assert page.is_disabled("#same")


@pytest.mark.parametrize("size", [(1280, 800), (375, 667)])
def test_no_banner_or_question_moves_the_buttons(site, chromium, size):
    page = browser.visit(chromium, site.address, *size)
    before = page.locator("#unsure").bounding_box()
    page.route("**/api/*", lambda route: route.abort())
    browser.press(page, "1s")
    assert page.is_visible("#error")
    assert page.locator("#unsure").bounding_box() == before


def test_a_double_click_or_a_held_key_is_one_answer_but_quick_clicks_all_count(site, page):
    page.dblclick("#unsure")
    browser.settle(page)
    assert actions(site) == 1
    browser.hurry(page)
    for answers, key in enumerate(["Enter", "Space", "u"], 2):
        page.focus("#unsure")
        for _ in range(3):
            page.keyboard.down(key)
            browser.settle(page)
        page.keyboard.up(key)
        browser.settle(page)
        assert actions(site) == answers
    page.hover("#different")
    for clicks in (1, 2, 3):  # As a browser counts clicks that are under half a second apart.
        page.mouse.down(click_count=clicks)
        page.mouse.up(click_count=clicks)
        browser.settle(page)
    assert actions(site) == 7


def test_an_answer_is_taken_while_the_one_before_is_being_saved(site, page):
    with site.held.store.writing():
        for _ in range(2):
            page.keyboard.press("d")
            page.wait_for_timeout(450)
        assert not page.is_visible("#hint")
    browser.settle(page)
    assert actions(site) == 2


def test_one_answer_takes_several_candidates_and_rejects_the_others(site, page):
    browser.hurry(page)
    skip_to_candidates(page, 3)
    before, shown = site.who_is_who(), browser.shown(page)
    earlier = site.votes()
    browser.press(page, "s")
    assert "Click the candidates" in page.inner_text("#hint") and site.votes() == earlier
    page.keyboard.type("13s")
    page.wait_for_selector("#conflict[open], main[aria-busy=false]")
    if page.is_visible("#conflict"):
        page.click("text=Merge anyway")
    browser.settle(page)
    ids = {row.first_image: row.person for row in site.held.tracklets}
    ids |= {x.name: site.who_is_who()[x.tracklet][0] for x in site.held.images}
    assert [ids[name] == ids[shown[0]] for name in shown[1:4]] == [True, False, True]
    assert site.votes()[len(earlier) :] == [1, 1] + [-1] * (len(shown) - 3)
    browser.press(page, "z")
    assert (site.who_is_who(), site.votes(), browser.shown(page)) == (before, earlier, shown)


def test_a_probe_that_is_no_person_leaves_the_count_until_that_is_undone(site, page):
    while page.is_disabled("#nobody"):
        browser.press(page, "u")
    people, first = int(page.inner_text("#people-count")), browser.shown(page)
    browser.press(page, "x")
    assert int(page.inner_text("#people-count")) == people - 1
    assert first[0] not in browser.shown(page)
    browser.press(page, "z")
    assert (int(page.inner_text("#people-count")), browser.shown(page)) == (people, first)


def test_after_a_rotation_only_candidates_on_the_screen_are_rejected(site, page):
    skip_to_candidates(page, 3)
    before, wide = len(site.votes()), browser.shown(page)
    page.set_viewport_size({"width": 400, "height": 700})
    page.wait_for_selector("#candidates figure[hidden]", state="attached")
    browser.settle(page)
    narrow = browser.shown(page)
    for figure in page.locator("main figure:not([hidden])").all():
        box = figure.bounding_box()
        assert box["x"] + box["width"] <= 400 and box["y"] + box["height"] <= 700
    browser.press(page, "n")
    assert len(site.votes()) - before == len(narrow) - 1 < len(wide) - 1


def test_a_picture_that_fails_is_never_judged(site, page):
    probe = browser.shown(page)[0]
    page.route("**/images/*", lambda route: route.abort())
    page.reload()
    page.wait_for_selector("#error:has-text('did not load')")
    browser.press(page, "1s")
    assert site.votes() == []
    (site.folder / "../tracks" / probe).write_bytes(b"another picture")
    page.unroute("**/images/*")
    page.wait_for_selector("#probe img")
    assert probe not in browser.shown(page)
    assert not page.is_visible("#error")


@pytest.mark.parametrize(("keys", "told"), [("1s", "answered already"), ("d", "another tab")])
def test_a_second_tab_is_told_of_the_first_and_undoes_only_its_own(
    site, page, chromium, keys, told
):
    other, shown = browser.visit(chromium, site.address), browser.shown(page)
    assert browser.shown(other) == shown
    browser.press(page, "1s")
    browser.press(other, keys)
    assert told in other.inner_text("#error")
    browser.press(other, "z")
    assert site.votes() == same_for_first(shown)


def test_an_answer_in_a_second_tab_about_another_pair_is_stored(site, page, chromium):
    browser.hurry(page)
    skip_to_candidates(page, 2)
    other, before = browser.visit(chromium, site.address), site.votes()
    page.reload()
    page.wait_for_selector("#probe img")
    browser.settle(page)
    assert browser.shown(other) == browser.shown(page) and len(browser.shown(page)) > 2
    browser.press(page, "1d")
    browser.press(other, "2d")
    assert site.votes() == [*before, -1, -1] and not other.is_visible("#error")


def test_an_answer_whose_reply_is_lost_is_stored_once(site, page):
    first = browser.shown(page)

    def lose_the_reply(route):
        route.fetch()
        route.abort()

    page.route("**/api/answer*", lose_the_reply, times=1)
    page.route("**/api/question*", lambda route: route.abort())
    browser.press(page, "1s")
    assert "Not confirmed" in page.inner_text("#error")
    browser.press(page, "1s")
    assert site.votes() == same_for_first(first)
    browser.press(page, "z")
    assert (site.votes(), browser.shown(page)) == ([], first)


def test_answering_enlarging_undoing_and_correcting(site, page):
    assert page.locator("#probe img").count() == 3
    first, small = browser.shown(page), page.locator("#probe img").first.bounding_box()
    browser.press(page, "1es")
    assert page.locator("#large img").first.bounding_box()["height"] > small["height"]
    page.click("#large >> text=Close")
    page.wait_for_selector("main[aria-busy=true]", state="attached")
    browser.settle(page)
    for key in "dz":
        browser.press(page, key)
    assert (site.votes(), browser.shown(page)) == ([], first)
    for keys in ("1u", "1d", "1u"):
        browser.press(page, keys)
    page.click("text=History")
    act(page, page.locator("article:has(h2)").last.get_by_role("button", name="Different"))
    assert site.votes() == [-1, -1, 0]
    act(page, page.get_by_role("button", name="Withdraw").nth(1))
    assert site.votes() == [-1, 0]
    page.click("text=Finish")
    page.wait_for_selector("#gained:has-text('Your 2 answers and 2 edits')")  # As in the header.


@pytest.mark.skipif(not FIREFOX and not os.environ.get("CI"), reason="Firefox is not on the PATH")
def test_the_main_path_in_firefox(site, tmp_path):
    """Playwright drives only its own build, so this uses Mozilla's driver."""
    pytest.importorskip("telnetlib", reason="Mozilla's driver needs Python 3.12 or older")
    from marionette_driver import Wait
    from marionette_driver.marionette import Marionette

    def found(selector):
        return Wait(firefox, 30).until(lambda _: firefox.find_elements("css selector", selector))[0]

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    firefox = Marionette(port=port, bin=FIREFOX, headless=True, gecko_log=str(tmp_path / "log"))
    try:
        firefox.start_session()
        firefox.navigate(site.address)
        for name, count in [("same", 1), ("different", 2), ("undo", 1)]:
            found("main[aria-busy=false] #candidates figure").click()
            found(f"#{name}").click()
            found("main[aria-busy=false]")
            assert actions(site) == count and site.votes()[0] == 1
        found("a[href='#history']").click()
        found("[data-view=history] article:last-child button:nth-child(3)").click()
        Wait(firefox, 30).until(lambda _: site.votes()[0] == 0)
        found("a[href='#people']").click()
        people = len(site.held.members)
        found("section:not([inert]) .pair .merge").click()
        Wait(firefox, 30).until(lambda _: len(site.held.members) == people - 1)
    finally:
        firefox.cleanup()


def test_people_are_confirmed_named_split_merged_and_erased(site, page):
    def tracks(name):
        people = site.who_is_who().items()
        return {track for track, (n, called) in people if name in (f"person_{n}", called)}

    def find(text):
        with page.expect_response("**/api/people?*"):
            page.fill("[data-view=people] input[type=search]", text)
        return page.locator(f".list article:has(h2 bdi:text-is('{text}'))")

    page.on("dialog", lambda dialog: dialog.accept("<Ann  B>"))
    page.click("nav >> text=People")
    page.locator(".card:not(:has-text('1 track')) a").first.click()
    who = page.locator("article:has-text('Linked by the model') h2 bdi").first.inner_text()
    size = page.locator(".list article").first.locator("figure").count()
    find("person")
    act(page, find(who).locator("button:text-is('Confirm all')"))
    assert len(tracks(who)) == size > 1
    act(page, find(who).locator("button:text-is('Name')"))
    find("Ann")
    whole, ann = tracks("<Ann  B>"), page.locator(".list article").first
    assert ann.locator("h2 bdi").first.inner_text() == "<Ann  B>"
    ann.locator("[name=track]").last.check()
    act(page, ann.locator("button:has-text('Split off')"))
    (leaving,) = whole - tracks("<Ann  B>")
    ann.locator("[name=person]").check()
    find(f"person_{site.who_is_who()[leaving][0]}").locator("[name=person]").check()
    page.click("#chosen .merge")
    assert "You have said that these two are different" in page.inner_text("#conflict[open]")
    act(page, page.get_by_text("Merge anyway"))
    assert tracks("<Ann  B>") >= whole
    assert set(site.votes()) == {1}
    find("Ann")
    act(page, ann.locator("text=Erase"))
    assert not whole & site.who_is_who().keys()
    page.click("nav >> text=Questions")
    page.wait_for_selector("#probe img")


@pytest.mark.parametrize("size", [(1366, 768), (768, 1024)])
def test_enlarging_shows_both_people_and_no_caption_is_cut_off(site, chromium, size):
    page = browser.visit(chromium, site.address, *size)
    fits = "all => all.every(one => one.scrollWidth <= one.clientWidth)"
    assert page.locator("figcaption, figcaption *").evaluate_all(fits)
    browser.press(page, "1e")
    browser.pictures_loaded(page, "#large")
    left, right = (
        figure.locator("img").first.bounding_box() for figure in page.locator("#large figure").all()
    )
    assert 0 <= left["x"] < left["x"] + left["width"] <= right["x"] <= size[0] - right["width"]
    for box in (left, right):
        assert 0.7 * size[1] < box["height"] <= size[1] - box["y"]


def test_an_undo_straight_after_an_answer_counts_and_no_key_is_dropped_silently(site, page):
    first = browser.shown(page)
    page.evaluate("""() => [..."1sdz"].forEach(key => {
        document.dispatchEvent(new KeyboardEvent("keydown", { key }));
        if (key === "d") window.hinted = document.getElementById("hint").innerText;
    })""")
    browser.settle(page)
    assert "not taken" in page.evaluate("window.hinted")
    assert (site.votes(), browser.shown(page)) == ([], first)
    browser.press(page, "z")
    assert "no answer to undo" in page.inner_text("#hint")


def test_nothing_can_be_answered_while_the_server_is_down(site, page):
    first = browser.shown(page)
    page.route("**/api/*", lambda route: route.abort())
    page.wait_for_selector("#error:has-text('does not answer')")
    browser.press(page, "1s")
    assert page.is_disabled("#same") and browser.shown(page) == first
    page.unroute("**/api/*")
    page.wait_for_selector("#same:enabled")
    browser.press(page, "d")
    assert actions(site) == 1


def test_the_complaint_about_a_lost_reply_goes_when_the_server_is_back(page):
    page.route("**/api/*", lambda route: route.abort())
    page.keyboard.press("d")
    page.wait_for_selector("#error:has-text('does not answer')")
    page.unroute("**/api/*")
    page.wait_for_selector("#error", state="hidden")


def test_a_slow_reply_is_shown_and_a_locked_database_is_named(site, page, monkeypatch):
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda file, timeout, uri: connect(file, 1.5, uri=uri))
    with contextlib.closing(connect(site.folder / "workspace.sqlite")) as viewer:
        viewer.execute("BEGIN IMMEDIATE")
        page.keyboard.press("d")
        page.wait_for_selector("#busy:has-text('Saving your answer')")
        page.wait_for_selector("#error:has-text('has locked it')")
    assert "disk" not in page.inner_text("#error") and site.votes() == []


def test_names_stay_text_on_the_page(site, chromium):
    with site.held.store.writing() as records:
        records.put_images(
            [x._replace(track=f"<b id=bold>{x.track}&amp;") for x in site.held.images]
        )
    page = browser.visit(chromium, site.address)
    assert "<b id=bold>" in page.inner_text("#probe figcaption")
    assert not page.locator("#bold").count()


@pytest.mark.parametrize("size", [(640, 400), (683, 310)])  # Two laptops at 200%.
def test_zoomed_in_both_sides_and_the_buttons_are_in_view(site, chromium, size):
    page = browser.visit(chromium, site.address, *size)
    for selector in ("#probe img", "#candidates img", "#same", "#undo"):
        box = page.locator(selector).first.bounding_box()
        assert box["x"] + box["width"] <= size[0] and box["y"] + box["height"] <= size[1]
        assert "img" not in selector or box["height"] > 140  # 280 pixels of the screen
    page.click("#candidates img")
    page.click("#same")
    browser.settle(page)
    assert site.votes()[0] == 1


@pytest.mark.parametrize("view", ["questions", "auditing"])
def test_questions_wait_for_missing_pictures(site, chromium, view, monkeypatch):
    monkeypatch.setattr(Store, "homes", lambda store: [store.folder])  # Not the template's too.
    site.workspace.start_audit()
    away = (site.folder / "../tracks").resolve().rename(site.folder.parent / "away")
    page = chromium.new_page()
    page.goto(f"{site.address}#{view}")
    page.wait_for_selector("#missing:has-text('missing or have changed')")
    assert str(site.folder.parent / "tracks") in page.inner_text("#missing")
    assert not page.is_visible("#done") and page.url.endswith(view)
    away.rename(site.folder.parent / "tracks")
    page.wait_for_selector("#probe img")
    assert not page.is_visible("#missing")


def test_someone_erased_elsewhere_leaves_the_question(site, page):
    probe = browser.shown(page)[0]
    site.elsewhere().erase(probe)
    page.wait_for_selector(f"main figure[title='{probe}']", state="detached", timeout=5000)
    page.wait_for_selector("#probe img")


def test_the_notebook_uses_a_manifests_identities(images, truth, tmp_path):
    ann, bob = sorted(set(truth.values()))[:2]
    rows = [[x, {ann: "Ann", bob: "Bob"}.get(truth[x], "")] for x in sorted(truth, key=truth.get)]
    write_table(images / "some.csv", ["path", "identity"], rows[:10])
    NotebookLabeller(tmp_path / "work", images / "some.csv")
    held = open_workspace(tmp_path / "work").holdings()
    assert {name: len(held.members[n]) for n, name in held.names.items()} == {"Ann": 2, "Bob": 2}


def test_the_notebook_shows_several_frames_of_a_track(template, tmp_path):
    labeller = NotebookLabeller(tmp_path / "work", Path(template, "tracks"))
    picture = Image.open(BytesIO(labeller.widget.children[0].children[0].value))
    assert picture.size == (3 * 120, 320)
