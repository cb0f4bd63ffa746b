"""The command's options, and their defaults from pyproject.toml."""

import argparse
import ast
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbhelpers as nbh
from nbhelpers.checks.selection import nearest
from nbhelpers.scan.scanner import Options

_PATHS = ("labels", "masks", "resume", "baseline", "save", "html", "markdown", "json", "csv")
_REFERENCES = ("collate_fn", "step", "embed", "tokenizer", "against", "group", "check")
_OVERRIDES = {"select": "ignore", "limit": "spread", "spread": "limit"}
"""A flag that also replaces another option's default."""
_EPILOG = """examples:
  nbhelpers train.py:make_loader --html report.html
  nbhelpers project.data:dataset --batch-size 8 --save report.nbh
  nbhelpers scans/ --batch-size 4 --labels labels.csv
  nbhelpers new_scans/ --against last_week.nbh
  nbhelpers new_scans/ --baseline accepted.nbh --ignore copies --json result.json
  nbhelpers report.nbh --markdown -

defaults: [tool.nbhelpers] in the nearest pyproject.toml, with the names of these options
exit code: 0 clean, 1 errors or warnings found, 2 no scan, or an output not written, 130 interrupted"""


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "nbhelpers",
        description="Read every sample of a PyTorch DataLoader, and say what is wrong with it.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("target", nargs="?", help="module:name or file.py:name, a folder of scans, or a saved report")
    parser.add_argument("--version", action="version", version=f"nbhelpers {nbh.__version__}")
    parser.add_argument("--explain", metavar="CHECK", help="print what a check looks for, and its remedy")
    add = parser.add_argument_group("for a dataset or a folder").add_argument
    add("--batch-size", type=int, metavar="N", help="default: 1")
    add("--collate-fn", metavar="MODULE:NAME", help="default: torch's")
    add = parser.add_argument_group("for a folder").add_argument
    add("--labels", metavar="FILE", help="a CSV or .xlsx file with a label for each scan")
    add("--label-column", metavar="NAME", help="the column that holds the labels")
    add("--name-column", metavar="NAME", help="the column that names the scans")
    add("--masks", metavar="FOLDER", help="masks that are named after the scans")
    add = parser.add_argument_group("scanning").add_argument
    add("--timeout", type=float, metavar="SECONDS", help=f"for one sample; default: {Options.timeout:g}")
    add("--workers", type=int, metavar="N", help="processes that read; 0 reads in this one")
    add("--limit", type=int, metavar="N", help="the most samples to read")
    add("--spread", type=int, metavar="N", help="read N samples from all over the dataset")
    add("--resume", metavar="FILE", help="go on from this report if it exists, and write it as the scan goes")
    add("--expect", type=_literal, metavar="DICT", help="""such as "{'image': ((None, 1, 64, 64), 'float32')}\"""")
    add("--step", metavar="MODULE:NAME", help="a function of one batch that runs the model and returns the loss")
    add("--embed", metavar="MODULE:NAME", help="a function from a batch to a vector for each sample")
    add("--tokenizer", metavar="MODULE:NAME|FOLDER", help="the tokenizer, or its folder or name; nothing is downloaded")
    add("--against", metavar="TARGET", help="the training data or its saved report, to look for leaks and drift")
    add("--group", metavar="FIELD|MODULE:NAME", help="a field or a function whose values must not be in both splits")
    add("--client", metavar="ADDRESS", help="of a Dask scheduler, to read on its cluster")
    add("--ranks", type=int, metavar="N", help="call the function once for each of N ranks of a distributed run")
    add("--consume", action="store_true", default=None, help="read a stream although that takes its items away")
    add("--progress", action=argparse.BooleanOptionalAction, help="default: only in a terminal")
    add = parser.add_argument_group("choosing checks").add_argument
    add("--select", action="extend", type=_names, metavar="NAMES", help="only these checks or kinds, with commas")
    add("--ignore", action="extend", type=_names, metavar="NAMES", help="not these; errors are always reported")
    add("--check", action="append", metavar="MODULE:NAME", help="your own rule: from a sample to None or a sentence")
    add("--baseline", metavar="FILE", help="a saved report, whose findings no longer fail")
    add = parser.add_argument_group("output").add_argument
    add("--save", metavar="FILE", help="write a report that this command and Report.load open")
    add("--html", metavar="FILE", help="write a self-contained page")
    add("--no-pictures", action="store_true", help="leave the samples out of that page")
    add("--markdown", metavar="FILE", help="write a short version for a post; - prints it in place of the text")
    add("--json", metavar="FILE", help="write the result for a script; - prints it in place of the text")
    add("--csv", metavar="FILE", help="write the copies, leaks and doubtful labels as a table, with their paths")
    add("--identifiers", action="store_true", help="keep paths and IDs of samples in the page and the post")
    return parser


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        raise argparse.ArgumentTypeError(
            "it must be a Python literal with dtypes in quotes, such as \"{'image': ((None, 64, 64), 'float32')}\""
        ) from None


def defaults_for(flags: argparse.Namespace) -> dict[str, Any]:
    """From the nearest pyproject.toml that has our table, for the options that no flag gives."""
    unset = vars(parser().parse_args([]))
    replaced = {name for name, value in vars(flags).items() if value != unset[name]}
    replaced |= {_OVERRIDES[name] for name in replaced & _OVERRIDES.keys()}
    for file in (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents)):
        try:
            table = file.is_file() and tomllib.loads(file.read_text("utf-8-sig")).get("tool", {}).get("nbhelpers")
            if isinstance(table, dict):
                sys.path.append(str(file.parent))  # for the modules that it names
                return {name: value for name, value in _settings(table, file.parent) if name not in replaced}
        except (ValueError, argparse.ArgumentError) as error:
            raise ValueError(f"{file} cannot be used: {error}") from None
    return {}


def _settings(table: dict[str, Any], folder: Path) -> Iterator[tuple[str, Any]]:
    """Each value is parsed as its flag would be. Paths are relative to the folder."""
    reader = parser()
    reader.exit_on_error = False
    unset = {name: value for name, value in vars(reader.parse_args([])).items() if name not in ("target", "explain")}
    for key, value in table.items():
        name, flag = key.replace("-", "_"), f"--{key.replace('_', '-')}"
        if name not in unset:
            closest = nearest(name, unset).replace("_", "-")
            raise ValueError(f"[tool.nbhelpers] has the unknown key {key!r}. Did you mean {closest!r}?")
        is_switch = unset[name] is False or name in ("consume", "progress")
        if is_switch != isinstance(value, bool):
            raise ValueError(f"{key} in [tool.nbhelpers] takes {'' if is_switch else 'a value, not '}true or false.")
        items = value if isinstance(value, list) and name in ("select", "ignore", "check") else [value]
        given = [f"{flag}={_located(name, str(item), folder)}" for item in items]
        yield name, value if is_switch else getattr(reader.parse_args(given), name)


def _located(name: str, value: str, folder: Path) -> str:
    names_file = name in _REFERENCES and (folder / (value.rpartition(":")[0] or value)).exists()
    return str(folder / Path(value).expanduser()) if names_file or (name in _PATHS and value != "-") else value
