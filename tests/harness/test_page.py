import os
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
import torch.nn.functional as F
from PIL import Image

import crosscheck
from crosscheck.cli.shared import printable
from tests.harness.helpers import ONE

HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script></pre>'
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def report():
    def port(input, grid, mode, padding_mode, align_corners):
        if mode != "bilinear":
            raise (NotImplementedError if mode == "nearest" else ValueError)(HOSTILE)
        return F.grid_sample(input, grid.flip(-1), mode, padding_mode, align_corners)

    port.__name__ = HOSTILE
    only = {**ONE, "mode": ["bilinear", "nearest", "bicubic"]}
    return crosscheck.check(port, like="grid_sample", framework="torch", only=only)


def assert_is_the_report(page, report):
    assert all(text in page.text for text in (report.verdict, HOSTILE, *(f.snippet for f in report.failures)))
    assert not {"script", "link", "iframe"} & {tag for tag, _ in page.tags}
    images = [attributes for tag, attributes in page.tags if tag == "img"]
    assert [image["alt"].split()[0] for image in images] == ["Error", "Expected", "Actual"]
    assert all(image["src"].startswith("data:image/png") for image in images)
    assert images[1]["src"] != images[2]["src"]
    ids = {f"#{attributes.get('id')}" for _, attributes in page.tags}
    assert {attributes["href"] for tag, attributes in page.tags if tag == "a"} <= ids


def test_the_page_is_self_contained_and_text_stays_text(report, tmp_path):
    report.to_html(tmp_path / "report.html")
    assert_is_the_report(Page((tmp_path / "report.html").read_text()), report)


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")
def test_the_page_in_chromium(report, tmp_path):
    report.to_html(tmp_path / "report.html")
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
    ]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += ["--dump-dom", f"--screenshot={tmp_path / 'shot.png'}", "--window-size=1100,1400"]
    shown = subprocess.run(
        [CHROMIUM, *flags, (tmp_path / "report.html").as_uri()], capture_output=True, text=True, timeout=180
    )
    assert_is_the_report(Page(shown.stdout), report)
    assert f"<title>{report.verdict}</title>" in shown.stdout
    pixels = np.asarray(Image.open(tmp_path / "shot.png").convert("RGB"))
    assert (pixels == (207, 34, 46)).all(axis=-1).sum() > 10_000  # the red banner


def test_the_matrix_has_a_cell_per_operation_and_backend(command, tmp_path):
    cases = ["--case", "pixel_grid-2d", "--case", "inside-2d-float32"]
    assert command("run", *cases, "--backend", "jax,portable", "--report", "a.html").code == 0
    page = Page((tmp_path / "a.html").read_text())
    assert all(
        word in page.text for word in ("PASSED", "pixel_grid", "inside", "jax", "torch portable", "cpu")
    )
    assert sum(attributes.get("class") == "passed" for tag, attributes in page.tags if tag == "td") >= 4


def test_a_terminal_gets_no_control_characters():
    assert printable("[red]a\x1b[2J\udcff\n") == "[red]a\\x1b[2J\\udcff\n"


def test_no_name_or_exception_adds_a_line():
    def run(text):
        def port(input, grid, mode):
            raise (NotImplementedError if mode == "nearest" else type(text, (ValueError,), {}))(text)

        port.__name__ = text
        only = {**ONE, "mode": ["bilinear", "nearest"]}
        checked = crosscheck.check(port, like="grid_sample", framework="torch", only=only, isolate=False)
        compared = crosscheck.compare(port, port, np.ones(2), 0, text, frameworks=("torch", "torch"))
        return f"{checked}\n{compared}\n{checked.failures[0]}"

    forged, plain = run("a\x1b[1E\nPASSED: all agree"), run("a b")
    assert len(forged.splitlines()) == len(plain.splitlines()) and forged.replace("\n", "").isprintable()
