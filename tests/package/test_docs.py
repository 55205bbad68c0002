"""Every Python example in the README and the manual runs."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    page.name: blocks
    for page in PAGES
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    namespace = {}
    for block in EXAMPLES[page]:
        exec(compile(block, page, "exec"), namespace)
    plt.close("all")
    if page == "tutorial.md":
        assert namespace["linear"].pvalues["age"] > 0.2
        assert namespace["results"].smooths.loc["s(age)", "p_linear"] < 0.01


def test_the_quickstart_prints_a_summary(capsys):
    runpy.run_path(str(ROOT / "examples" / "quickstart.py"))
    assert "s(age)" in capsys.readouterr().out
