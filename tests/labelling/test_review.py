"""Checking and correcting IDs, in the People and History views and in the reports."""

import csv
import re
import unicodedata

import numpy as np
import pytest
from PIL import Image

from experiments.labelling import browser
from experiments.labelling.browser import act
from tma_jax import open_workspace
from tma_jax.data.scene import draw_look_alikes
from tma_jax.data.tables import write_table
from tma_jax.evaluation.report import Figure, Row, write_report
from tma_jax.identity import Log, Source
from tma_jax.progress import silent
from tma_jax.storage.store import Answer
from tma_jax.workspace import Workspace, records
from tma_jax.workspace.directory import people

MONDAY = 1_767_600_000  # 2026-01-05 08:00:00
WRONG_LINKS = [(13, 19, 0.51), (25, 31, 0.51), (37, 43, 0.51)]  # The next linking drops them.


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """Twelve people pass three cameras. Person p has the images 6p + 1 to 6p + 6, two per camera,
    and the tracks 1030 + p. The last track is cut in two."""
    site, rows = tmp_path_factory.mktemp("dated"), []
    scene = draw_look_alikes(range(12), outfits=12, shots=2, time=0.3, seed=0)
    for number, (image, person, camera) in enumerate(zip(*scene, strict=True)):
        Image.fromarray(image).save(site / f"{number:02d}.png")
        time = MONDAY + 600 * person + 30 * (number % 6 // 2) + number % 2
        rows.append([f"{number:02d}.png", camera, 1030 + person, time])
    write_table(site / "monday.csv", ["path", "camera", "track", "time"], rows)
    workspace = open_workspace(site / "work", give_up=0.001)
    workspace.add(site / "monday.csv")
    last = workspace.session.images[-1]
    workspace.session.store.put_images([last._replace(part=last.id)])
    workspace.session.invalidate()
    workspace.session.prepare()
    return site


def set_links(site, *links):
    """In place of the model's own. Each is two images and a probability."""
    session, (first, second, chance) = site.session, np.reshape(links, (-1, 3)).T
    session.state = session.state.with_guesses(
        Log.of(first - 1, second - 1, 1, Source.GUESS, chance)
    )
    records.store_links(session.store, session.state, session.state.ledger)


def answer(site, *answers):
    site.session.add_answers([Answer(str(one), str(one), *one) for one in answers])


def ids_of(site, *images):
    return site.session.current_ids().identities.identity[np.array(images) - 1].tolist()


@pytest.fixture
def visit(site, chromium):
    def open_view(view):
        page = chromium.new_page(viewport={"width": 1280, "height": 800})
        page.goto(f"{site.address}#{view}")
        browser.hurry(page)
        page.wait_for_selector(f"[data-view={view}]:not([inert]) article")
        return page

    return open_view


def find(page, text):
    """Searches People, and returns the first row."""
    page.evaluate("document.querySelector('.list').replaceChildren()")
    page.fill("[data-view=people] input[type=search]", text)
    page.wait_for_selector(".list article")
    return page.locator(".list article").first


def press(page, within, text):
    act(page, within.get_by_role("button", name=text, exact=True))


def rows(file):
    return list(csv.DictReader(file.read_text(encoding="utf-8-sig").splitlines()))


def test_the_page_the_export_and_ids_csv_agree_after_an_action(site, visit, tmp_path):
    set_links(site, (1, 7, 0.9), *WRONG_LINKS)
    page = visit("people")
    person = find(page, "person_1")
    person.locator("input").last.check()
    press(page, person, "Split off ticked")
    told = page.locator("[data-view=people] .outcome figure b").all_inner_texts()
    assert told and "the model changed the ID of" in page.inner_text(".outcome")
    for text in told:
        before, now = map(int, re.findall(r"\d+", text))
        assert now != before and now in site.session.current_ids().identities.identity
    shown = {}
    for number in range(2):
        for listed in page.request.get(f"{site.address}api/people?page={number}").json()["people"]:
            shown |= {track["name"]: listed["id"] for track in listed["tracks"]}
    page.click("nav >> text=Finish")
    page.wait_for_selector(f"#gained:has-text('now there are {len(set(shown.values()))}.')")
    open_workspace(site.workspace.folder).export(tmp_path)
    exported = {row["name"]: row["identity"] for row in rows(tmp_path / "identities.csv")}
    open_workspace(site.workspace.folder).identify(tmp_path / "ids.csv")
    written = [row["identity"] for row in rows(tmp_path / "ids.csv")]
    assert written == [shown[name] for name in sorted(shown)]
    assert shown.items() <= exported.items()


def test_an_export_links_the_latest_answers_or_says_that_it_cannot(site, tmp_path):
    set_links(site, *WRONG_LINKS)
    answer(site, (1, 7, -1))
    notes = []
    other = open_workspace(site.workspace.folder, note=notes.append)
    with site.session.writing():
        other.export(tmp_path)
    assert "IDs may change" in notes[0]
    other.export(tmp_path / "later")
    early, later = (
        {row["identity"] for row in rows(out / "identities.csv")}
        for out in (tmp_path, tmp_path / "later")
    )
    assert early != later == {track.identity for track in other.identify()}


def test_doubts_lead_with_their_fixes_and_timelines(site, visit, tmp_path):
    set_links(site, (1, 3, 0.9), (7, 9, 0.99), (9, 11, 0.6), (13, 15, 0.45))
    Workspace(site.session).identify(tmp_path / "ids.csv")
    page = visit("people")
    report = page.context.browser.new_page()
    report.goto((tmp_path / "ids.html").as_uri())
    for listed in (page.locator(".list article"), report.locator("section")):
        mixed, unlinked = listed.nth(0), listed.nth(1)
        assert "person_7" in mixed.locator("h2").inner_text()
        assert "Split off ticked" in mixed.locator("p").inner_text()
        assert "2026-01-05 08:11:00 to 08:11:01" in mixed.locator("figure.doubtful").inner_text()
        assert "may be person_15, with a probability of 45%" in unlinked.inner_text()
        marks = [mark.bounding_box() for mark in mixed.locator(".lane i").all()]
        assert marks[2]["x"] - marks[1]["x"] == pytest.approx(marks[1]["x"] - marks[0]["x"], abs=1)
        assert marks[0]["x"] < marks[1]["x"] and marks[0]["y"] < marks[1]["y"]
        assert "2026-01-05 08:10:00" in mixed.locator(".ends").inner_text()
    assert report.locator("figcaption:has-text('track 1041, part')").count() == 2
    press(page, page.locator(".list article").nth(1), "Same person")
    assert site.votes() == [1] and len(set(ids_of(site, 13, 15))) == 1


def test_each_part_of_a_cut_track_is_named(site, visit):
    page = visit("people")
    find(page, "cam_c track 1041")
    captions = " ".join(page.locator(".list figcaption").all_inner_texts())
    assert sorted(re.findall(r"cam_c track 1041, part (\d) of 2", captions)) == ["1", "2"]


def test_a_merge_does_not_overwrite_a_split_made_meanwhile(site, visit):
    answer(site, (1, 3, 1), (3, 5, 1))
    page = visit("people")
    person = find(page, "00.png")
    press(page, person, "Merge")
    person.locator("figure[title='00.png'] input").check()
    press(page, person, "Split off ticked")
    assert not page.locator("#merging figure[title='00.png']").count()
    press(page, find(page, "06.png"), "Merge")
    left, *merged = ids_of(site, 1, 3, 5, 7)
    assert len(set(merged)) == 1 and left not in merged
    old_tab = {"tracks": [1, 3, 5], "rest": [13], "as_shown": True}
    assert page.request.post(f"{site.address}api/people/join", data=old_tab).status == 409


def test_a_contradiction_is_explained_and_a_withdrawal_is_undone(site, visit):
    set_links(site)
    answer(site, (1, 3, 1), (3, 5, 1), (1, 5, 1))
    page = visit("history")
    outcome = page.locator("[data-view=history] .outcome")
    third = page.locator("article:has(h2:text-is('Answer 3'))")
    press(page, third, "Different")
    assert "Answer 2 is overruled. It contradicts answer 3" in outcome.inner_text()
    assert page.locator("article:has(.warning) h2").all_inner_texts() == ["Answer 2"]
    press(page, third, "Withdraw")
    assert site.votes() == [1, 1] and not page.locator("article .warning").count()
    press(page, outcome, "Undo")
    assert site.votes() == [1, 1, -1]


def test_an_exact_match_comes_first_in_a_search(site, visit):
    workspace = Workspace(site.session)
    set_links(site)
    workspace.identify()
    workspace.name("person_3", "Josée")
    workspace.name("person_1", "track 1040 again")
    workspace.name("person_9", unicodedata.normalize("NFD", "José"))
    workspace.name("person_11", "José")
    set_links(site, (13, 15, 0.6))
    page = visit("people")
    for text, person in [("person_1", 1), ("person_11", 9), ("josé", 9), ("Track 1040", 61)]:
        assert find(page, text).locator("h2 bdi").last.inner_text() == f"person_{person}"


def test_a_name_stands_beside_the_id_can_be_removed_and_is_no_id(site, visit):
    page, typed = visit("people"), ["Ann", "person_7", ""]
    page.on("dialog", lambda dialog: dialog.accept(typed.pop(0)))
    person = find(page, "person_1")
    press(page, person, "Name")
    assert person.locator("h2 bdi").all_inner_texts() == ["Ann", "person_1"]
    press(page, person, "Name")
    assert "looks like an ID" in page.inner_text("#error") and "Ann" in people(site.session)
    press(page, person, "Name")
    assert not any(image.identity for image in site.workspace.images())


def test_a_program_may_still_use_a_name_that_looks_like_an_id(site):
    notes = []
    workspace = open_workspace(site.workspace.folder, note=notes.append)
    workspace.name("person_1", "person_7")
    assert workspace.identify()[0].name == "person_7" and "looks like an ID" in notes[0]


def test_erasing_says_what_will_go_and_shows_that_it_is_busy(site, visit):
    set_links(site, (1, 3, 0.9), (3, 5, 0.9))
    Workspace(site.session).name("person_1", "Ann")
    page, asked = visit("people"), []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept()))
    person = find(page, "Ann")
    person.locator("input").first.check()
    with site.session.learning:
        person.get_by_role("button", name="Erase").click()
        page.wait_for_selector("#busy:has-text('Erasing')")
    page.wait_for_selector("section[inert]", state="detached")
    assert "ticked tracks of Ann (person_1): 1 of 3 tracks, with 2 pictures" in asked[0]
    assert [image.id for image in site.workspace.images()] == list(range(3, 73))
    assert "Ann" in people(site.session) and not page.is_visible("#busy")


def test_a_report_puts_the_query_first_and_sorts_by_probability(chromium, tmp_path):
    candidate = Figure(None, ["1.", str(tmp_path / "q42.png")])
    queries = [Row(f"q{n}.png", [""], ["match"], [candidate], 7 * n % 50 / 50) for n in range(50)]
    write_report(tmp_path / "report.html", "Matches", {}, queries, silent)
    assert str(tmp_path) not in (tmp_path / "report.html").read_text()
    page = chromium.new_page()
    page.goto((tmp_path / "report.html").as_uri())
    first = page.locator("section:visible h2").first
    page.select_option("[name=order]", label="Highest probability first")
    assert first.inner_text() == "q7.png"
    page.fill("input", "q42")
    assert first.inner_text() == "q42.png"


def test_an_audit_on_the_page(site, page):
    browser.hurry(page)
    page.click("nav a[href='#audit']")
    page.wait_for_selector("#audit-summary:has-text('no audit')")
    page.click("#start-audit")
    page.wait_for_selector("#left:has-text('left')")
    browser.settle(page)
    first = browser.shown(page)
    browser.press(page, "uz")
    assert browser.shown(page) == first and not site.votes()
    while page.inner_text("#left"):
        people = {int(name[:2]) // 6 for name in browser.shown(page)}
        browser.press(page, "s" if len(people) == 1 else "d")
    page.wait_for_selector("#audit-summary:has-text('90% interval')")
    found = Workspace(site.session).audit()
    assert found.precision.value > 0.8 and found.people.low <= 12 <= found.people.high
    page.click("nav a[href='#questions']")
    page.wait_for_selector("#audit", state="hidden")
