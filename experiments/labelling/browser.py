"""Drives a real `tma label` process, and its page in headless Chromium, from true identities."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tma_jax.data import Samples


def neutral_copy(samples: Samples, folder: Path) -> dict[str, str]:
    """Copies images under names that tell nothing, and returns each new name's identity."""
    assert samples.paths is not None
    truth = {}
    for frame, index in enumerate(np.random.default_rng(0).permutation(len(samples))):
        name = f"{samples.cameras[index]}/frame_{frame:05d}{Path(samples.paths[index]).suffix}"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(samples.paths[index], folder / name)
        truth[name] = str(samples.identities[index])
    return truth


@contextlib.contextmanager
def server(workspace: Path, *flags: Any, port: int = 0) -> Iterator[tuple[subprocess.Popen, str]]:
    """The process and its address. It is killed when the block ends."""
    command = [
        sys.executable,
        "-m",
        "tma_jax",
        "label",
        f"--workspace={workspace}",
        f"--port={port}",
    ]
    with subprocess.Popen(
        [*command, *map(str, flags)], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stdout is not None
            addresses = (re.search(r"http://\S+/", line) for line in process.stdout)
            yield process, next(found[0] for found in addresses if found)
        finally:
            process.kill()


def chromium() -> str | None:
    return os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")


@contextlib.contextmanager
def launched() -> Iterator[Any]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium())
        yield browser
        browser.close()


def visit(browser: Any, address: str, width: int = 1280, height: int = 800) -> Any:
    page = browser.new_page(viewport={"width": width, "height": height})
    page.goto(address)
    page.wait_for_selector("#probe img")
    settle(page)
    return page


@contextlib.contextmanager
def open_page(address: str) -> Iterator[Any]:
    with launched() as browser:
        yield visit(browser, address)


def hurry(page: Any) -> None:
    """A program needs no time to see the pictures."""
    page.evaluate("document.querySelector('main').dataset.glanceMs = 0")


def settle(page: Any) -> None:
    page.wait_for_selector("main[aria-busy=false]", state="attached")


def press(page: Any, keys: str) -> None:
    for key in keys:
        page.keyboard.press(key)
    settle(page)


def act(page: Any, target: Any) -> None:
    """Clicks a button in a list, and waits until the list takes clicks again."""
    target.click()
    page.wait_for_selector("section[inert]", state="detached")


def open_list(page: Any, view: str) -> None:
    page.click(f"nav a[href='#{view}']")
    page.wait_for_selector(f"[data-view={view}]:not([inert]) article")


def pictures_loaded(page: Any, within: str) -> None:
    page.locator(f"{within} img").evaluate_all("all => Promise.all(all.map(one => one.decode()))")


def shown(page: Any) -> list[str]:
    """The names of the probe and its candidates."""
    return page.locator("main figure:not([hidden])").evaluate_all(
        "all => all.map(one => one.title)"
    )


def answers_given(page: Any) -> int:
    return int(page.inner_text("#answers").replace(",", ""))


def true_keys(people: Sequence[Any]) -> str:
    """The keys that answer a question, given whom its probe and its candidates show."""
    same = [str(place) for place, person in enumerate(people) if place and person == people[0]]
    return "".join([*same, "s"]) if same else "d"


def answer_until(page: Any, truth: Mapping[str, str], answers: int) -> None:
    """Judges all candidates by keyboard, until there are `answers` or no question is left."""
    hurry(page)
    while answers_given(page) < answers:
        if not (names := shown(page)):
            page.wait_for_selector("#learning", state="hidden", timeout=300_000)
            settle(page)
            if not (names := shown(page)):
                return
        press(page, true_keys([truth[name] for name in names]))
