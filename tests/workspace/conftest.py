import time

import pytest

from tests.workspace.made_site import Site


@pytest.fixture
def days_pass(monkeypatch):
    now = time.time

    def wait(days):
        monkeypatch.setattr(time, "time", lambda: now() + days * 86_400)

    return wait


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)
