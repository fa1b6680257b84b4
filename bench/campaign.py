"""The safety campaign: seeded flights with boxes, in search of a broken limit."""

import pickle
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.markdown import table
from bench.saved import saved_folder
from onboard_sim.campaign.sortie import DURATION_S
from onboard_sim.campaign.verdict import Verdict, fly_sortie

SEEDS = range(80_000, 81_000)  # None of them was looked at while the controller was made.
QUICK_FLIGHTS = 10


def saved_verdict(path: Path) -> Verdict:
    if not path.exists():
        path.write_bytes(pickle.dumps(fly_sortie(int(path.stem))))
    return pickle.loads(path.read_bytes())


def run(data: Path | None, full: bool) -> str:
    (folder := saved_folder() / "campaign").mkdir(parents=True, exist_ok=True)
    seeds = SEEDS if full else SEEDS[:QUICK_FLIGHTS]
    with ProcessPoolExecutor() as pool:
        return report(list(pool.map(saved_verdict, [folder / f"{seed}.pickle" for seed in seeds])))


def report(verdicts: list[Verdict]) -> str:
    rows = []
    for count, flights in sorted(Counter(len(verdict.faults) for verdict in verdicts).items()):
        some = [verdict for verdict in verdicts if len(verdict.faults) == count]
        failed = sum(bool(verdict.failures) for verdict in some)
        unavoidable = sum(bool(verdict.violations) for verdict in some) - failed
        share = sum(v.followed_s for v in some) / max(sum(v.allowed_s for v in some), 1e-9)
        rows.append([count, flights, failed, unavoidable, f"{share:.1%}"])
    seeds_by_reason = defaultdict(list)
    for verdict in verdicts:
        if verdict.violations and not verdict.failures:
            seeds_by_reason[verdict.violations[0][1]].append(str(verdict.seed))
    failures = [
        [verdict.seed, ", ".join(verdict.faults) or "none", verdict.failures[0]]
        for verdict in verdicts
        if verdict.failures
    ]
    unavoidable_rows = [[reason, ", ".join(seeds)] for reason, seeds in seeds_by_reason.items()]
    return f"""## Safety campaign

Simulated: {len(verdicts):,} flights of {DURATION_S:.0f} s in field conditions, with boxes in place of pictures.
The [simulator's page](simulator.md#campaign) has the method.

{table("Faults|Flights|Broke a limit|Could not have kept it|Followed, of the time allowed", rows)}

{table("Seed|Faults|First limit broken", failures) if failures else "No flight broke a limit that it could have kept."}

{table("Why no controller could have kept the limit|Seeds", unavoidable_rows) if unavoidable_rows else ""}"""
