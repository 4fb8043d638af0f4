"""Runs rdma-core's own test suite, as python3-pyverbs installs it, on the first RDMA device.

Fails if a test fails, or if too few of the vendor-neutral tests pass.
"""

import argparse
import collections
import gzip
import importlib
import random
import sys
import tempfile
import unittest
from pathlib import Path

INSTALLED_SUITE = Path("/usr/share/doc/rdma-core/tests")
VENDOR_MODULES = ("tests.test_mlx5", "tests.test_efa", "tests.test_cuda")


def unpack(suite: Path, folder: Path) -> None:
    """Debian compresses the larger files, and Python cannot import those."""
    folder.mkdir()
    for file in suite.glob("*.py"):
        (folder / file.name).symlink_to(file)
    for file in suite.glob("*.py.gz"):
        (folder / file.stem).write_bytes(gzip.decompress(file.read_bytes()))


def is_neutral(test: unittest.TestCase) -> bool:
    return not test.id().startswith(VENDOR_MODULES)


class Tally(unittest.TextTestResult):
    neutral_run = 0
    neutral_passed = 0

    def startTest(self, test):
        # The suite draws sizes at random. This makes a test draw the same, alone or with others.
        random.seed(test.id())
        self.neutral_run += is_neutral(test)
        super().startTest(test)

    def addSuccess(self, test):
        self.neutral_passed += is_neutral(test)
        super().addSuccess(test)


def run(folder: Path, patterns: list[str], verbose: bool) -> Tally:
    sys.path[:0] = [str(folder.parent), str(folder)]
    del sys.argv[1:]
    importlib.import_module("args_parser").parser.parse_args()
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{pattern}*" for pattern in patterns] or None
    tests = loader.loadTestsFromModule(importlib.import_module("tests"))
    return unittest.TextTestRunner(resultclass=Tally, verbosity=2 if verbose else 1).run(tests)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="run only the tests whose names contain one")
    parser.add_argument("--at-least", type=int, default=1, help="neutral tests that must pass")
    parser.add_argument("--suite", type=Path, default=INSTALLED_SUITE)
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    if not (options.suite / "run_tests.py").exists():
        sys.exit(f"{options.suite} lacks the suite: install python3-pyverbs with its doc folder")

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "tests"
        unpack(options.suite.resolve(), folder)
        tally = run(folder, options.patterns, options.verbose)

    reasons = collections.Counter(why for test, why in tally.skipped if is_neutral(test))
    for why, count in reasons.most_common():
        print(f"{count:3} skipped: {why}")
    print(
        f"{tally.neutral_passed} of {tally.neutral_run} vendor-neutral tests passed;"
        f" {options.at_least} must"
    )
    return 0 if tally.wasSuccessful() and tally.neutral_passed >= options.at_least else 1


if __name__ == "__main__":
    sys.exit(main())
