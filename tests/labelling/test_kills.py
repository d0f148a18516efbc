from experiments.labelling import kills


def test_kills_at_random_moments_lose_nothing(tmp_path):
    # Tuning is left to the experiment, and to the test of an interrupted tuning.
    assert sum(kills.kill_at_random(tmp_path, 4, features="lomo").values()) == 4
