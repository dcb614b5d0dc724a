from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize(
    ("path", "real"),
    [*((path, False) for path in NOTEBOOKS), (NOTEBOOKS[0], True)],
    ids=lambda v: getattr(v, "stem", v),
)
def test_a_notebook_runs_draws_and_names_its_data(path, real, request, monkeypatch):
    if real:
        request.getfixturevalue("cmapss")
    else:
        monkeypatch.delenv("LIGHTNING_RUL_DATA", raising=False)
    notebook = nbclient.execute(nbformat.read(path, as_version=4), timeout=400)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    printed = "".join(output.get("text", "") for output in outputs)
    assert ("C-MAPSS FD001" if real else "SIMULATED") in printed
    assert "failed" not in printed
    assert any("image/png" in output.get("data", ()) for output in outputs)
