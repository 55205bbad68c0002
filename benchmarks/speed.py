"""Time the public calls beside the peers, on one thread each, and write docs/speed.md.

Run it on a quiet machine, with Rscript on PATH.
"""

import argparse
import os
import platform
import re
import subprocess
from importlib.metadata import version
from pathlib import Path

import joblib
import report
import speed_features
import speed_peers
import speed_scaling
from threadpoolctl import threadpool_limits

SIZES = [1000, 3000, 10_000, 100_000, 1_000_000]
SECTIONS = {
    "default": speed_peers.default_fit,
    "surface": speed_peers.surface,
    "kqr": speed_peers.median_regression,
    "buckley-james": speed_peers.buckley_james,
    "growth": speed_scaling.growth,
    "memory": speed_scaling.resident_memory,
    "footprint": speed_scaling.footprint,
    "start-up": speed_scaling.start_up,
    "features": speed_features.features,
}
R_VERSIONS = """
packages <- c("survival", "mgcv", "rms", "kernlab")
versions <- sapply(packages, function(name) packageDescription(name)$Version)
cat(paste(c("R", packages), c(format(getRversion()), versions)), sep = ", ")
"""


def processor():
    listing = Path("/proc/cpuinfo")  # on Linux, the platform module names only the architecture
    found = listing.exists() and re.search(r"model name\s*: (.*)", listing.read_text())
    return found[1] if found else platform.machine()


def hardware():
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "pandas", "lifelines"))
    return (
        f"{processor()}, {joblib.cpu_count()} cores, {platform.system()}.\n"
        f"Python {platform.python_version()}, {packages}.\n"
        f"{subprocess.check_output(['Rscript', '-e', R_VERSIONS], text=True).strip()}."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument(
        "--trial", nargs="+", type=int, metavar="ROWS", help="print these sizes, and write nothing"
    )
    arguments = parser.parse_args()
    sizes = sorted(arguments.trial or SIZES)
    # R and the new Python processes read their thread counts from here.
    os.environ |= {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}

    def publish(section, text):
        print(text, end="\n\n", flush=True)
        if not arguments.trial:
            report.write_section("speed.md", section, text)

    publish("hardware", hardware())
    for section in arguments.sections:
        publish(section, report.markdown(SECTIONS[section](sizes)))
    if "default" in arguments.sections and not arguments.trial:
        speed_scaling.plot(sizes, report.DOCS / "images" / "scaling.png")
        publish("plot", "![Seconds against rows, for each method](images/scaling.png)")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
