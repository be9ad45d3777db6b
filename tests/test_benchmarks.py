"""benchmarks/product.py must keep up with the product."""

import subprocess
import sys
from pathlib import Path

# In its own process, since the scripts import each other by names that the tests also use.
WITH_ONE_MORE_OF_EACH = """
import product
from oncorisk.jobs import cli
from oncorisk.serving.web.api import rest

product.check_coverage()
cli.study.command("novel")(lambda: None)
rest.router.get("/novel")(lambda: None)
product.check_coverage()
"""


def test_the_benchmark_times_every_command_and_route_and_notices_new_ones():
    folder = Path(__file__).parents[1] / "benchmarks"
    command = [sys.executable, "-c", WITH_ONE_MORE_OF_EACH]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.stderr.splitlines()[-1] == "No part of the benchmark times GET /api/novel, study novel."
