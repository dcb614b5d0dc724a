import hashlib
import io
import socket
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from faults import engine_scores
from helpers import (
    SMALL,
    assert_identical,
    assert_safe,
    finish,
    run,
    start,
    weights,
    write_nasa_files,
)
from pytest import approx

from lightning_rul import CMAPSSDataModule, Predictor
from lightning_rul.data import download
from lightning_rul.errors import UserError
from lightning_rul.tables.nasa import COLUMNS


@pytest.fixture
def files(tmp_path):
    return write_nasa_files(tmp_path / "files")


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def flat_zip(folder):
    return zipped({path.name: path.read_bytes() for path in folder.iterdir()})


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("root", ["zips", "zips/nasa.zip"])
def test_nasas_zips_give_the_same_fleet_as_the_folder(files, nested, root):
    Path("zips").mkdir()
    Path("zips/nasa.zip").write_bytes(
        zipped({"6. Turbofan/CMAPSSData.zip": flat_zip(files)}) if nested else flat_zip(files)
    )
    assert_identical(
        CMAPSSDataModule(root=root).fleet.readings, CMAPSSDataModule(root=files).fleet.readings
    )


@pytest.fixture
def serve(files, monkeypatch, tmp_path):
    """Points the download at a loopback server with the given replies, and lists its requests."""
    replies = []
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            body = replies[int(self.path[1:])]
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def serve(*bodies):
        replies[:] = bodies
        monkeypatch.setattr(
            download,
            "ADDRESSES",
            [f"http://127.0.0.1:{server.server_port}/{n}" for n in range(len(bodies))],
        )
        return requests

    monkeypatch.delenv("LIGHTNING_RUL_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download.pooch, "os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setattr(
        download,
        "SHA256",
        {p.name: hashlib.sha256(p.read_bytes()).hexdigest() for p in files.iterdir()},
    )
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(
            target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True
        ).start()
        yield serve
        server.shutdown()


def test_two_ranks_download_once(serve, files, tmp_path):
    requests = serve(flat_zip(files))
    Path("program.py").write_text(
        "from lightning_rul import cli\nfrom lightning_rul.data import download\n"
        f"download.ADDRESSES, download.SHA256 = {download.ADDRESSES}, {download.SHA256}\n"
        f"download.pooch.os_cache = lambda name: {str(tmp_path / 'cache')!r}\ncli.main()"
    )
    assert "2 x cpu" in finish(
        start(f"program.py fit --config amnl.yaml {SMALL} --trainer.devices 2", [sys.executable])
    )
    assert requests == ["/0"]


def test_the_download_passes_over_bad_addresses_and_happens_once(serve, files):
    requests = serve(b"<html>moved</html>", flat_zip(files)[:5000], flat_zip(files))
    for _ in range(2):
        assert len(CMAPSSDataModule().fleet.units) == 8
    assert requests == ["/0", "/1", "/2"]


def test_files_with_another_checksum_are_not_kept(serve, files):
    (files / "RUL_FD001.txt").write_text("1\n")
    serve(flat_zip(files))
    with pytest.raises(UserError, match="not NASA's"):
        CMAPSSDataModule().prepare_data()
    assert not list(Path().glob("cache/*"))


def test_without_a_network_the_error_says_what_to_do(serve, monkeypatch, refused):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        monkeypatch.setattr(
            download, "ADDRESSES", [f"http://127.0.0.1:{unanswered.getsockname()[1]}/"]
        )
        message = refused("fit --config amnl.yaml")
    assert "--data.root" in message
    assert "demo.yaml" in message
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("train_FD001.txt", None, "has no train_FD001.txt"),
        ("train_FD001.txt", lambda text: text[:-60], "cut short"),
        ("train_FD001.txt", lambda text: "", "is empty"),
        ("train_FD001.txt", lambda text: text.replace("  \n", " 1\n"), "27 columns"),
        ("train_FD001.txt", lambda text: "<html>" + text, "not a table of numbers"),
        ("RUL_FD001.txt", lambda text: text + "5\n", "8 test engines"),
    ],
)
def test_a_damaged_file_is_named(files, name, damage, message):
    (files / name).write_text(damage((files / name).read_text())) if damage else (
        files / name
    ).unlink()
    data = CMAPSSDataModule(root=files)
    with pytest.raises(UserError, match=message):
        data.read_fleet(), data.read_test_fleet()


def test_changing_the_test_files_changes_no_weight(files):
    command = f"fit --config amnl.yaml --data.root {files} {SMALL}"
    run(command)
    (files / "test_FD001.txt").write_bytes((files / "train_FD001.txt").read_bytes())
    (files / "RUL_FD001.txt").write_text("0\n" * 8)
    run(command)
    assert_identical(
        *(weights(f"runs/FD001_{number}/checkpoints/best.ckpt") for number in range(2))
    )


@pytest.mark.parametrize(
    ("subset", "conditions", "engines", "above_cap"),
    [("FD001", 1, 100, 11), ("FD002", 6, 259, 57), ("FD003", 1, 100, 15), ("FD004", 6, 248, 67)],
)
def test_real_subsets_have_their_conditions_and_every_test_engine(
    cmapss, subset, conditions, engines, above_cap
):
    data = CMAPSSDataModule(subset)
    test = data.read_test_fleet()
    assert len(data.default_request.preprocessor.centres) == conditions
    assert (len(test.units), int((test.rul[test.last] > 125).sum())) == (engines, above_cap)
    assert not data.fleet.rul[data.fleet.last].any()
    assert sum(len(batch.numbers) for batch in data.test_dataloader()) == len(test)


def test_a_real_file_cut_between_two_lines_is_refused(cmapss):
    lines = download.read_file(cmapss, "train_FD001.txt").splitlines(keepends=True)
    Path("train_FD001.txt").write_bytes(b"".join(lines[:10_000]))
    with pytest.raises(UserError, match="10,000 of NASA's 20,631 rows"):
        CMAPSSDataModule(root=".").read_fleet()


def test_the_default_is_accurate_on_real_engines_and_safe_on_partial_and_faulty_records(cmapss):
    run("fit --config amnl.yaml --trainer.accelerator cpu")
    predictor = Predictor.load("runs")
    table = pd.DataFrame(
        np.loadtxt(io.BytesIO(download.read_file(cmapss, "test_FD001.txt"))), columns=COLUMNS
    )
    truth = np.loadtxt(io.BytesIO(download.read_file(cmapss, "RUL_FD001.txt"))).clip(max=125)
    last = table.groupby("unit").tail(30)
    renumbered = last.assign(cycle=last.groupby("unit").cumcount() + 1)
    widths = []
    for rows, limit in ((table, 10.3), (last, 15), (renumbered, 18)):
        result = predictor.predict(rows)
        miss = result["rul"] - truth
        assert np.sqrt(np.mean(miss**2)) <= limit
        assert miss.mean() == approx(0, abs=6)
        widths.append((result["rul_high"] - result["rul_low"]).mean())
    assert widths[0] < min(widths[1:])
    data = CMAPSSDataModule()
    assert_safe(engine_scores(predictor, data.report_table(), data.fleet.to_table()))
