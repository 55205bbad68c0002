"""Writes measured tables into the docs, between marker comments."""

from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def markdown(frame):
    """Return a frame, whose cells are already text, as a Markdown table without its index."""
    return frame.to_markdown(index=False, disable_numparse=True)


def write_section(page, name, text):
    """Replace the named section of a page under docs/, leaving the prose around it alone."""
    path = DOCS / page
    begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    before, _, rest = path.read_text(encoding="utf-8").partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        raise SystemExit(f"{path} needs the markers {begin} and {end} to hold:\n\n{text}")
    path.write_text(f"{before}{begin}\n\n{text}\n\n{end}{after}", encoding="utf-8")
