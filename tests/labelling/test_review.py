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
    person.locator("[name=track]").last.check()
    press(page, person, "Split off ticked")
    told = page.inner_text("[data-view=people] .outcome p")
    assert told == f"Split 1 track off person_1, as person_{ids_of(site, 7)[0]}."
    shown = {}
    for number in range(2):
        listing = page.request.get(f"{site.address}api/people?search=person&page={number}")
        for listed in listing.json()["people"]:
            shown |= {track["name"]: listed["id"] for track in listed["tracks"]}
    page.click("nav >> text=Finish")
    page.wait_for_selector(f"#gained:has-text('is now {len(set(shown.values()))} people.')")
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
        ("name", {"tracks": [7], "name": "Ann", "decided": "merge"}, {7}),
        ("erase", {"tracks": [13, 19], "whole": True, "newest": 72}, {13, 19}),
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
    app = create_app(site.workspace, site.updater).test_client()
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
    assert len(set(ids_of(site, 13, 19))) == 2


def test_doubts_are_shown_with_their_fixes_and_timelines(site, visit, tmp_path):
    set_links(site, (1, 3, 0.9), (7, 9, 0.99), (9, 11, 0.6), (13, 15, 0.45))
    site.workspace.identify(tmp_path / "ids.csv")
    page = visit("people")
    report = page.context.browser.new_page()
    report.goto((tmp_path / "ids.html").as_uri())
    assert "3 of these are doubtful" in report.inner_text("header p")
    assert page.locator(".card .doubtful a").all_inner_texts() == [
        f"person_{n}" for n in (7, 13, 15)
    ]
    assert "May be person_15" in report.locator("section").nth(1).locator(".suggested").inner_text()
    page.locator(".pair img").first.click()
    assert enlarged(page) == ["12.png", "14.png"]
    page.click(".card a[href$=person_7]")
    for mixed in (page.locator(".list .item").first, report.locator("section").first):
        assert "person_7" in mixed.locator("h2").inner_text()
        assert "Split off ticked" in mixed.locator("p").inner_text()
        assert "2026-01-05 08:11:00 to 08:11:01" in mixed.locator("figure.doubtful").inner_text()
        marks = [mark.bounding_box() for mark in mixed.locator(".lane i").all()]
        assert marks[2]["x"] - marks[1]["x"] == pytest.approx(marks[1]["x"] - marks[0]["x"], abs=1)
        assert marks[0]["x"] < marks[1]["x"] and marks[0]["y"] < marks[1]["y"]
        assert "2026-01-05 08:10:00" in mixed.locator(".ends").inner_text()
    assert report.locator("figcaption:has-text('track 1041, part')").count() == 2
    page.go_back()
    page.wait_for_selector("section:not([inert]) .pair")


def test_the_likeliest_duplicates_come_first_and_one_key_settles_them(site, visit):
    set_links(site, (1, 3, 0.01), (7, 9, 0.4), (13, 15, 0.2))
    page = visit("people")
    pairs = page.locator(".pair a")
    assert pairs.all_inner_texts() == [f"person_{n}" for n in (7, 9, 13, 15, 1, 3)]
    for key, ids in [("m", [7, 7, 13, 15]), ("z", [7, 9, 13, 15]), ("d", [7, 9, 13, 15])]:
        with page.expect_response("**/api/people?*"):
            page.keyboard.press(key)
        page.wait_for_selector("section[inert]", state="detached")
        assert ids_of(site, 7, 9, 13, 15) == ids
    assert site.votes() == [-1] and pairs.first.inner_text() == "person_13"


def test_each_part_of_a_cut_track_is_named(site, visit):
    page = visit("people")
    find(page, "cam_c track 1041")
    captions = " ".join(page.locator(".list figcaption").all_inner_texts())
    assert sorted(re.findall(r"cam_c track 1041, part (\d) of 2", captions)) == ["1", "2"]


def test_a_merge_does_not_overwrite_a_split_made_meanwhile(site, visit):
    set_links(site)
    site.answer((1, 3, 1), (3, 5, 1))
    page = visit("people")
    for person in ("person_1", "person_7"):
        page.check(f"[name=person][value={person}]")
    site.elsewhere().split([5])
    act(page, page.locator("#chosen .merge"))
    *merged, left = ids_of(site, 1, 3, 7, 5)
    assert len(set(merged)) == 1 and left not in merged
    old_tab = {"tracks": [1, 3, 5]}
    assert page.request.post(f"{site.address}api/people/confirm", data=old_tab).status == 409


def test_a_contradiction_is_explained_and_a_withdrawal_is_undone_after_a_restart(site, visit):
    set_links(site)
    site.answer((1, 3, 1), (3, 5, 1), (1, 5, 1), (7, 9, 0))
    page = visit("history")
    third = page.locator("article:has(h2:text-is('Answer 3'))")
    third.locator("img").first.click()
    assert enlarged(page) == ["00.png", "04.png"]
    press(page, third, "Different")
    told = page.inner_text("[data-view=history] .outcome")
    assert "Answer 2 is overruled. It contradicts answer 3" in told
    overruled = page.locator("article:has(.warning:has-text('Overruled')) h2")
    assert overruled.all_inner_texts() == ["Answer 2"]
    press(page, third, "Withdraw")
    assert site.votes() == [1, 1, 0] and not overruled.count()
    assert page.is_visible("h2:text-is('Answer 4')")
    site.app = create_app(site.elsewhere(), site.updater)
    page = visit("history")
    press(page, page.locator("article:has-text('Withdrew answer 3')"), "Undo")
    assert [(x.number, x.vote) for x in site.held.answers] == [(1, 1), (2, 1), (3, -1), (4, 0)]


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


def test_a_name_in_use_merges_only_after_asking_and_history_undoes_it(site, visit):
    set_links(site)
    site.workspace.name("person_7", "Bob")
    page, before = visit("people"), site.who_is_who()
    page.on("dialog", lambda dialog: dialog.accept("bob"))
    for choice, merged in [("Cancel", before[1]), ("Merge anyway", (7, "Bob"))]:
        find(page, "00.png").get_by_role("button", name="Name").click()
        assert "Bob is the name of person_7" in page.inner_text("#conflict[open]")
        act(page, page.locator("#conflict").get_by_role("button", name=choice))
        assert site.who_is_who()[1] == merged
    browser.open_list(page, "history")
    press(page, page.locator("article:has-text('Merged person_1 and person_7')"), "Undo")
    assert site.who_is_who() == before


def test_a_program_may_still_use_a_name_that_looks_like_an_id(site):
    notes = []
    workspace = open_workspace(site.folder, note=notes.append)
    workspace.name("person_1", "person_7")
    assert workspace.identify()[0].name == "person_7" and "looks like an ID" in notes[0]
    tracks = [n for n, (person, _) in site.who_is_who().items() if person == 7]
    site.client.post("/api/people/erase", json={"tracks": tracks, "whole": True, "newest": 72})
    assert 1 in site.held.members and 7 not in site.held.members


def test_erasing_says_what_will_go_and_shows_that_it_is_busy(site, visit):
    set_links(site, (1, 3, 0.9), (3, 5, 0.9))
    site.workspace.name("person_1", "Ann")
    page, asked = visit("people"), []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept()))
    person = find(page, "Ann")
    person.locator("[name=track]").first.check()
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


def test_erasing_takes_a_persons_new_tracks_but_not_those_merged_in_since(site):
    set_links(site, (1, 3, 0.9))
    body = {"tracks": [1], "whole": True}
    reply = site.client.post("/api/people/erase", json=body | {"newest": 3})
    assert reply.status_code == 409 and len(site.held.images) == 72
    site.client.post("/api/people/erase", json=body | {"newest": 1})
    assert len(site.held.images) == 68


def test_the_page_goes_on_when_everyone_is_erased(site):
    site.answer((1, 3, 1))
    site.workspace.erase_tracks(list(site.held.places))
    for route in ("question", "people", "history", "audit", "audit/question", "status"):
        assert site.client.get(f"/api/{route}").status_code == 200
    assert site.client.get("/api/status").json["people"] == 0


def test_changes_made_elsewhere_appear_and_ticks_stay(site, visit):
    set_links(site, (1, 3, 0.6), (7, 9, 0.7))
    page = visit("people")
    find(page, "person")
    page.locator("figure[title='02.png'] input").check()
    page.check("[name=person][value=person_7]")
    site.elsewhere().name("person_1", "Ann")
    site.elsewhere().erase("person_7")
    page.wait_for_selector("h2:has-text('Ann')", timeout=5000)
    page.wait_for_selector("figure[title='06.png']", state="detached", timeout=5000)
    page.wait_for_selector("#chosen", state="hidden", timeout=5000)
    assert page.locator("figure[title='02.png'] input").is_checked()


def test_a_track_in_view_is_named_and_erased(tmp_path):
    made = made_site.Site(tmp_path)
    made.deliver(made.rows([*range(8)] * 2))
    workspace = made.open()
    client = create_app(workspace, updater.Updater(workspace)).test_client()
    with made.open().live("door") as stream:
        camera = made_site.Camera(made, stream)
        camera.show({1: 50}, 15)
        listing = client.get("/api/people").json
        assert [one["in_view"] for one in listing["people"]] == [True] + [False] * 8
        body = {"tracks": [listing["people"][0]["portrait"]["id"]], "name": "Ann", "whole": True}
        assert listing["people"][0]["id"] in client.post("/api/people/name", json=body).json["said"]
        assert client.get("/api/status").json["people"] == 9
        camera.wait(5)
        camera.show({2: 50}, 15)  # Ann gains a track while the user reads the dialog.
        assert len(workspace.holdings().members) == 9
        body["newest"] = listing["newest"]
        assert client.post("/api/people/erase", json=body).status_code == 200
    assert not client.get("/api/people?search=Ann").json["people"]
    assert len(workspace.holdings().tracklets) == 16


def test_an_object_comes_last_and_is_neither_counted_nor_asked_about(site):
    set_links(site, (1, 3, 0.45))
    path = np.array([[0, 0, 0, 9, 9], [60, 0, 0, 9, 9]], "<f8")
    with site.held.store.writing() as records:
        records.put_tracklet(StoredTracklet(1, kind=OBJECT, start=0, end=60), path)
    last = site.client.get("/api/people?page=9").json["people"][-1]
    assert (last["id"], last["counted"], last["remark"]) == ("person_1", False, "Object")
    state = site.client.get("/api/question").json
    assert not state["question"] and state["status"]["people"] == 36


def test_the_mark_follows_the_probability_in_ids_csv(site):
    set_links(site, (1, 3, 0.9), (3, 5, 0.55), (1, 7, 0.9))
    with site.held.store.writing() as records:  # By looks and times, the linker doubts another.
        records.assign([(5, 1, 0.95), (7, 1, 0.4)], {})
    tracks = site.client.get("/api/people?search=person_1").json["people"][0]["tracks"]
    stated = [x.probability for x in site.workspace.identify() if x.identity == "person_1"]
    assert [track["probability"] for track in tracks] == pytest.approx(stated)
    assert [track["id"] for track in tracks if track["doubtful"]] == [7]


def test_old_messages_are_cleared_on_moving_on(site, visit):
    set_links(site, (1, 3, 0.9), (7, 9, 0.9))
    page, saved = visit("people"), "[data-view=people] .outcome"
    press(page, find(page, "person_1"), "Confirm all")
    assert page.inner_text(saved).startswith("Confirmed 2 tracks of person_1.")
    person = find(page, "person_7")
    assert not page.is_visible(saved)
    press(page, person, "Confirm all")
    press(page, person, "Split off ticked")
    assert "Tick some tracks" in page.inner_text("#error") and not page.is_visible(saved)
    page.click("nav >> text=Questions")
    page.wait_for_selector("#ending:has-text('Nothing more')")
    assert not page.is_visible("#error")
    page.click("nav >> text=Finish")
    page.wait_for_selector("#ending:text-is('Your answers are saved.')")


def test_suspect_answers_are_offered_for_review(site, visit):
    set_links(site)
    site.answer(*((n, n + step, 1) for n in range(1, 67, 6) for step in (2, 4)))
    site.answer((5, 9, 1), (1, 7, -1))
    page = visit("history")
    page.click("text=Review 1 suspect answer")
    page.wait_for_selector(".pager:has-text('1 in all')")
    assert page.locator("article:has-text('Suspect') h2").all_inner_texts() == ["Answer 23"]
    press(page, page.locator("[data-view=history] article"), "Different")
    assert site.votes()[22] == -1 and not page.is_visible("#suspects")


def test_the_advice_to_stop_rests_on_what_the_latest_questions_changed(site, visit):
    def answer(number, word, candidate, view="questions"):
        body = {"action": f"{view}-{number}", "answer": word, "candidates": [candidate]}
        return site.client.post("/api/answer", json=body | {"probe": 1}).json["status"]

    set_links(site, (67, 69, 0.4))
    assert answer(0, "same", 3)["payoff"] == "1 of your last 1 question changed an ID."
    assert answer(1, "same", 5)["gained"].startswith("Your 2 answers and 0 edits led to 2 merges")
    advised = [answer(n, "different", n)["could_stop"] for n in range(7, 39, 2)]
    assert advised == [False] * 15 + [True]  # 35 people call for 17 questions.
    answer(2, "same", 71, "auditing")
    page = visit("people")
    assert page.get_attribute("#stop:visible a >> nth=0", "href") == "#audit"
    assert not answer(3, "same", 65)["could_stop"] or not answer(4, "same", 63)["could_stop"]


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
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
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
    page.go_back()
    assert page.url.endswith("#audit")
    found = site.workspace.audit()
    assert found.precision.value == 36 / 39 and found.people.low <= 12 <= found.people.high
    page.click("#start-audit")
    page.wait_for_selector("#left:has-text('left')")
    page.click("nav a[href='#audit']")
    page.wait_for_selector("#audit-summary:has-text('needs')")
    assert str(found) in page.inner_text("#audit-summary")
    drawn = site.held.book.audit
    page.click("#start-audit")
    assert len(asked) == 1 and site.held.book.audit == drawn
    page.click("nav a[href='#questions']")
    page.wait_for_selector("#left:empty", state="attached")
