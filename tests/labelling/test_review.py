"""Checking and correcting IDs, in the People and History views and in the reports."""

import csv
import re
import sqlite3
import time
import unicodedata

import numpy as np
import pytest
from PIL import Image

from experiments.labelling import browser
from experiments.labelling.browser import act
from tests.workspace import made_site
from tests.workspace.made_site import all_bytes
from tma_jax import open_workspace
from tma_jax.data.scene import draw_look_alikes
from tma_jax.data.tables import write_table
from tma_jax.evaluation.report import Figure, Row, write_report
from tma_jax.identity.merging import connected
from tma_jax.labelling import updater
from tma_jax.labelling.server import create_app
from tma_jax.labelling.summary import Summary
from tma_jax.linking.tracklets import Pairs
from tma_jax.progress import silent
from tma_jax.storage.rows import OBJECT, StoredTracklet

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
    held = workspace.holdings()
    with held.store.writing() as records:
        records.put_images([held.images[-1]._replace(tracklet=72)])
        records.put_tracklet(StoredTracklet(72))
    workspace.link()
    return site


def as_pairs(links):
    table = np.reshape(links, (-1, 3))
    return Pairs(table[:, :2].astype(int), table[:, 2])


def set_links(site, *links):
    """In place of the model's own. Each is two first images and a probability, which the second
    track then has. An ID is the number of its first image."""
    with sqlite3.connect(site.folder / "workspace.sqlite") as connection:
        connection.execute("DELETE FROM issued")
    connection.close()
    made = np.reshape([link[:2] for link in links if link[2] > 0.5], (-1, 2)).astype(int)
    ids = connected(73, *made.T).tolist()
    chances = {b if p > 0.5 else a: max(p, 1 - p) for a, b, p in links}
    rows = [(n, ids[n], chances.get(n, 1.0)) for n in site.held.places]
    with site.held.store.writing() as records:
        records.replace_links(records.links(), as_pairs(links))
        records.assign(rows, {person: person for _, person, _ in rows})


def ids_of(site, *images):
    return [site.who_is_who()[image][0] for image in images]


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


def enlarged(page):
    names = page.locator("#large figure").evaluate_all("all => all.map(one => one.title)")
    page.keyboard.press("Escape")
    return names


def rows(file):
    return list(csv.DictReader(file.read_text(encoding="utf-8-sig").splitlines()))


def test_the_page_the_export_and_ids_csv_agree_after_an_action(site, visit, tmp_path):
    set_links(site, (1, 7, 0.9), *WRONG_LINKS)
    page = visit("people")
    person = find(page, "person_1")
    person.locator("input").last.check()
    press(page, person, "Split off ticked")
    told = page.locator("[data-view=people] .outcome .link").inner_text()
    assert told == f"person_{ids_of(site, 7)[0]}" != "person_1"
    shown = {}
    for number in range(2):
        for listed in page.request.get(f"{site.address}api/people?page={number}").json()["people"]:
            shown |= {track["name"]: listed["id"] for track in listed["tracks"]}
    page.click("nav >> text=Finish")
    page.wait_for_selector(f"#gained:has-text('now there are {len(set(shown.values()))}.')")
    open_workspace(site.folder).export(tmp_path)
    exported = {row["name"]: row["identity"] for row in rows(tmp_path / "identities.csv")}
    open_workspace(site.folder).identify(tmp_path / "ids.csv")
    written = [row["identity"] for row in rows(tmp_path / "ids.csv")]
    assert written == [shown[name] for name in sorted(shown)]
    assert shown.items() <= exported.items()


def test_an_edit_moves_only_the_tracks_that_it_names(site, monkeypatch):
    """Linking would drop these links. In a chain, the tracks at the ends hang on the middle one."""
    monkeypatch.setattr(updater, "LINK_AFTER", 0)
    set_links(site, (1, 7, 0.6), (7, 9, 0.6), (9, 55, 0.6), (55, 61, 0.6), *WRONG_LINKS)
    site.workspace.name("person_1", "Ann")
    edits = [
        ("split", {"tracks": [7]}, {7}),
        ("erase", {"tracks": [55]}, {55}),
        ("name", {"tracks": [7], "name": "Bob"}, {7}),
        ("name", {"tracks": [7], "name": "Ann"}, {7}),
        ("erase", {"tracks": [13, 19], "whole": True}, {13, 19}),
    ]
    with site.updater:
        for action, body, moved in edits:
            before = site.who_is_who()
            assert site.client.post(f"/api/people/{action}", json=body).status_code == 200
            site.client.get("/api/people")  # It would wait for any linking.
            assert {track for track, _ in before.items() - site.who_is_who().items()} == moved
    assert site.who_is_who()[61] == site.who_is_who()[7] == (1, "Ann")


def test_no_view_changes_anything_until_the_page_has_answers(site, monkeypatch):
    monkeypatch.setattr(updater, "LINK_AFTER", 0)
    monkeypatch.setattr(updater, "FIT_AFTER", 0)
    set_links(site, *WRONG_LINKS)
    site.answer((1, 7, -1))  # Another program has left the links and the model outdated.
    before = all_bytes(site.folder)
    app = create_app(site.workspace, Summary(site.workspace), site.updater).test_client()
    with site.updater:
        for route in ("question", "people", "history", "audit", "audit/question", "status"):
            assert app.get(f"/api/{route}").status_code == 200
        time.sleep(0.3)
        assert all_bytes(site.folder) == before
        monkeypatch.setattr(updater, "FIT_AFTER", 1000)
        body = {"action": "a", "answer": "different", "probe": 3, "candidates": [9]}
        assert app.post("/api/answer", json=body).json["status"]["answers"] == 2
        while app.get("/api/status").json["linking"]:
            time.sleep(0.1)
    assert len(set(ids_of(site, 13, 19))) == 2 and (site.folder / "progress.npz").exists()


def test_doubts_lead_with_their_fixes_and_timelines(site, visit, tmp_path):
    set_links(site, (1, 3, 0.9), (7, 9, 0.99), (9, 11, 0.6), (13, 15, 0.45))
    site.workspace.identify(tmp_path / "ids.csv")
    page = visit("people")
    report = page.context.browser.new_page()
    report.goto((tmp_path / "ids.html").as_uri())
    for listed in (page.locator(".list article"), report.locator("section")):
        mixed, unlinked = listed.nth(0), listed.nth(1)
        assert "person_7" in mixed.locator("h2").inner_text()
        assert "Split off ticked" in mixed.locator("p").inner_text()
        assert "2026-01-05 08:11:00 to 08:11:01" in mixed.locator("figure.doubtful").inner_text()
        assert "may be person_15, with a probability of 45%" in unlinked.inner_text()
        assert "May be person_15" in unlinked.locator("figure").nth(1).inner_text()
        marks = [mark.bounding_box() for mark in mixed.locator(".lane i").all()]
        assert marks[2]["x"] - marks[1]["x"] == pytest.approx(marks[1]["x"] - marks[0]["x"], abs=1)
        assert marks[0]["x"] < marks[1]["x"] and marks[0]["y"] < marks[1]["y"]
        assert "2026-01-05 08:10:00" in mixed.locator(".ends").inner_text()
    assert report.locator("figcaption:has-text('track 1041, part')").count() == 2
    press(page, page.locator(".list article").nth(1), "Compare the two")
    assert enlarged(page) == ["12.png", "14.png"]
    press(page, page.locator(".list article").nth(1), "Same person")
    assert site.votes() == [1] and len(set(ids_of(site, 13, 15))) == 1


def test_each_part_of_a_cut_track_is_named(site, visit):
    page = visit("people")
    find(page, "cam_c track 1041")
    captions = " ".join(page.locator(".list figcaption").all_inner_texts())
    assert sorted(re.findall(r"cam_c track 1041, part (\d) of 2", captions)) == ["1", "2"]


def test_a_merge_does_not_overwrite_a_split_made_meanwhile(site, visit):
    set_links(site)
    site.answer((1, 3, 1), (3, 5, 1))
    page = visit("people")
    person = find(page, "00.png")
    press(page, person, "Merge")
    person.locator("figure[title='00.png'] input").check()
    press(page, person, "Split off ticked")
    assert not page.locator("#merging figure[title='00.png']").count()
    press(page, find(page, "06.png"), "Merge")
    left, *merged = ids_of(site, 1, 3, 5, 7)
    assert len(set(merged)) == 1 and left not in merged
    old_tab = {"tracks": [1, 3, 5], "others": [13]}
    assert page.request.post(f"{site.address}api/people/join", data=old_tab).status == 409


def test_a_contradiction_is_explained_and_a_withdrawal_is_undone(site, visit):
    set_links(site)
    site.answer((1, 3, 1), (3, 5, 1), (1, 5, 1))
    page = visit("history")
    outcome = page.locator("[data-view=history] .outcome")
    third = page.locator("article:has(h2:text-is('Answer 3'))")
    third.locator("img").first.click()
    assert enlarged(page) == ["00.png", "04.png"]
    press(page, third, "Different")
    assert "Answer 2 is overruled. It contradicts answer 3" in outcome.inner_text()
    assert page.locator("article:has(.warning:has-text('Overruled')) h2").all_inner_texts() == [
        "Answer 2"
    ]
    press(page, third, "Withdraw")
    assert site.votes() == [1, 1] and not page.locator("article .warning").count()
    press(page, outcome, "Undo")
    assert site.votes() == [1, 1, -1]


def test_an_exact_match_comes_first_in_a_search(site, visit):
    workspace = site.workspace
    set_links(site, (13, 15, 0.6))
    workspace.name("person_3", "Josée")
    workspace.name("person_1", "track 1040 again")
    workspace.name("person_9", unicodedata.normalize("NFD", "José"))
    workspace.name("person_11", "José")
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
    assert "looks like an ID" in page.inner_text("#error") and "Ann" in site.held.names.values()
    press(page, person, "Name")
    assert not any(image.identity for image in site.held.images)


def test_a_program_may_still_use_a_name_that_looks_like_an_id(site):
    notes = []
    workspace = open_workspace(site.folder, note=notes.append)
    workspace.name("person_1", "person_7")
    assert workspace.identify()[0].name == "person_7" and "looks like an ID" in notes[0]
    tracks = [n for n, (person, _) in site.who_is_who().items() if person == 7]
    site.client.post("/api/people/erase", json={"tracks": tracks, "whole": True})
    assert 1 in site.held.members and 7 not in site.held.members


def test_erasing_says_what_will_go_and_shows_that_it_is_busy(site, visit):
    set_links(site, (1, 3, 0.9), (3, 5, 0.9))
    site.workspace.name("person_1", "Ann")
    page, asked = visit("people"), []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept()))
    person = find(page, "Ann")
    person.locator("input").first.check()
    with site.held.store.writing():
        person.get_by_role("button", name="Erase").click()
        page.wait_for_selector("#busy:has-text('Erasing')")
    page.wait_for_selector("section[inert]", state="detached")
    assert "ticked tracks of Ann (person_1): 1 of 3 tracks, with 2 pictures" in asked[0]
    assert [image.id for image in site.held.images] == list(range(3, 73))
    assert site.who_is_who()[5] == (1, "Ann") and not page.is_visible("#busy")


def test_erasing_says_what_the_command_says(site, visit, copy_site, tma):
    twin = copy_site("twin")
    for one in (site, twin):
        one.workspace.identify(one.folder.parent / "ids.csv")
    page = visit("people")
    page.on("dialog", lambda dialog: dialog.accept())
    press(page, find(page, "person_1"), "Erase")
    said = tma("workspace", "erase", "--workspace", twin.folder, "--person", "person_1")
    lines = said.replace(str(twin.folder.parent), str(site.folder.parent)).splitlines()[1:]
    assert page.inner_text(".report").splitlines()[1:] == lines
    assert "00.png" in said and "ids.html" in said


def test_erasing_a_person_who_has_gained_tracks_is_refused(site):
    set_links(site, (1, 3, 0.9))
    reply = site.client.post("/api/people/erase", json={"tracks": [1], "whole": True})
    assert reply.status_code == 409 and len(site.held.images) == 72


def test_the_page_goes_on_when_everyone_is_erased(site):
    site.answer((1, 3, 1))
    site.workspace.erase_tracks(list(site.held.places))
    for route in ("question", "people", "history", "audit", "audit/question", "status"):
        assert site.client.get(f"/api/{route}").status_code == 200
    assert site.client.get("/api/status").json["people"] == 0


def test_changes_made_elsewhere_appear_and_ticks_stay(site, visit):
    set_links(site, (1, 3, 0.6), (7, 9, 0.7))
    page = visit("people")
    page.locator("figure[title='02.png'] input").check()
    site.elsewhere().name("person_1", "Ann")
    site.elsewhere().erase("person_7")
    page.wait_for_selector("h2:has-text('Ann')", timeout=5000)
    page.wait_for_selector("figure[title='06.png']", state="detached", timeout=5000)
    assert page.locator("figure[title='02.png'] input").is_checked()


def test_a_track_in_view_is_named_and_erased(tmp_path):
    made = made_site.Site(tmp_path)
    made.deliver(made.rows([*range(8)] * 2))
    workspace = made.open()
    client = create_app(workspace, Summary(workspace), updater.Updater(workspace)).test_client()
    with made.open().live("door") as stream:
        camera = made_site.Camera(made, stream)
        camera.show({1: 50}, 15)
        (person,) = (x for x in client.get("/api/people").json["people"] if x["in_view"])
        body = {"tracks": [person["tracks"][0]["id"]], "name": "Ann", "whole": True}
        assert client.post("/api/people/name", json=body).json["ids"] == [person["id"]]
        status = client.get("/api/status").json
        assert status["people"] == 9 and "yet to take in" not in status["payoff"]
        assert client.post("/api/people/erase", json=body).status_code == 200
    assert not client.get("/api/people?search=Ann").json["people"]
    assert body["tracks"][0] not in workspace.holdings().places


def test_an_object_comes_last_and_is_neither_counted_nor_asked_about(site):
    set_links(site, (1, 3, 0.45))
    path = np.array([[0, 0, 0, 9, 9], [60, 0, 0, 9, 9]], "<f8")
    with site.held.store.writing() as records:
        records.put_tracklet(StoredTracklet(1, kind=OBJECT, start=0, end=60), path)
    last = site.client.get("/api/people?page=9").json["people"][-1]
    assert last["id"] == "person_1" and last["finding"].startswith("Not counted")
    state = site.client.get("/api/question").json
    assert not state["question"] and "expects 0.0 errors" in state["status"]["payoff"]
    assert [state["status"][key] for key in ("people", "tracks", "settled")] == [36] * 3
    assert "There were 36 people; now there are 36" in state["status"]["gained"]


def test_the_mark_follows_the_probability_in_ids_csv(site):
    set_links(site, (1, 3, 0.9), (3, 5, 0.55), (1, 7, 0.9))
    with site.held.store.writing() as records:  # By looks and times, the linker doubts another.
        records.assign([(5, 1, 0.95), (7, 1, 0.4)], {})
    tracks = site.client.get("/api/people").json["people"][0]["tracks"]
    stated = [x.probability for x in site.workspace.identify() if x.identity == "person_1"]
    assert [track["probability"] for track in tracks] == pytest.approx(stated)
    assert [track["id"] for track in tracks if track["doubtful"]] == [7]


def test_old_messages_are_cleared_on_moving_on(site, visit):
    set_links(site, (1, 3, 0.9), (7, 9, 0.9))
    page, saved = visit("people"), "[data-view=people] .outcome"
    press(page, find(page, "person_1"), "Confirm all")
    assert page.inner_text(saved).startswith("Saved.")
    person = find(page, "person_7")
    assert not page.is_visible(saved)
    press(page, person, "Confirm all")
    press(page, person, "Split off ticked")
    assert "Tick some tracks" in page.inner_text("#error") and not page.is_visible(saved)
    press(page, person, "Merge")
    page.click("nav >> text=Questions")
    page.wait_for_selector("#ending:has-text('Nothing more')")
    assert not page.is_visible("#error")
    page.click("nav >> text=Finish")
    page.wait_for_selector("#ending:text-is('Your answers are saved.')")
    browser.open_list(page, "people")
    assert not page.is_visible("#merging")


def test_suspect_answers_are_offered_for_review(site, visit):
    set_links(site)
    site.answer(*((n, n + step, 1) for n in range(1, 67, 6) for step in (2, 4)))
    site.answer((5, 9, 1), (1, 7, -1))
    page = visit("history")
    page.click("text=Review 1 suspect answer")
    page.wait_for_selector(".pager:has-text('1 in all')")
    assert page.locator("article:has-text('Suspect') h2").all_inner_texts() == ["Answer 23"]
    press(page, page.locator("article"), "Different")
    assert site.votes()[22] == -1 and not page.is_visible("#suspects")


def test_the_advice_to_stop_stands_and_a_setback_is_explained(site):
    def status():
        return site.client.get("/api/status").json

    doubts = [(n, n + 2, 0.6) for n in range(1, 67, 6)]
    set_links(site, *doubts)
    assert status()["payoff"].startswith("More answers still help")
    site.answer(*((a, b, 1) for a, b, _ in doubts))
    assert "You could stop" not in status()["payoff"]  # Linking may find new doubts.
    with site.held.store.writing() as records:
        records.note(linked_evidence=records.book.evidence)
    before = status()
    assert before["payoff"].startswith("You could stop") and not before["notice"]
    with site.held.store.writing() as records:
        records.replace_links(Pairs(), as_pairs([(a, a + 4, 0.4) for a, _, _ in doubts]))
        records.note(linked_at=time.time())
    assert status()["settled"] < before["settled"] and "linked again" in status()["notice"]
    assert status()["payoff"].startswith("You could stop")
    site.workspace.answer(amended={site.held.answers[0].token: None})
    assert status()["payoff"].startswith("More answers still help") and not status()["notice"]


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


def test_an_audit_on_the_page(site, chromium):
    set_links(site, *((n, n + step, 0.9) for n in range(1, 72, 6) for step in (2, 4)), (1, 72, 0.6))
    page = chromium.new_page()
    page.goto(f"{site.address}#audit")
    browser.hurry(page)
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
    found = site.workspace.audit()
    assert found.precision.value == 36 / 39 and found.people.low <= 12 <= found.people.high
    page.click("#start-audit")
    page.wait_for_selector("#left:has-text('left')")
    page.click("nav a[href='#audit']")
    page.wait_for_selector("#audit-summary:has-text('needs')")
    assert str(found) in page.inner_text("#audit-summary")
    page.click("nav a[href='#questions']")
    page.wait_for_selector("#left:empty", state="attached")
