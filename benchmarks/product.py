"""Time every command and route, on small and large inputs, each beside a peer or a baseline.

    python benchmarks/product.py FOLDER --seed N --checkpoint TAGGER [PART ...]

FOLDER keeps the simulated inputs, and the workspaces that one part leaves for the next. Remove its `results`
after changing the product, or run `demo` and `nights` again. TAGGER is a fine-tuned checkpoint, such as
benchmarks/phenotypes.py trains. Times include start-up unless they say otherwise. Memory is the peak over all
of a command's processes, with shared pages counted for each. Without a PART, all run:
"""

import argparse
import sys
import traceback
from functools import partial
from pathlib import Path

import night
from commands import exports, looking, steps, upkeep
from harness import HEADING, Bench, commands
from inputs import Inputs
from learning import recipe, studies, training
from routes import POSTED_FACTS, offered, routes
from web import load

_NIGHTS = night.demo, night.nights, night.notes, night.bundle, night.sparse, night.giant
PARTS = {
    part.run.__name__: part
    for part in (*_NIGHTS, looking, exports, routes, upkeep, steps, load, training, studies, recipe)
}
NEED_A_CHECKPOINT = {"notes", "recipe"}
ELSEWHERE = {"stream": "benchmarks/stream.py"}


def check_coverage() -> None:
    covered = set(ELSEWHERE).union(*(part.covers for part in PARTS.values()))
    if missing := (commands().keys() | offered()) - covered:
        sys.exit(f"No part of the benchmark times {', '.join(sorted(missing))}.")


def make_inputs(bench: Bench) -> None:
    """Those that take more than a few seconds."""
    for patients in bench.sizes:
        bench.inputs.next_night(patients)
    bench.inputs.hospital(bench.patients, night.SPARSE_PERCENT)
    bench.inputs.giant(night.GIANT_FACTS_A_PATIENT * bench.patients)
    bench.inputs.bundle(POSTED_FACTS)


def parse_arguments() -> argparse.Namespace:
    listing = "".join(f"\n  {name:10}{part.run.__doc__}" for name, part in PARTS.items())
    listing += "".join(f"\n\n`{command}` is left to {script}." for command, script in ELSEWHERE.items())
    parser = argparse.ArgumentParser(
        description=__doc__ + listing, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--seed", type=int, required=True, help="any but 0, which is the demo's")
    parser.add_argument(
        "--patients", type=int, default=50_000, help="the large size; the others follow from it"
    )
    parser.add_argument("--models", type=Path, help="a workspace's `models` folder, in place of the demo's")
    parser.add_argument("--checkpoint", type=Path)
    parser.add_argument("--only-inputs", action="store_true", help="make the inputs, and time nothing")
    given = parser.parse_intermixed_args()
    if unknown := set(given.parts) - PARTS.keys():
        parser.error(f"there is no part {min(unknown)}")
    needy = NEED_A_CHECKPOINT & set(given.parts or PARTS)
    if needy and not (given.checkpoint or given.only_inputs):
        parser.error(f"the part {min(needy)} needs --checkpoint")
    return given


def succeeds(name: str, bench: Bench) -> bool:
    """One part's failure does not cost the others' figures."""
    part = PARTS[name]
    print(f"\n== {name}: {part.run.__doc__}\n{HEADING}", flush=True)
    try:
        part.run(bench)
        if skipped := part.covers - bench.timed:
            sys.exit(f"It did not time {', '.join(sorted(skipped))}.")
    except (SystemExit, Exception):  # noqa: BLE001
        print(f"FAILED\n{traceback.format_exc()}", flush=True)
        return False
    print("", *bench.verdicts, sep="\n", flush=True)
    return True


def main() -> None:
    given = parse_arguments()
    check_coverage()
    bench = partial(Bench, Inputs(given.folder, given.seed), given.patients, given.models, given.checkpoint)
    if given.only_inputs:
        make_inputs(bench())
    elif failed := [name for name in given.parts or PARTS if not succeeds(name, bench())]:
        sys.exit(f"These parts failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
