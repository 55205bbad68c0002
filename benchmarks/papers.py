"""Rerun the simulation studies of both papers, and write their tables into docs/papers.md."""

import argparse

import papers_huang_harrington
import papers_hwang_shim
from threadpoolctl import threadpool_limits

PARTS = {"hwang-shim": papers_hwang_shim, "huang-harrington": papers_huang_harrington}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument(
        "--tables-only", action="store_true", help="rebuild the tables from the stored results"
    )
    arguments = parser.parse_args()
    for name in arguments.parts:
        if not arguments.tables_only:
            with threadpool_limits(1):
                PARTS[name].measure()
        PARTS[name].publish()


if __name__ == "__main__":
    main()
