"""Wrote the folder version_4: workspace 4, adapter 4 and tracklets.json 1.

Kept to show what the files hold. Run it from the repository's root, with `python -m`.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from tma_jax.cleaning.extents import Extent, write_extents

import tma_jax
from tests.workspace.made_site import Camera, Site

FOLDER = Path(__file__).with_name("version_4")


def write_workspace(scratch):
    """A stream's tracks, a photo, a name, a split and an erasure. Its crops are its own."""
    site = Site(scratch)
    with site.open() as workspace:
        with workspace.live("gate") as stream:
            gate = Camera(site, stream, 1_798_000_000.0)
            for first in (0, 5):
                gate.show({first + person: person for person in range(5)}, 12)
                gate.wait(3600)
        workspace.enrol("Ann", np.zeros((8, 4, 3), np.uint8), features=site.look(0))
        workspace.erase("person_5")
        workspace.split(
            [max(n for n, x in workspace.holdings().tracklets.items() if x.person == 4)]
        )
        workspace.identify(scratch / "ids.csv")
    shutil.copytree(site.work, FOLDER / "workspace")
    for name in ("ids.csv", "ids.visits.csv"):
        shutil.copy(scratch / name, FOLDER)


def write_adapter():
    rng, tracks = np.random.default_rng(0), np.arange(48) // 3
    features = rng.normal(size=(8, 32))[tracks % 8] + rng.normal(size=(48, 32)) / 2
    adapter = tma_jax.Adapter()
    adapter.add_batch(features, tracks // 8, tracks=tracks, times=np.arange(48))
    adapter.record(0, 3, same=False)
    found = adapter.identify()
    tma_jax.save_adapter(adapter, FOLDER / "adapter.npz")
    np.savez(FOLDER / "expected.npz", **found._asdict())


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    write_extents(FOLDER, [Extent("7", 1, 2), Extent("7", 3, 3, "object")])
    write_adapter()
    with tempfile.TemporaryDirectory() as folder:
        write_workspace(Path(folder))
