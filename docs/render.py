"""Rewrites the printed output and pictures of the README and the tutorial: python docs/render.py

Each Python block is run in turn. A text block right after it receives what it printed, and a
picture right after that receives the figure that it drew.
"""

import contextlib
import io
import re
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

DOCS = Path(__file__).parent
STEP = re.compile(
    r"(?P<block>```python\n(?P<code>.*?)```\n)"
    r"(?:\n```text\n.*?```\n)?"
    r"(?P<picture>\n!\[[^\]]*\]\((?P<path>[^)]*)\)\n)?",
    re.DOTALL,
)


def run(page, namespace, step):
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed):
        exec(step["code"], namespace)
    if step["path"]:
        plt.savefig(page.parent / step["path"], dpi=110, metadata={"Software": None})
        plt.close("all")
    lines = "".join(line.rstrip() + "\n" for line in printed.getvalue().splitlines())
    return step["block"] + (f"\n```text\n{lines}```\n" if lines else "") + (step["picture"] or "")


if __name__ == "__main__":
    plt.switch_backend("agg")
    pd.set_option("display.width", 100, "display.max_columns", 20)
    for page in (DOCS.parent / "README.md", DOCS / "tutorial.md"):
        text = STEP.sub(partial(run, page, {}), page.read_text(encoding="utf-8"))
        page.write_text(text, encoding="utf-8")
