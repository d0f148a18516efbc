import logging
import os
import shutil
import threading

import pytest
from werkzeug.serving import make_server

from experiments.labelling import browser
from tma_jax import open_workspace
from tma_jax.data import draw_scene, read_samples
from tma_jax.labelling.server import create_app
from tma_jax.labelling.updater import Updater
from tma_jax.storage.rows import Answer


@pytest.fixture
def truth(crops, tmp_path):
    """Puts unlabelled crops in tmp_path/site/images, and gives each name's identity."""
    return browser.neutral_copy(read_samples(crops), tmp_path / "site" / "images")


@pytest.fixture
def images(truth, tmp_path):
    return tmp_path / "site" / "images"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "site" / "workspace"


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    """A folder with tracks, and the workspace that has linked them."""
    site = tmp_path_factory.mktemp("site")
    draw_scene(24, time=1.6, shots=6).save_tracks(site / "tracks", 3)
    workspace = open_workspace(site / "work", give_up=0.001)
    workspace.add(site / "tracks")
    workspace.identify()
    return site


class Site:
    """A copy of the template. It has background updates only inside `with site.updater`."""

    def __init__(self, template, folder):
        self.workspace = open_workspace(shutil.copytree(template, folder) / "work")
        self.updater, self.folder = Updater(self.workspace), self.workspace.folder
        self.app = create_app(self.workspace, self.updater)
        self.client = self.app.test_client()

    @property
    def held(self):
        return self.workspace.holdings()

    def elsewhere(self, **options):
        """The workspace as another program has it."""
        return open_workspace(self.folder, **options)

    def votes(self):
        return [answer.vote for answer in self.held.answers]

    def answer(self, *answers):
        self.workspace.answer([Answer(str(one), str(one), *one) for one in answers])

    def who_is_who(self):
        """The ID and the name of each track, by its first image."""
        held = self.held
        return {x.id: (x.person, held.names.get(x.person, "")) for x in held.tracklets}


@pytest.fixture
def copy_site(template, tmp_path):
    return lambda name: Site(template, tmp_path / name)


@pytest.fixture
def site(copy_site):
    site, handlers = copy_site("site"), []

    def app(*request):
        handlers.append(threading.current_thread())
        return site.app(*request)

    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    site.address = f"http://127.0.0.1:{server.port}/"
    yield site
    server.shutdown()
    # Firefox's driver forks, which deadlocks if a request is still inside OpenBLAS.
    for handler in handlers:
        handler.join()


@pytest.fixture(scope="module")
def one_chromium():
    if not browser.chromium() and not os.environ.get("CI"):
        pytest.skip("Chromium is not on the PATH")
    with browser.launched() as launched:
        yield launched


@pytest.fixture
def chromium(one_chromium):
    yield one_chromium
    for context in one_chromium.contexts:
        context.close()


@pytest.fixture
def page(site, chromium):
    return browser.visit(chromium, site.address)
