"""Every binary runs here on tiny generated data, in this process, so programs compile once."""

import functools
import importlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
import scipy.io
from absl import flags
from absl.testing import flagsaver
from jax.experimental.compilation_cache import compilation_cache
from matplotlib.layout_engine import ConstrainedLayoutEngine
from PIL import Image

from experiments import common
from experiments.active_learning import few_answers
from experiments.labelling import browser
from experiments.performance import whole_runs
from experiments.persistent_ids import link_pools, link_weights
from experiments.persistent_ids.mot_scores import mot_scores
from experiments.svm_paper import verification
from experiments.tma_paper import departures, projection_head, table_3
from tma_jax import LearnerSettings, TMASettings
from tma_jax.benchmark import Experiment, Protocol, run_benchmark, runner
from tma_jax.data import draw_scene
from tma_jax.features.extractors import _EXTRACTORS, Extractor
from tma_jax.linking.model import Weights, shipped_weights
from tma_jax.selection import SELECTORS
from tma_jax.video.footage import draw_footage

ROOT = Path(__file__).parents[1]
# These need metric-learn or PyTorch, in environments of their own.
ELSEWHERE = ("_worker", "dinov2_reference")
MODULES = [
    file
    for file in sorted((ROOT / "experiments").rglob("*.py"))
    if not file.stem.endswith(("__init__", *ELSEWHERE))
]
NAMES = {file.stem: ".".join(file.relative_to(ROOT).with_suffix("").parts) for file in MODULES}
# Half of them train, and their 32 images just fill the smallest padded shape.
PEOPLE = 32
LOMO = _EXTRACTORS["lomo"]
STAMP = ("format_version", "versions", "device")


def save_market(folder, gallery=8):
    """8 training people in tracks of two images, and 8 test people, under Market-1501's names."""
    parts = {
        "bounding_box_train": draw_scene(8, first_identity=1, shots=2),
        "bounding_box_test": draw_scene(gallery, first_identity=101),
        "query": draw_scene(8, first_identity=101, time=0.2, cameras=1),
        "gt_bbox": draw_scene(8, first_identity=101, time=0.4, cameras=1),
    }
    for part, scene in parts.items():
        (folder / part).mkdir(parents=True)
        cameras = 1 + np.unique(scene.cameras, return_inverse=True)[1]
        for frame, (image, who) in enumerate(zip(scene.images, scene.identities, strict=True)):
            name = f"{who:04d}_c{cameras[frame]}s1_{frame:06d}_00.jpg"
            Image.fromarray(image).save(folder / part / name)


def save_pendigits(folder):
    """In the shape of half of iris, so that `repeated_folds` needs the same programs."""
    rng, digits = np.random.default_rng(0), np.arange(75) % 3
    centres, stored = rng.normal(size=(3, 4)), {"Ytrain": digits, "Ytest": digits}
    stored |= {
        name: (centres[digits] + rng.normal(size=(75, 4)) / 3).T for name in ("Xtrain", "Xtest")
    }
    folder.mkdir()
    scipy.io.savemat(folder / "PenDigits.mat", stored)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """VIPeR and PRID450S are the same pictures, so each finds the other's remembered runs."""
    folder, scene = tmp_path_factory.mktemp("experiments"), draw_scene(PEOPLE)
    for name in common.PAIR:
        scene.save(folder / name)
    save_market(folder / "market")
    save_pendigits(folder / "pendigits")
    (folder / "runs").mkdir()
    return folder


@pytest.fixture
def process_restored(monkeypatch):
    """Binaries own their process, so some move or turn off the caches that later tests need."""
    monkeypatch.setenv("TMA_CACHE", os.environ["TMA_CACHE"])
    monkeypatch.setattr(jax, "clear_caches", lambda: None)
    names = ("jax_enable_compilation_cache", "jax_compilation_cache_dir")
    before = {name: jax.config.values[name] for name in names}
    yield
    for name, value in before.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()


def stripe_colours(images):
    stripes = images[:, 16:116, 18:30].reshape(len(images), 5, -1, 3).mean(axis=2, dtype="f4")
    return np.log1p(stripes).reshape(len(images), -1) / 4 - 1


@pytest.fixture
def shortcuts(monkeypatch):
    """Descriptors and the layout of plots would take most of the time, and are tested elsewhere."""
    for name in ("lomo", "lomo_plain", "dinov2"):
        monkeypatch.setitem(_EXTRACTORS, name, Extractor((128, 48), 15, stripe_colours, "colours"))
    monkeypatch.setattr(ConstrainedLayoutEngine, "execute", lambda *_: None)


def binary_of(test_name):
    return test_name.removeprefix("test_").split("__")[0]


def not_finite(constant):
    pytest.fail(f"A result is {constant}.")


@pytest.fixture
def binary(request, data, tmp_path, monkeypatch, process_restored, shortcuts):
    """Runs the binary that test_NAME or test_NAME__CASE names, with these flags and constants.

    Returns what it wrote, by file name: each JSON file's content, and each plot's pixels.
    """
    module = importlib.import_module(NAMES[binary_of(request.node.originalname)])
    (out := tmp_path / "out").mkdir()
    (out / "runs").symlink_to(data / "runs")

    def run(*words, **constants):
        for name, value in constants.items():
            monkeypatch.setattr(module, name, value)
        usual = [f"--data_root={data}", f"--out={out}", "--trials=1"]
        monkeypatch.setattr(sys, "argv", [module.__file__, *usual, *words])
        with flagsaver.flagsaver(), pytest.raises(SystemExit) as ended:
            common.launch(module.run)
        assert ended.value.code == 0
        written = {file.name: np.asarray(Image.open(file)) for file in out.glob("*.png")}
        assert all(np.ptp(pixels) for pixels in written.values())
        assert bool(written) == any(out.glob("*.json")), "Results come with a plot."
        for file in out.glob("*.json"):
            content = json.loads(file.read_text(), parse_constant=not_finite)
            written[file.name] = {key: content[key] for key in content if key not in STAMP}
        return written

    return run


@pytest.fixture
def market(data):
    return f"--market={data / 'market'}"


def runs_of(written, name, chance=200 / PEOPLE):
    """The runs of one `common.report`, of which the best must be far above chance."""
    runs = written[f"{name}.json"]["runs"]
    assert f"{name}.png" in written
    for stages in runs.values():
        assert all(0 <= s["rank1"] <= s["rank10"] <= 100 and s["map"] > 0 for s in stages)
    assert max(stages[-1]["rank1"] for stages in runs.values()) > 3 * chance
    return runs


def answers(stages):
    return [stage["answers"] for stage in stages]


def test_every_binary_imports():
    statement = f"import {', '.join(NAMES.values())}"
    subprocess.run([sys.executable, "-c", statement], cwd=ROOT, check=True)


def test_the_index_lists_every_file_and_help_lists_the_flags():
    index = (ROOT / "experiments/README.md").read_text()
    assert not [file.stem for file in MODULES if f"`{file.stem}`" not in index]
    command = [sys.executable, "-m", "experiments.tma_paper.table_3", "--help"]
    shown = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert all(f"--{flag}:" in shown for flag in ("data_root", "market", "trials", "out", "rows"))


def test_tables_1_2(binary, capsys):
    written = binary()
    assert re.search(r"dominant sets +4 of 4 .* 41.46 \(20.32%\)", capsys.readouterr().out)
    assert len(written["table_1.json"]["comparisons"]) == 9
    for table in ("table_1", "table_2"):
        runs = runs_of(written, table)
        assert len(runs) == 10
        sets, random = (runs[f"TMA, {x}"][-1] for x in ("dominant sets", "as many random pairs"))
        assert sets["answers"] == random["answers"] < runs["TMA, all pairs"][-1]["answers"]


def test_table_3(binary, market):
    runs = runs_of(binary(market), "table_3", chance=100 / 8)
    assert list(runs) == list(table_3.RUNS)
    assert runs["best_first"][-1]["answers"] < runs["all_pairs"][-1]["answers"]


def test_table_4(binary):
    runs = runs_of(binary(), "table_4")
    assert [len(stages) for stages in runs.values()] == [1, 1, 1, 1, 1, 4, 1]


def test_table_5(binary):
    runs = runs_of(binary(EPSILONS=[0.5, 0.01]), "table_5")
    assert list(runs) == ["ε = 0.5", "ε = 0.01"]
    assert all(answers(stages)[0] < answers(stages)[-1] for stages in runs.values())


def test_table_6(binary):
    runs = runs_of(binary(), "table_6")
    assert [stages[-1]["labelled_percent"] for stages in runs.values()] == [100] * 4 + [6.25] * 2


def test_figure_4(binary):
    runs = runs_of(binary(), "figure_4")
    assert list(runs) == ["similarity", "dissimilarity", "both"]
    assert len({stages[-1]["map"] for stages in runs.values()}) == 3


def test_figure_5(binary):
    asked = {name: answers(run)[-1] for name, run in runs_of(binary(), "figure_5").items()}
    assert asked["unsupervised"] == asked["semi_supervised"]  # Only the first batch is labelled.
    assert asked["unsupervised"] < asked["dominant_sets"] < asked["supervised"]


def test_sparsity(binary):
    written = binary(PAIR=["viper"], EPOCHS=[20, 60])
    assert len(runs_of(written, "sparsity_viper")) == 4
    stopped = [name for name in runs_of(written, "sparsity_path_viper") if "epochs" in name]
    early, late = (int(name.split()[2]) for name in stopped)
    assert early > late > 0 and "sparsity.png" in written


def test_label_noise(binary):
    runs = runs_of(binary(PERCENTS=[0, 95]), "label_noise")
    assert runs["95% wrong"][-1]["map"] < runs["0% wrong"][-1]["map"]


def test_label_noise__market(binary, tmp_path):
    save_market(market := tmp_path / "market", gallery=PEOPLE + 2)
    sizes = {"PERCENTS": [0], "COMPARED": [], "MARKET_FLAGS": {}, "MARKET_PEOPLE": PEOPLE}
    written = binary(f"--market={market}", **sizes)
    doubted, trusted = runs_of(written, "label_noise_market").values()
    assert doubted[-1]["queries"] == PEOPLE / 2 and doubted[-1]["map"] == trusted[-1]["map"]


def test_pure_path(binary):
    found = binary()["pure_path.json"]
    assert found["pure"] == found["fit"] and found["fit"][0] > 3 * 200 / PEOPLE


def test_projection_head(binary):
    written = binary(PAIR=["viper"], OUTPUTS=3, STEPS=100, LEARNING_RATES=[0.02])
    runs = runs_of(written, "projection_head_viper")
    assert len({stages[-1]["map"] for stages in runs.values()}) == 4


def test_a_head_trained_through_tma_keeps_the_telling_features(rng, monkeypatch):
    monkeypatch.setattr(projection_head, "OUTPUTS", 4)
    # The head starts on the first four features, which are noise.
    inputs = np.c_[rng.normal(size=(120, 4)), rng.normal(size=(60, 4)).repeat(2, axis=0)]
    head = projection_head.trained_head(
        inputs, jax.random.key(0), 0.03, projection_head.through_tma
    )
    assert np.linalg.norm(head[4:]) > 2 * np.linalg.norm(head[:4])


def test_departures(binary):
    runs = runs_of(binary(), "departures")
    assert list(runs) == list(departures.RUNS)
    assert runs["as printed"][-1]["map"] < runs["defaults"][-1]["map"]


def test_paper(binary):
    """Each of its parts has run above."""
    parts = [file.stem for file in MODULES if file.stem.startswith(("table", "figure"))]
    parts += ["sparsity", "label_noise", "departures"]
    ran = []
    binary(**{name: SimpleNamespace(run=functools.partial(ran.append, name)) for name in parts})
    assert sorted(ran) == sorted(parts)


def test_every_selector(binary):
    runs = runs_of(binary(PAIR=["viper"]), "selectors_viper")
    assert set(runs) == set(SELECTORS) - {"all"} | {"best_first, cold start"}


def test_few_answers(binary):
    runs = runs_of(binary(PAIR=["viper"]), "few_answers_viper")
    assert list(runs) == list(few_answers.RUNS)
    assert runs["one-to-one"][-1]["answers"] < runs["all pairs"][-1]["answers"] / 4


def test_features(binary):
    runs = runs_of(binary(), "features")
    assert [stages[-1]["labelled_percent"] == 100 for stages in runs.values()] == [True, False] * 2


def test_market_tracks(binary, market):
    clean, noisy, labelled = runs_of(binary(market), "market_tracks", chance=100 / 8).values()
    for before, after in (clean, noisy):
        assert before["answers"] == 0 < after["answers"] < labelled[-1]["answers"]
    assert clean[-1]["f1"] >= clean[0]["f1"]


def test_tuning__market(binary, market):
    written = binary(market)
    runs = runs_of(written, "tuning_market", chance=100 / 8)
    tuned = [["tuning_seconds" in stage for stage in stages] for stages in runs.values()]
    assert tuned == [[False, False], [True], [True, True]]
    assert "tuning.png" in written


def test_open_set(binary):
    rows = binary(PEOPLE=PEOPLE, TRAINING=16, ABSENT=4, UNQUERIED=2)["open_set.json"]
    assert len(rows) == 4
    for row in rows.values():
        assert 0.3 < row["true_rate"] <= 10 / 14  # 4 of the 14 queries have no right candidate.
        assert (row["absent_right"] is None) == (row["absent_a_trial"] == 0)


def test_stream(binary):
    found = binary(BATCHES=10, PEOPLE=2, BOUND=32, TEST_PEOPLE=16)["stream.json"]
    assert len(found["seconds"]) == len(found["megabytes"]) == 10
    assert found["answers"] > 0
    assert min(found["bounded_rank1"], found["unbounded_rank1"]) > 3 * 100 / 16


def test_accelerator(binary, market):
    solver = TMASettings(solver="stochastic", epochs=2)
    parts = (f"--measures={name}" for name in ("sweep", "first_stage", "identify"))
    written = binary(market, *parts, "--grid_side=2", BATCHES=1, PAPERS_SOLVER=solver)
    sweep, first_stage, identify = written["accelerator.json"]["rows"].values()
    assert sweep["settings"] == 4
    assert min(sweep["best_rank1"], first_stage["rank1"]) > 3 * 200 / PEOPLE
    assert 0 < identify["seconds_to_ids"] <= identify["seconds"]


def test_svm_learners(binary):
    rows = binary(SVM_METHODS=["doublet_svm"])["svm_learners.json"]
    assert len(rows) == 4
    assert all(row["error"] < 30 for row in rows.values())
    ours, theirs = (rows[f"{name}, C = 1"]["objective"] for name in ("doublet_svm", "libsvm"))
    assert ours == pytest.approx(theirs, rel=0.02)


def test_verification(binary):
    def as_pairs(triplets, every_pair=verification.as_pairs):
        """Always as many, since each count is a program to compile."""
        pairs, same = every_pair(triplets)
        some = np.c_[np.flatnonzero(same > 0)[:14], np.flatnonzero(same < 0)[:14]].ravel()
        return pairs[some], same[some]

    sizes = {"_FOLDS": 2, "_WIDTH": 4, "_DIGITS": 2 * PEOPLE, "_COSTS": {"C": [1.0]}}
    # They take the same input, and `repeated_folds` runs their solvers.
    alike = dict.fromkeys(["PCMLPairs", "NCMLPairs"], verification.DoubletSVMPairs)
    rows = binary(as_pairs=as_pairs, **sizes, **alike)["verification.json"]
    assert len(rows) == 2 * 5
    assert all(len(row["eer"]) == 2 and np.mean(row["auc"]) > 55 for row in rows.values())


def test_repeated_folds(binary):
    errors = binary(DATASETS=["iris"], FOLDS=2, REPEATS=1)["repeated_folds.json"]["iris"]
    assert len(errors) == 8
    assert all(len(folds) == 2 and max(folds) < 20 for folds in errors.values())


def two_seconds(function, *arguments):
    function(*arguments)
    return {"seconds": 2.0}


def test_solver_sizes(binary):
    rows = binary(SIZES=[32], _WIDTH=8, STEPS=500, timed=two_seconds)["solver_sizes.json"]
    # Both reach the goal, and longer steps do so in well under all of the epochs.
    assert 0 < rows["32"]["batch"] < 1 and 0 < rows["32"]["stochastic"] < 2


def test_speed(binary):
    found = binary(
        "--nowhole_runs",  # They have a test of their own.
        timed=two_seconds,
        PRODUCT_SIDE=32,
        SUMMED=1 << 14,
        EPOCH_SHAPE=(32, 31),
        BASELINE_STEPS=20,
        EPOCH_STEPS=[20],
        BATCH_SHAPES=[(32, 32)],
        QUERIES=8,
        GALLERY=64,
        VECTOR_WIDTH=8,
        DRAWN_PEOPLE=1,
        PROBES=[8],
        FIT_SIZES=[20, 30],
        FIT_WIDTH=32,
    )["speed.json"]
    assert len(found["rows"]) == 6
    # At two seconds for 2 x 32³ operations, ten epochs of 14 x 32³ each would take 140.
    epochs = found["rows"]["10 full-batch epochs, n = 32, d = 32"]
    assert epochs["share_of_floor"] == pytest.approx(140 / 2)
    assert found["rows"]["Stochastic epoch, T = 20"]["largest_difference"] < 1e-4
    assert [len(values) for values in found["scaling"].values()] == [2, 2, 2]


def test_whole_runs_in_miniature_beat_euclidean_distance(people):
    def samples(count, cameras, parts):
        features, identities, seen_by = people(count, cameras=cameras)
        labels = (x.astype(str) for x in (identities, identities, seen_by))
        return whole_runs.Samples(*labels, parts(identities, seen_by), features=features)

    viper = samples(96, 2, lambda who, _: np.full(len(who), ""))
    market = samples(
        96, 3, lambda who, at: np.where(who < 48, "train", np.where(at, "gallery", "query"))
    )
    plain = Experiment(learner=LearnerSettings("euclidean"), protocol=Protocol(1))
    floors = [run_benchmark(x, plain)["stages"][0]["rank1"] for x in [viper] * 3 + [market]]
    rows = dict(whole_runs.whole_runs(viper, market, trials=1))
    for row, floor in zip(rows.values(), floors, strict=True):
        assert row["rank1"] > floor + 15


def test_a_remembered_run_is_used_only_for_the_same_data(people, tmp_path, monkeypatch):
    runs, run_trial = [], runner._run_trial
    monkeypatch.setattr(runner, "_run_trial", lambda *a, **k: runs.append(1) or run_trial(*a, **k))
    flags.FLAGS.mark_as_parsed()
    with flagsaver.flagsaver(out=str(tmp_path), trials=1):
        for seed in (0, 0, 1):
            features, identities, _ = people(20, seed=seed)
            np.savez(tmp_path / "f.npz", features=features, identity=identities)
            common.benchmark(str(tmp_path / "f.npz"), method="xqda")
    assert len(runs) == 2


def test_sites(binary):
    rows = binary("--only=^Vectors.*, (1|2|5|9)$")["sites.json"]["rows"]
    assert len(rows) == 8
    for name in [name for name in rows if "2 tracks" in name]:
        assert rows.pop(name)["least_probability"] < 0.8  # Two tracks alone cannot be judged.
    for name, row in rows.items():
        assert row["f1"] > 0.95 and row["precision"] > 0.93, name
    assert rows["Vectors: a regular, 100 visitors, 1"]["ids"] >= 99
    assert rows["Vectors: other light on day 2, 2"]["average_linkage"] < 0.8


@pytest.fixture
def ward(tmp_path):
    (ward := tmp_path / "ward").mkdir()
    for number, (image, who, camera) in enumerate(zip(*draw_scene(16, shots=4), strict=True)):
        Image.fromarray(image).save(ward / f"{who:04d}{ord(camera[-1]):04d}{number:04d}.png")
    return ward


def test_photo_search(binary, ward):
    row = binary(f"--ward={ward}")["photo_search.json"]["WARD"]
    assert 0 < row["present"] < row["photos"] and row["rank1"] > 0.5


def test_audit(binary, ward):
    row = binary(f"--ward={ward}", AUDITS=3)["audit.json"]["WARD"]
    assert row["precision_covered"] > 0.5 and abs(row["people_estimate"] - row["people"]) < 4


def test_stopping(binary, ward):
    row = binary(f"--ward={ward}")["stopping.json"]["WARD"]
    assert 0 < row["questions"][1] <= row["questions"][2] and row["f1"][-1] >= row["f1"][0]


def test_linking(binary, ward):
    rows = binary(f"--ward={ward}", ANSWERS=4)["linking.json"]["WARD"]
    assert len(rows) == 7
    assert rows["4 answers, best_first"]["f1"] >= rows["Default"]["f1"] > 0.5
    assert rows["second day"]["repaired"] <= rows["second day"]["wrong_pairs"]


def test_site_tuning__by_min_link(binary, market):
    rows = binary(market, "--min_links=0.8")["site_tuning.json"]
    assert rows["Links of 0.8 and up"]["f1"] == rows["LOMO"]["f1"] > 0.3  # Too few to tune.


def test_site_tuning(binary, market):
    rows = binary(market, ANSWERS=4)["site_tuning.json"]
    assert rows["Tuned, with answers"]["f1"] >= rows["LOMO and DINOv2"]["f1"] > 0.3


@pytest.fixture
def sequences(data, tmp_path):
    """The flag for generated footage with its truth. The tracker's file goes into `data`."""
    footage, truth, sequence = draw_footage(), draw_footage(tidy=True), tmp_path / "sequences/gate"
    for folder in (sequence / "gt", sequence / "img1", data / "tracked"):
        folder.mkdir(parents=True, exist_ok=True)
    (sequence / "seqinfo.ini").write_text("[Sequence]\nframeRate=10")
    for number, frame in enumerate(footage.frames, 1):
        frame.save(sequence / f"img1/{number:03d}.jpg", quality=95)
    np.savetxt(data / "tracked/gate.untidy.txt", footage.boxes, "%d", ",")
    rows = np.c_[truth.boxes, np.ones((len(truth.boxes), 2))]
    rows[:, 1] = truth.identities + 1
    np.savetxt(sequence / "gt/gt.txt", rows, "%d", ",")
    return f"--sequences={sequence.parent}"


def test_mot_scores_on_a_case_that_can_be_counted():
    truth = np.array([[frame, 1, 0, 0, 10, 20] for frame in range(1, 11)], float)
    found = np.vstack([truth, [1, 1, 1, 1, 8, 18]])  # A second box on the person is a false one.
    found[6:10, 1] = 2
    scores = mot_scores(truth, found)
    assert scores["idf1"] == pytest.approx(100 * 2 * 6 / (10 + 11))
    assert scores["hota"] == pytest.approx(100 * (10 / 11 * (0.6**2 + 0.4**2)) ** 0.5)


def test_tracked(binary, sequences, monkeypatch):
    monkeypatch.setitem(_EXTRACTORS, "lomo", LOMO)
    row = binary(sequences, "--files=tracked", "--offsets=0", "--parts=commands,restart")
    row = row["tracked.json"]["files"]["gate.untidy"]
    assert (row["tracker"]["people"], row["commands"]["people"], row["truth"]["people"]) == (
        28,
        12,
        12,
    )
    assert row["tracker"]["idf1"] < 50 and row["live"]["idf1"] > 65 and row["commands"]["idf1"] > 85
    assert row["commands"]["hota"] > row["tracker"]["hota"] + 15 and row["restart"]["same_id"] > 90


def test_tracked__perfect(binary, sequences, monkeypatch):
    monkeypatch.setitem(_EXTRACTORS, "lomo", LOMO)
    means = binary(sequences, "--files=perfect", "--parts=commands")["tracked.json"]["means"]
    assert means["perfect"]["tracker"]["idf1"] == 100
    assert means["perfect"]["commands"]["largest_loss"] < 2


def test_true_count(binary, sequences, monkeypatch):
    monkeypatch.setitem(_EXTRACTORS, "lomo", LOMO)
    row = binary(sequences, "--videos=gate.untidy", QUESTIONS=3)["true_count.json"]["gate.untidy"]
    assert row["true"] == row["after_all_questions"] == row["after_overview"] == 12


def test_video_cost(binary, sequences):
    rows = binary(sequences, "--clip=gate.untidy", "--minutes=0.4")["video_cost.json"]
    decoding, crops, identify = rows.values()
    assert 0 < decoding["cpu_seconds"] < min(crops["cpu_seconds"], identify["cpu_seconds"])
    assert decoding["gibibytes"] < identify["gibibytes"] / 2


def test_link_weights(binary, market, tmp_path):
    def as_grids(rows, _):
        return rows.reshape(len(rows), 5, 3)

    def draw_few(_, **scene):
        return draw_scene(4, **scene)

    def drawn_people(*_, **scene):
        return link_pools.drawn_people(6, 2, 2, **scene)

    def shipped_projection(_):
        return lambda grids: grids.reshape(len(grids), -1)[:, :10]

    sizes = {"REGIONS": 4, "CHANNELS": 3, "WIDTH": 10, "TURNS": 2, "STEPS": 300}
    stand_ins = {"as_grids": as_grids, "drawn_people": drawn_people, "draw_scene": draw_few}
    stand_ins["shipped_projection"] = shipped_projection
    binary(market, "--pools=30", "--projections", **stand_ins, **sizes)
    assert np.load(tmp_path / "out/lomo_projection.npz")["whitening"].shape == (12, 10)
    fitted = Weights(**np.load(tmp_path / "out/weights.npz"))
    assert jax.tree.map(np.shape, fitted) == jax.tree.map(np.shape, shipped_weights())
    pool = link_pools.gaussian_people(np.random.default_rng(0), 20)
    assert link_weights.link_pool(fitted, pool.site(False), np.random.default_rng(0))[0] > 0.8


def test_live_speed(binary, monkeypatch):
    monkeypatch.setitem(_EXTRACTORS, "lomo", LOMO)
    rows = binary(KNOWN_PEOPLE=30, CROWD_SECONDS=1, LONG_SECONDS=6)["live_speed.json"]
    assert 0 < rows["crowd"]["p99_ms"] <= rows["crowd"]["longest_ms"]
    assert rows["crowd"]["unshared_ids"] >= 0.9 * rows["crowd"]["tracks"] >= 18
    assert rows["hour"]["megabytes_at_the_end"] > 50


def test_workspace_cost(binary):
    rows = binary("--costs=edits,render", TRACKS=20, SIZE=(384, 160))["workspace_cost.json"]
    assert list(rows["edits"]) == ["split, ours", "name, ours", "erase, ours"]
    assert list(rows["render"]) == ["decode and encode", "render"]


def test_months(binary):
    rows = binary("--days=3", QUIET=(8, 3, 6, 1), BUSY=(10, 2, 10, 2))["months.json"]
    assert rows["quiet, day 3"]["ids_of_regulars"] == 8
    assert rows["busy, day 3"]["tracks"] == 120 and abs(rows["busy, day 3"]["ids"] - 40) <= 2


def test_many_tracks(binary):
    rows = binary("--sizes=8", _LATER=8)["many_tracks.json"]
    assert list(rows) == ["8 tracks", "8 more after 8"]
    assert all(0.1 < row["gibibytes"] < 8 for row in rows.values())


@pytest.mark.skipif(not browser.chromium(), reason="Chromium is not on the PATH")
def test_labelling_page(binary):
    row = binary("--part=latency", "--tracks=24", KEYS=2, PAUSE=0)["page_latency.json"]
    assert row["questions_stored"] == 2


def test_labelling_page__replies(binary):
    row = binary("--part=replies", "--tracks=30", WRITES=1)["page_replies.json"]
    assert {name.split("_")[0] for name in row} == {"status", "question", "people"}
