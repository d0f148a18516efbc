import os
import re

import pytest

from experiments.labelling import browser
from tma_jax.data import draw_scene
from tma_jax.evaluation import plots, report
from tma_jax.progress import silent


@pytest.fixture
def model(crops, tma, tmp_path):
    tma("fit", "--data", crops, "--method", "xqda", "--out", tmp_path / "model")
    return ["--model", tmp_path / "model"]


@pytest.mark.skipif(not browser.chromium() and not os.environ.get("CI"), reason="No Chromium")
def test_the_report_is_searched_filtered_and_printed(model, tma, tmp_path):
    draw_scene(30, time=0.6, first_identity=100).save(tmp_path)
    next(tmp_path.glob("cam_a/00107*")).rename(tmp_path / "cam_a/00107  שלום.png")
    for file in tmp_path.glob("cam_b/0012*"):
        file.unlink()
    sides = ["--query", tmp_path / "cam_a", "--gallery", tmp_path / "cam_b", "--layout", "cameras"]
    matches = int(
        re.search(r"(\d+) match", tma("rank", *model, *sides, "--top", 25, "--out", tmp_path))[1]
    )
    text = (tmp_path / "report.html").read_text()
    assert text.count("data:image/jpeg") == 50 and str(tmp_path) not in text
    assert not re.search(r"/\*|<!--|^\s*//", text, re.MULTILINE)
    with browser.launched() as chromium:
        page = chromium.new_page(viewport={"width": 703, "height": 900})  # A4 less its margins
        page.goto((tmp_path / "report.html").as_uri())
        assert "xqda on lomo" in page.inner_text("dl")
        assert page.locator("section:visible").count() == 25
        page.select_option("select", "match")
        assert page.locator("section:visible .chosen").count() == matches > 0
        assert page.locator("section:visible p").first.inner_text().startswith("Match: 001")
        page.select_option("select", "")
        page.fill("input", "שלום")
        assert page.locator("section:visible h2").all_inner_texts() == ["00107  שלום.png"]
        page.fill("input", "")
        page.emulate_media(media="print")
        assert page.locator("section:visible").count() == 30
        assert page.evaluate("document.documentElement.scrollWidth") <= 703


def test_a_report_says_what_it_cuts(crops, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MAX_PICTURES", 2)
    rows = [
        report.Row("name", ["text"], ["match"], [report.Figure(file, ["a"])])
        for file in list(crops.glob("*/*"))[:4]
    ]
    report.write_report(tmp_path / "r.html", "Title", {}, rows, silent)
    assert "first 2 of 4 rows" in (tmp_path / "r.html").read_text()


def test_identify_reports_the_doubtful_people_first(tma, tmp_path):
    draw_scene(40, time=1, shots=2).save_tracks(tmp_path / "day", 2)
    tma(
        "identify",
        "--workspace",
        tmp_path / "w",
        "--data",
        tmp_path / "day",
        "--out",
        tmp_path / "ids.csv",
    )
    text = (tmp_path / "ids.html").read_text()
    own = text.count("<figure") - text.count('<figure class="suggested')
    assert own == len((tmp_path / "ids.csv").read_text().splitlines()) - 1
    found = re.findall(r'data-results="match(,doubtful)?".*?probability of (\d+)', text)
    doubtful, sure = ([int(p) for mark, p in found if bool(mark) == x] for x in (True, False))
    assert [int(p) for _, p in found] == sorted(doubtful) + sorted(sure)
    assert doubtful[0] < 80 <= sure[0] < sure[-1]


def test_odd_paths_and_names(model, tma, tmp_path):
    (tmp_path / "cam1").mkdir()
    draw_scene(4).save(tmp_path / "all")
    for number, file in enumerate(tmp_path.glob("all/*/*")):
        file.rename(tmp_path / os.fsdecode(b"cam1/2026-12-24_18000%d_caf\xe9.png" % number))
    sides = ["--query", tmp_path / "cam1", "--gallery", tmp_path / "all/../cam1"]
    tma("rank", *model, *sides, "--out", tmp_path)
    rows = [line.split(",") for line in (tmp_path / "matches.csv").read_text().splitlines()[1:]]
    assert len(rows) == 8 * 7 and all(row[0] != row[2] for row in rows)
    assert not re.search("[✓✗]", (tmp_path / "report.html").read_text())
    flags = [
        "--workspace",
        tmp_path / "w",
        "--data",
        tmp_path / "cam1",
        "--out",
        tmp_path / "i.csv",
    ]
    assert "not UTF-8" in tma("identify", *flags, fails=True)


def test_the_cmc_is_plotted_in_a_new_folder_and_ends_with_the_gallery(
    model, tma, tmp_path, monkeypatch
):
    draw_scene(6, time=1).save(tmp_path)
    axes, save = [], plots._save
    monkeypatch.setattr(plots, "_save", lambda f, p: (axes.append(f.axes[0]), save(f, p)))
    sides = ["--query", tmp_path / "cam_a", "--gallery", tmp_path / "cam_b"]
    tma("evaluate", *model, *sides, "--plot", tmp_path / "new/cmc.png")
    assert (tmp_path / "new/cmc.png").exists()
    assert axes[0].get_xlim()[1] < 7
