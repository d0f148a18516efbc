import sqlite3

import pytest

from experiments.labelling import kills


def test_cameras_the_page_and_commands_survive_kills_and_a_loss_would_be_noticed(tmp_path):
    done = kills.kill_at_random(tmp_path, 6, pause=3.5)
    assert done["shown"] > 10 and done["answered"] > 0
    with sqlite3.connect(tmp_path / "work/workspace.sqlite") as connection:
        assert connection.execute("DELETE FROM answers").rowcount
    with pytest.raises(AssertionError):
        kills.check(tmp_path)
