"""Wrote the folder dad0222 with that release: names, answers, and live tracks that still wait.

Kept to show what the files hold.
"""

import contextlib
import json
import shutil
from pathlib import Path

import tma_jax
from tma_jax.data import draw_scene

FOLDER = Path(__file__).with_name("dad0222")


def visit(stream, person, start):
    for step, image in enumerate(draw_scene(1, first_identity=person, cameras=1, shots=3).images):
        (shown,) = stream.update(image, [[0, 0, 48, 128]], [person], time=start + step / 10)
    return int(shown)


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    with contextlib.chdir(FOLDER):
        workspace = tma_jax.open_workspace("workspace")
        with workspace.live("gate") as gate:
            ids = [visit(gate, person % 4, 1_798_000_000 + 60 * person) for person in range(7)]
        workspace.name(f"person_{ids[0]}", "Zoe\N{COMBINING DIAERESIS}")
        images = [image.name for image in workspace.session.store.images()]
        (sheet := Path("sheet.csv")).write_text(f"first,second,answer\n{images[0]},{images[-1]},no")
        workspace.import_answers(sheet)
        workspace.erase(f"person_{ids[3]}")
        stored = [[track.identity, track.name] for track in workspace.identify()]
        gate = workspace.live("gate")  # It is never closed, as after a kill.
        shown = [visit(gate, person, 1_798_009_000 + 60 * n) for n, person in enumerate([0, 9, 1])]
        Path("expected.json").write_text(json.dumps({"stored": stored, "waiting": shown[:2]}))
        for name in ("sheet.csv", "workspace/basis.npz", "workspace/lock"):
            Path(name).unlink()
