"""Run benchmark suites and print their tables, as docs/benchmarks.md shows them."""

import argparse
import compileall
import re
import warnings
from importlib import import_module
from pathlib import Path

import boxloss

SUITES = (
    "strongest",
    "matrices",
    "joins",
    "worst_cases",
    "rotated",
    "losses",
    "training",
    "graphs",
    "detectors",
    "files",
    "evaluation",
    "audit",
    "cluster",
    "sweep",
    "convergence",
)
DOCS = Path(__file__).parents[1] / "docs"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all by default")
    parser.add_argument("--write", action="store_true", help="put the tables into the docs")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    compileall.compile_dir(Path(boxloss.__file__).parent, quiet=1)  # as pip does when it installs
    warnings.simplefilter("ignore")  # the peers' own
    for suite in options.suites or SUITES:
        module = import_module(f"benchmarks.{suite}")
        text = module.run()
        if options.write:
            section = re.compile(rf"(<!-- {suite} -->\n).*?(<!-- end -->)", re.DOTALL)
            for page in (DOCS / "benchmarks.md", DOCS / "losses.md"):
                page.write_text(
                    section.sub(lambda m, new=text: m[1] + new + m[2], page.read_text())
                )
            getattr(module, "draw", lambda _: None)(DOCS)
    if options.write:
        import_module("benchmarks.chart").draw(DOCS)


if __name__ == "__main__":
    main()
