"""Withdraws each repair that would not be right in every epoch, and gives the others their code to paste."""

from dataclasses import replace
from typing import Any

import numpy as np

from nbhelpers.checks.batch_layout import has_layout
from nbhelpers.checks.collation.padding import is_in_dict
from nbhelpers.checks.collation.whole_batches import fills_whole_batches
from nbhelpers.checks.evidence import Evidence
from nbhelpers.fixes.apply import can_be_listed, code_for, names_samples
from nbhelpers.fixes.loaders import rebuild
from nbhelpers.loaders.adapters import torch_loader
from nbhelpers.model import actions, words
from nbhelpers.model.findings import EXPLORE_CODE, Finding
from nbhelpers.scan.fetch import Fetcher
from nbhelpers.scan.partners import draws_partners
from nbhelpers.scan.stream_order import keeps_its_order
from nbhelpers.scan.table import Scan

MAX_DROPPED = 0.5
_PARTNERS = (
    "each sample can draw others at random, as for MixUp, a mosaic or a triplet, so a skipped one would still be read. "
    "Take it out of the list that the dataset is built from."
)


def with_code(
    findings: list[Finding], evidence: Evidence, loader: Any, options: str | None, fetcher: Fetcher
) -> list[Finding]:
    """`options` are the arguments that repeat the diagnosis, as for `changes_for`."""
    scan = evidence.scan
    skips = any(isinstance(each.repair, actions.Skip) for each in findings)
    # Two of these read samples again, so each is asked only if its answer matters.
    for_all = _of_loader(loader) if any(each.repair for each in findings) else ""
    by_index = ""
    if not for_all and any(map(names_samples, findings)):
        by_index = _of_stream(findings, scan, fetcher) if scan.setup.stream else _of_keys(findings, scan, options)
    has_partners = skips and not (for_all or by_index) and draws_partners(scan, evidence.origin, fetcher)
    for_skips = _PARTNERS if has_partners else ""
    keep_batches = skips and any(fills_whole_batches(evidence, each) for each in evidence.differing("size"))
    sound = []
    for finding in findings:
        is_skip = isinstance(finding.repair, actions.Skip)
        reason = finding.repair and (for_all or (names_samples(finding) and by_index) or (is_skip and for_skips))
        if reason := reason or _of(finding, scan) or _of_wrapper(finding, loader):
            finding = replace(finding, repair=None, remedy=f"{finding.remedy} fix() cannot do this for you: {reason}")
        elif is_skip and keep_batches and scan.setup.torch_makes_batches:
            finding = replace(finding, repair=actions.Skip(keep_batches=True))
        sound.append(finding)
    return [
        replace(each, code=code_for(each, sound, scan, options) if each.repair else each.code or EXPLORE_CODE)
        for each in sound
    ]


def too_many_to_skip(findings: list[Finding], scan: Scan) -> str:
    """Empty if enough samples would be left. Indices past the end of the data are no loss."""
    skips = [finding for finding in findings if isinstance(finding.repair, actions.Skip)]
    dropped = {index for finding in skips if finding.kind != "length" for index in finding.indices}
    read = np.count_nonzero(scan.state) - sum(len(finding.indices) for finding in skips if finding.kind == "length")
    too_many = len(dropped) > MAX_DROPPED * read
    return f"skipping would drop {words.out_of(len(dropped), int(read))}." if too_many else ""


def _of_loader(loader: Any) -> str:
    try:
        rebuild(loader)
    except (ValueError, TypeError) as error:
        return f"the loader cannot be rebuilt ({error})."
    return ""


def _of_wrapper(finding: Finding, loader: Any) -> str:
    """The code of these repairs reads an attribute that a wrapper may not pass on."""
    needs = dict.fromkeys((actions.RestoreHU, actions.CopySamples, actions.CallMethod), "dataset")
    needs |= {actions.UseAsBatchSampler: "sampler", actions.WrapCollate: "collate_fn"}
    name = needs.get(type(finding.repair))
    if name is None or getattr(loader, name, None) is getattr(torch_loader(loader), name):
        return ""
    return f"a {type(loader).__name__} does not give its {name}. Repair the DataLoader inside it."


def _of(finding: Finding, scan: Scan) -> str:
    setup = scan.setup
    if isinstance(finding.repair, actions.Collate) and not setup.batched:
        return "fixes.Collate needs a batch_size."
    if isinstance(finding.repair, actions.Collate) and setup.last_step:
        for rule in finding.repair.rules:
            if rule.name == "Keep" or ((rule.mask or rule.lengths) and not is_in_dict(scan, rule.field)):
                return (
                    f"{words.named(rule.field)} would become a list or a tuple, which {setup.last_step} may not take."
                )
    if not isinstance(finding.repair, actions.Skip):
        return ""
    if finding.kind == "load" and any(rows[-1] in scan.faults for rows in scan.stream_passes().values()):
        return "the stream ends at the error, so every later sample would be lost too."
    if has_layout(scan):
        return (
            "the sampler seems to give each position in a batch a meaning, as with labelled and unlabelled "
            "halves or P classes of K samples, and a gap would shift them. Build it again without those indices."
        )
    return too_many_to_skip([finding], scan)


def _of_keys(findings: list[Finding], scan: Scan, options: str | None) -> str:
    if options is None and scan.plan.keys.kind == "other" and not all(can_be_listed(each.indices) for each in findings):
        return "the sampler's keys cannot be written as code. Pass the finding's indices to fixes.without."
    if scan.plan.new_keys or (scan.plan.cut and scan.plan.keys.kind == "other" and scan.plan.order != "fixed"):
        return "the sampler draws new keys in every epoch, so no list of bad ones is complete. Try fixes.SkipBad."
    return ""


def _of_stream(findings: list[Finding], scan: Scan, fetcher: Fetcher) -> str:
    if not scan.finished:
        return "the scan of this stream did not finish."
    if any(isinstance(finding.repair, actions.SetWorkers) for finding in findings):
        return "the positions in this stream change with its number of workers. Repair the workers first."
    return {
        True: "",
        False: "this stream's order changes between epochs, so a position does not identify a sample. "
        "fixes.SkipBad(dataset, is_bad) tests each sample as it comes.",
        None: "a position identifies a sample only if the stream keeps its order, and that could not be tried.",
    }[keeps_its_order(scan, fetcher)]
