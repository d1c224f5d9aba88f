"""Holds shapecheck against ONNX Runtime on many random programs, and prints the counts.

python tests/programs/campaign.py --seeds 0..50000 --jobs 2
python tests/programs/campaign.py --seeds 17..17 --minimise
"""

import argparse
import multiprocessing.connection
import re
import resource
import signal
import sys
import time
import traceback
from collections import Counter, deque

import attrs
import onnx
import rewrite_oracles
import verdict_oracle
from generator import nest_of_loops, program
from minimise import minimised
from trials import NotLoaded, Trials
from verdict_oracle import INTERNAL_ERROR, Fault, VerdictOracle

import shapecheck

PROPERTIES = ("verdicts", "writing", "order")
ENDED = "ended their worker"
KINDS = (
    verdict_oracle.FALSE_PROOF,
    verdict_oracle.FALSE_ACCEPTANCE,
    verdict_oracle.UNMEETABLE,
    verdict_oracle.FALSE_REFUSAL,
    verdict_oracle.WRONG_TYPE,
    INTERNAL_ERROR,
    rewrite_oracles.CHANGED_BY_WRITING,
    rewrite_oracles.CHANGED_BY_ORDER,
    ENDED,
)
MOST_SECONDS, MOST_BYTES = 10, 4 * 2**30  # of CPU and memory for one program; past them, its worker is ended


@attrs.define
class Tally:
    counts: Counter = attrs.Factory(Counter)
    faults: list = attrs.Factory(list)  # of (seed, fault), one for each kind and question
    slowest: tuple = (0.0, None)  # the seconds of a check, and its seed

    def add(self, other):
        self.counts += other.counts
        self.faults += other.faults
        self.slowest = max(self.slowest, other.slowest, key=lambda pair: pair[0])


def examine(trials, properties=PROPERTIES, **options):
    """The faults, and the oracle with its counts."""
    oracle, faults = VerdictOracle(trials, **options), []
    try:
        faults += oracle.examine() if "verdicts" in properties else []
        faults += rewrite_oracles.faults_of_writing(trials) if "writing" in properties else []
        faults += rewrite_oracles.faults_of_order(trials) if "order" in properties else []
    except NotLoaded:
        raise
    except Exception as error:
        faults.append(Fault(INTERNAL_ERROR, type(error).__name__, traceback.format_exc(-3)))
    return list({(fault.kind, fault.question): fault for fault in reversed(faults)}.values()), oracle


def tally_of(seeds, properties, is_thorough=False, draw=program):
    tally = Tally()
    for seed in seeds:
        try:
            faults, oracle = examine(Trials(draw(seed)), properties, is_thorough=is_thorough)
        except NotLoaded:
            tally.counts["programs that the runtime does not load"] += 1
            continue
        counts = oracle.counts + Counter(["programs", *{fault.kind for fault in faults}])
        tally.add(Tally(counts, [(seed, fault) for fault in faults], (oracle.seconds, seed)))
    return tally


def _work(seeds, options, results):
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    for seed in seeds:
        signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
        results.send(tally_of([seed], options.properties, options.thorough, options.draw))


def _tallies(seeds, options):
    """One for each seed, from worker processes. If one dies, another goes on after the seed that it was at."""
    context, working = multiprocessing.get_context("fork"), {}

    def start(share):
        reader, writer = context.Pipe(duplex=False)
        context.Process(target=_work, args=(share, options, writer), daemon=True).start()
        writer.close()
        working[reader] = deque(share)

    for job in range(min(options.jobs, len(seeds))):
        start(seeds[job :: options.jobs])
    while working:
        for reader in multiprocessing.connection.wait(working):
            seed = working[reader].popleft()
            try:
                yield reader.recv()
            except EOFError:
                yield Tally(Counter([ENDED]), [(seed, Fault(ENDED, "", "a crash, or too much time or memory"))])
                if rest := working.pop(reader):
                    start(list(rest))
            else:
                if not working[reader]:
                    del working[reader]


def show_minimised(seed, fault, draw):
    properties = [name for name in PROPERTIES if name in fault.kind] or ["verdicts"]

    def like(model):
        try:
            trials = Trials(model)  # a cut may leave a loop without an end
            faults = examine(trials, properties, again=fault)[0] if trials.end_within(0.5) else []
        except NotLoaded:
            return None
        return next((x for x in faults if (x.kind, x.question) == (fault.kind, fault.question)), None)

    model = minimised(draw(seed), like)
    text = onnx.printer.to_text(model)
    print(f"\nseed {seed}: {like(model)}\n{re.sub(r'(?s)^<.*?>', '', text).strip()}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", default="0..999", help="FIRST..LAST, or several with commas between them")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--properties", nargs="+", choices=PROPERTIES, default=["verdicts"])
    parser.add_argument("--thorough", action="store_true", help="put every question at every size")
    parser.add_argument("--minimise", action="store_true", help="print the least model that shows each fault")
    parser.add_argument(
        "--nests", dest="draw", action="store_const", const=nest_of_loops, default=program, help="deep loops only"
    )
    options = parser.parse_args()
    spans = [[int(end) for end in span.split("..")] for span in options.seeds.split(",")]
    seeds = [seed for span in spans for seed in range(span[0], span[-1] + 1)]
    shapecheck.check(program(0))  # each worker starts with the rules loaded
    start, tally = time.monotonic(), Tally()
    for part in _tallies(seeds, options):
        tally.add(part)
        for seed, fault in part.faults:
            print(f"seed {seed}: {' '.join(str(fault).split())}", flush=True)
    for seed, fault in dict(tally.faults).items() if options.minimise else ():
        if fault.kind != ENDED:
            show_minimised(seed, fault, options.draw)
    counts = tally.counts
    for name in [*sorted(counts.keys() - set(KINDS)), *KINDS]:
        print(f"{counts[name]:>10,}  {name}")
    print(f"{counts['true ranges proved'] / max(counts['true ranges'], 1):>10.1%}  of the true ranges are proved")
    print(f"{tally.slowest[0]:>9.2f}s  the slowest check, of seed {tally.slowest[1]}")
    print(f"{time.monotonic() - start:>9.0f}s  in all")
    return int(bool(tally.faults))


if __name__ == "__main__":
    sys.exit(main())
