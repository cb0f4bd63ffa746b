"""A report as short Markdown, for a forum post or an issue.

Everything that came from the user goes inside fences. Backslashes would not do: forums still turn @names, #numbers,
addresses and formulas into something else.
"""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping

from nbhelpers.model import words
from nbhelpers.model.records import Setup
from nbhelpers.model.summary import Summary
from nbhelpers.report.text import WIDTH, failure_rows, finding_lines, labelled, printable, tree_lines

MAX_FINDINGS = 5


def report_markdown(summary: Summary, setup: Setup, versions: Mapping[str, str], notice: str = "") -> str:
    failure = failure_rows(summary.failure)
    blocks = [f"**DataLoader diagnosis: {tally(summary)}**", _fenced([summary.verdict, *labelled(failure)])]
    blocks += [_fenced(finding_lines(finding, failure)) for finding in summary.findings[:MAX_FINDINGS]]
    if len(summary.findings) > MAX_FINDINGS:
        blocks.append(f"Not shown: {words.count(len(summary.findings) - MAX_FINDINGS, 'more finding')}.")
    if summary.anatomy:
        blocks += ["**One batch**", _fenced(tree_lines(summary.anatomy))]
    about = [" ".join(summary.coverage), loader_line(setup), versions_line(versions), notice]
    blocks += ["**Scan and versions**", _fenced(line for each in about for line in textwrap.wrap(each, WIDTH))]
    return "\n\n".join(blocks) + "\n"


def tally(summary: Summary) -> str:
    counts = Counter(finding.label for finding in summary.findings)
    found = ", ".join(words.count(count, severity) for severity, count in counts.items()) or "no findings"
    return f"{found} in an unfinished scan" if summary.partial else found


def loader_line(setup: Setup) -> str:
    sampler = "batch_sampler" if setup.batched and not setup.torch_makes_batches else "sampler"
    unless_default = {
        sampler: not setup.stream and setup.sampler,
        "collate_fn": setup.collate,
        "drop_last": setup.drop_last,
        "num_workers": setup.num_workers,
        "persistent_workers": setup.persistent,
        "multiprocessing_context": setup.num_workers and setup.start_method,
    }
    settings = "".join(f", {name}={value}" for name, value in unless_default.items() if value)
    return f"DataLoader({setup.dataset}, batch_size={setup.batch_size}{settings})"


def versions_line(versions: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def _fenced(lines: Iterable[str]) -> str:
    text = printable("\n".join(lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
