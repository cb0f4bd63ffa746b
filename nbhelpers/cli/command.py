"""Runs the command: finds the target, diagnoses it and writes the outputs."""

import argparse
import contextlib
import importlib
import importlib.util
import io
import sys
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import nbhelpers as nbh
from nbhelpers.checks.pages import page_of
from nbhelpers.cli.arguments import defaults_for, parser
from nbhelpers.cli.user_code import UsersCodeFailed, called_if_factory, find, names_code, show_traceback
from nbhelpers.fixes.naming import with_variables
from nbhelpers.loaders.adapters import is_loader
from nbhelpers.model import words
from nbhelpers.report.storage.atomic import destination, write_text
from nbhelpers.report.text import printable

CLEAN, FINDINGS, ERROR, INTERRUPTED = 0, 1, 2, 130
_FOLDER_OPTIONS = ("labels", "label_column", "name_column", "masks")
_BATCHING = ("batch_size", "collate_fn")
_SCAN_OPTIONS = (
    *_BATCHING,
    "timeout",
    "workers",
    "limit",
    "spread",
    "resume",
    "expect",
    "client",
    "step",
    "against",
    "consume",
    "ranks",
    "embed",
    "tokenizer",
    "group",
    "select",
    "ignore",
    "check",
    "baseline",
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    try:
        arguments = parser().parse_args(argv)
        if arguments.target is None and arguments.explain is None:
            parser().error("name a target: module:name or file.py:name, a folder of scans, or a saved report")
    except SystemExit as stop:
        return ERROR if stop.code else CLEAN
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        print("nbhelpers: interrupted.", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:  # uncaught, it would exit with 1, which means findings
        _show_error(error)
        return ERROR


def _show_error(error: Exception, prefix: str = "") -> None:
    if isinstance(error, UsersCodeFailed) and error.__cause__:
        show_traceback(error.__cause__)
    elif not isinstance(error, ValueError | TypeError | OSError | nbh.VolumeError):
        traceback.print_exception(error)
    print(printable(f"nbhelpers: {prefix}{error}"), file=sys.stderr)


def _run(flags: argparse.Namespace) -> int:
    if flags.explain is not None:
        print(page_of(flags.explain))
        return CLEAN
    arguments = argparse.Namespace(**vars(flags) | defaults_for(flags))
    _check_outputs(arguments)
    with contextlib.ExitStack() as stack:
        with contextlib.redirect_stdout(sys.stderr):  # what the user's code prints is no part of the report
            report = _report_on(arguments, flags, stack)
        all_written = _write_outputs(report, arguments)
    if not all_written:
        return ERROR
    return INTERRUPTED if report.partial else CLEAN if report.ok else FINDINGS


def _write_outputs(report: nbh.Report, arguments: argparse.Namespace) -> bool:
    """Whether every output was written. One that fails, as on a full disk, does not stop the others."""
    stdout = sys.stdout
    outputs: dict[str, Callable[[], object]] = {}
    if arguments.save:
        outputs[f"--save {arguments.save}"] = lambda: report.save(arguments.save)
    texts: dict[str, Callable[[], Any]] = {
        "markdown": partial(report.to_markdown, identifiers=arguments.identifiers),
        "json": report.to_json,
    }
    shown = next((text for name, text in texts.items() if getattr(arguments, name) == "-"), report.__repr__)
    outputs["The report on standard output"] = lambda: print(shown().rstrip(), file=stdout, flush=True)
    for name, path in _given(arguments, list(texts)).items():
        if path != "-":
            outputs[f"--{name} {path}"] = partial(lambda path, text: write_text(path, text()), path, texts[name])
    if arguments.csv:
        outputs[f"--csv {arguments.csv}"] = partial(report.to_csv, arguments.csv)
    if arguments.html:
        outputs[f"--html {arguments.html}"] = partial(
            report.to_html, arguments.html, pictures=not arguments.no_pictures, identifiers=arguments.identifiers
        )
    failures = {}
    for name, write in outputs.items():
        try:
            with contextlib.redirect_stdout(sys.stderr):  # drawing samples runs the user's code
                write()
        except Exception as error:
            failures[name] = error
    for name, failure in failures.items():  # last, so that a long report does not scroll them out of sight
        _show_error(failure, f"{name} was not written: ")
    return not failures


def _check_outputs(arguments: argparse.Namespace) -> None:
    """Refuse a bad path before the scan, which may take hours."""
    inputs = [
        arguments.target,
        arguments.target.rpartition(":")[0],
        arguments.labels,
        arguments.against,
        arguments.baseline,
    ]
    taken = {Path(path).expanduser().resolve() for path in inputs if path}
    outputs = ("save", "html", "markdown", "json", "csv") + (("resume",) if arguments.resume != arguments.save else ())
    for option, path in _given(arguments, outputs).items():
        if path == "-" and (option == "markdown" or (option == "json" and arguments.markdown != "-")):
            continue
        if path == "-" or (target := destination(path)) in taken:
            raise ValueError(f"--{option} needs a file of its own, and {path} is in use. Choose another name.")
        taken.add(target)


def _given(arguments: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _refuse(options: dict[str, Any], reason: str) -> None:
    if options:
        raise ValueError(f"Leave out {words.listed(['--' + name.replace('_', '-') for name in options])}: {reason}.")


def _report_on(arguments: argparse.Namespace, flags: argparse.Namespace, stack: contextlib.ExitStack) -> nbh.Report:
    """A flag that does not fit the target is refused, and such a default is passed over."""
    target, path = arguments.target, Path(arguments.target).expanduser()
    for_folder, options = _given(arguments, _FOLDER_OPTIONS), _given(arguments, _SCAN_OPTIONS)
    if path.is_file() and path.suffix not in (".py", ".ipynb"):
        report = nbh.Report.load(path)
        _refuse(_given(flags, (*_FOLDER_OPTIONS, *_SCAN_OPTIONS)), "a saved report's scan is already done")
        return report
    if target and path.is_dir():
        found, data = None, nbh.VolumeFolder(path, **for_folder)
    elif path.is_file() or ":" in target:
        _refuse(_given(flags, _FOLDER_OPTIONS), f"{target} is not a folder of scans")
        found = find(target)
        data = found if arguments.ranks else called_if_factory(found, target)
    else:
        raise ValueError(f"There is no folder or saved report {target!r}. For code, write file.py:name or module:name.")
    if is_loader(data) or arguments.ranks:
        options = {name: value for name, value in options.items() if name not in _BATCHING or getattr(flags, name)}
    for name in options.keys() & {"collate_fn", "step", "embed"}:
        options[name] = _function(name, options[name])
    options["checks"] = [_function("check", reference) for reference in options.pop("check", [])]
    for name in options.keys() & {"tokenizer", "group"}:
        options[name] = find(options[name]) if names_code(options[name]) else options[name]
    if names_code(against := options.get("against", "")):
        options["against"] = find(against) if arguments.ranks else called_if_factory(find(against), against)
    elif against and Path(against).expanduser().is_dir() and arguments.labels:
        options["against"] = nbh.VolumeFolder(against, **_given(arguments, _FOLDER_OPTIONS[:3]))
    if "client" in options:
        if not importlib.util.find_spec("distributed"):
            raise ValueError("--client needs Dask. Install nbhelpers with its extra: nbhelpers[dask].")
        client = importlib.import_module("distributed").Client(options["client"])
        options["client"] = stack.enter_context(client)
    progress = sys.stderr.isatty() if arguments.progress is None else arguments.progress
    # Code to paste goes into the user's module, where only a loader that is no function's result has a name.
    name = target.rpartition(":")[2]
    with with_variables({name: data} if data is found else {}):
        return nbh.diagnose(data, progress=progress, **options)


def _function(option: str, reference: str) -> Callable[..., Any]:
    if not callable(found := find(reference)):
        raise TypeError(f"--{option.replace('_', '-')} needs a function, and {reference} is not one.")
    return found
