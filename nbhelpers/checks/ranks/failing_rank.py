"""A rank cannot make its loader, and the others would wait for it."""

from collections.abc import Iterator

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.ranks.run import rank_check
from nbhelpers.model import words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    run = evidence.given.run
    evidence.require(run, "It needs ranks=, and a function that makes the loader.")
    if not run or not run.failure:
        return
    (rank, fault), done = run.failure, sorted(run.shares)
    remedy = (
        "Correct that line. If one rank prepares files for all, the others have to wait for it with dist.barrier()."
    )
    if fault.kind == "hang":
        remedy = (
            "Every rank has to make the same calls of dist.barrier() and its like, in the same order. If making the "
            "loader is just slow, raise timeout=."
        )
    others = f" {words.sentence(words.count(len(done), 'rank'))[:-1]} got through." if done and rank not in done else ""
    yield Finding(
        "ranks",
        "error",
        f"{words.sentence(f'On rank {rank}: {fault}')}{others} In a real run, the others wait until they time out.",
        remedy,
        headline=f"rank {rank} {'fails while it reads' if rank in done else 'cannot make its loader'}",
        details=fault.line,
    )


CHECK = rank_check("failing_rank", "a rank that cannot make its loader", find, finds_errors=True)
