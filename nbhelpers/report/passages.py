"""A sample of tokens as decoded text: plain, as HTML, and as a line under a finding."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from nbhelpers.checks.subjects import subjects
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.passages import Passage, Span, Use
from nbhelpers.report.html import text
from nbhelpers.report.results import Results
from nbhelpers.report.text import printable
from nbhelpers.scan.fetch import Cancelled, never
from nbhelpers.scan.reader import Key, Reader

DECODED = "decoded"
"""The label of a finding's detail that quotes a sample."""
MOST_CHARACTERS, MOST_SPANS = 4000, 600
EXCERPT_CHARACTERS, EXCERPT_SPANS, MOST_EXCERPTS = 90, 14, 4
_STYLES: dict[Use, str] = {
    "target": "font-weight:600;border-bottom:2px solid #2f9e55;background:rgb(47 158 85/16%)",
    "ignored": "font-style:italic;opacity:.72",
    "padding": "text-decoration:line-through;opacity:.6",
    "learnt padding": "font-weight:600;text-decoration:line-through;border-bottom:3px double #e0443a",
    "input": "",
}
_SPECIAL = "border:1px solid #888;border-radius:4px;padding:0 2px;margin:0 1px;font-size:.88em"
_PASSAGE = (
    "white-space:pre-wrap;overflow-wrap:anywhere;max-height:22em;overflow-y:auto;margin:2px 0 6px;text-align:left;"
    "font:12px/1.8 var(--jp-code-font-family,ui-monospace,monospace)"
)
_IDENTIFIER = re.compile(r"\S*(?:@|\w[/\\]\w|\d(?:[-. ]?\d){3})\S*")


@dataclass(frozen=True, repr=False)
class Decoded:
    """A sample as the loss sees it. It prints as text and shows as HTML in a notebook."""

    passages: tuple[Passage, ...]

    def __repr__(self) -> str:
        return as_text(self.passages)

    def _repr_html_(self) -> str:
        return as_html(self.passages)


def is_text(results: Results) -> bool:
    return any(subject.is_text(results.evidence) for subject in subjects())


def passages_of(
    results: Results, row: int, cancelled: Cancelled = never, keeps_child: bool = True
) -> tuple[Passage, ...]:
    """Empty where the sample is no text, or cannot be read again."""
    evidence, source = results.evidence, results.source
    if source is None or row in results.scan.faults:
        return ()

    def read_again(function: Callable[[Reader, Key], Any]) -> Any:
        return source.fetcher.apply(results.scan, [row], function, cancelled, keeps_child)[row]

    chosen = [subject for subject in subjects() if subject.is_text(evidence)]
    return tuple(each for subject in chosen for each in subject.passages(evidence, row, read_again))


def decoded(results: Results, row: int) -> Decoded:
    if results.source is None:
        raise ValueError("This report was loaded without its dataset. Diagnose the loader itself to see its texts.")
    if not (passages := passages_of(results, row, keeps_child=False)):
        reason = "could not be read again" if is_text(results) else "has no field that was recognised as token ids"
        raise ValueError(f"The sample at {results.samples.name(row)} {reason}.")
    return Decoded(passages)


def with_excerpts(results: Results) -> Results:
    """Each of the first findings on tokens quotes one of its samples."""
    if not (results.findings and results.source and results.source.given.tokenizer and results.scan.finished):
        return results

    def quoting(finding: Finding) -> Finding:
        rows = results.plan.keys.rows(finding.indices[:1]).tolist() or results.samples.typical[:1]
        is_about_text = finding.indices or finding.kind in ("labels", "values")
        passages = passages_of(results, rows[0], keeps_child=False) if rows and is_about_text else ()
        if not passages:
            return finding
        name = results.samples.name(rows[0])
        quoted = [(DECODED, f"{name}, {as_text([each], EXCERPT_CHARACTERS, EXCERPT_SPANS)}") for each in passages]
        return replace(finding, details=(*finding.details, *quoted))

    try:
        findings = [*map(quoting, results.findings[:MOST_EXCERPTS]), *results.findings[MOST_EXCERPTS:]]
    except KeyboardInterrupt:  # the findings are complete without their excerpts
        return results
    return replace(results, summary=replace(results.summary, findings=findings))


def without_identifiers(passages: Sequence[Passage]) -> tuple[Passage, ...]:
    """Hides addresses, paths and long numbers. A name cannot be told from other words, and stays."""

    def hidden(span: Span) -> Span:
        return span if span.is_special else span._replace(text=_IDENTIFIER.sub("<hidden>", span.text))

    return tuple(Passage(title, tuple(map(hidden, spans))) for title, spans in passages)


def _shortened(spans: Sequence[Span], characters: int, most: int) -> list[Span]:
    """Most faults lie at the ends of a text, or where its use changes, so the middles are left out."""
    kept = list(spans)
    if len(kept) > most:
        left_out = sum(span.tokens for span in kept[most // 2 : -most // 2])
        kept[most // 2 : -most // 2] = [Span(f" … {words.count(left_out, 'token')} … ", "input", left_out)]
    half = characters // 2
    return [
        span._replace(text=f"{span.text[:half]} … {span.text[-half:]}") if len(span.text) > characters + 3 else span
        for span in kept
    ]


def as_text(passages: Sequence[Passage], characters: int = MOST_CHARACTERS, most: int = MOST_SPANS) -> str:
    """Such as `input_ids: [ignored: Hi?][target: Hello.⟨</s>⟩][padding: ⟨<pad>⟩]`."""
    lines = []
    for title, spans in passages:
        line, use = "", "input"
        for span in _shortened(spans, characters, most):
            if span.use != use:
                line += "]" * (use != "input") + f"[{span.use}: " * (span.use != "input")
                use = span.use
            line += f"⟨{span.text}⟩{_times(span)}" if span.is_special else span.text
            line += f"→{span.label}" * bool(span.label)
        lines.append(f"{title}: {line}{']' * (use != 'input')}".replace("\n", "↵"))
    return printable("\n".join(lines))


def as_html(passages: Sequence[Passage]) -> str:
    """With its own styles, since it is shown in a cell, in the explorer and on a page."""
    parts = []
    for title, spans in passages:
        body = "".join(map(_span_html, _shortened(spans, MOST_CHARACTERS, MOST_SPANS)))
        counts = {use: sum(span.tokens for span in spans if span.use == use) for use in _STYLES}
        legend = [f'<span style="{_STYLES[use]}">{use}</span> {count:,}' for use, count in counts.items() if count]
        legend += [f'<span style="{_SPECIAL}">special</span>'] * any(span.is_special for span in spans)
        head = f'<div style="font-size:11px;text-align:left"><code>{text(title)}</code> {" · ".join(legend)}</div>'
        parts.append(f'{head}<div style="{_PASSAGE}" tabindex="0">{body}</div>')
    return f'<div class="nbh-decoded tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _span_html(span: Span) -> str:
    body = text(span.text).replace("\n", "↵\n")
    if span.is_special:
        body = f'<span style="{_SPECIAL}">{body}</span>{_times(span)}'
    label = f"<sub>{text(span.label)}</sub>" if span.label else ""
    return f'<span title="{span.use}" style="{_STYLES[span.use]}">{body}{label}</span>'


def _times(span: Span) -> str:
    return f"\N{MULTIPLICATION SIGN}{span.tokens:,}" if span.tokens > 1 else ""
