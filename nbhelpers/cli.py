"""The `nbhelpers` command."""

import argparse
import ast
import contextlib
import importlib
import importlib.util
import inspect
import io
import itertools
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from torch.utils.data import DataLoader, Dataset

import nbhelpers as nbh
from nbhelpers.fixes.naming import with_variables
from nbhelpers.model import words
from nbhelpers.report.storage.atomic import destination, write_text
from nbhelpers.report.text import printable
from nbhelpers.scan.scanner import Options

CLEAN, FINDINGS, ERROR, INTERRUPTED = 0, 1, 2, 130
_FOLDER_OPTIONS = ("labels", "label_column", "name_column", "masks")
_SCAN_OPTIONS = (
    "batch_size",
    "collate_fn",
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
)
_EPILOG = """examples:
  nbhelpers train.py:make_loader --html report.html
  nbhelpers project.data:dataset --batch-size 8 --save report.nbh
  nbhelpers scans/ --batch-size 4 --labels labels.csv
  nbhelpers new_scans/ --against last_week.nbh
  nbhelpers report.nbh --markdown -

exit code: 0 clean, 1 errors or warnings found, 2 no scan, or an output not written, 130 interrupted"""


class _UsersCodeFailed(Exception):
    """The user's module or function raised. The cause is shown with its traceback."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    try:
        arguments = _parser().parse_args(argv)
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
    if isinstance(error, _UsersCodeFailed) and error.__cause__:
        _show_traceback(error.__cause__)
    elif not isinstance(error, ValueError | TypeError | OSError | nbh.VolumeError):
        traceback.print_exception(error)
    print(printable(f"nbhelpers: {prefix}{error}"), file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "nbhelpers",
        description="Read every sample of a PyTorch DataLoader, and say what is wrong with it.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("target", help="module:name or file.py:name, a folder of scans, or a saved report")
    parser.add_argument("--version", action="version", version=f"nbhelpers {nbh.__version__}")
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
    add("--client", metavar="ADDRESS", help="of a Dask scheduler, to read on its cluster")
    add("--ranks", type=int, metavar="N", help="call the function once for each of N ranks of a distributed run")
    add("--consume", action="store_true", default=None, help="read a stream although that takes its items away")
    add("--progress", action=argparse.BooleanOptionalAction, help="default: only in a terminal")
    add = parser.add_argument_group("output").add_argument
    add("--save", metavar="FILE", help="write a report that this command and Report.load open")
    add("--html", metavar="FILE", help="write a self-contained page")
    add("--no-pictures", action="store_true", help="leave the samples out of that page")
    add("--markdown", metavar="FILE", help="write a short version for a post; - prints it in place of the text")
    add("--identifiers", action="store_true", help="keep paths and IDs of samples in the page and the post")
    return parser


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        raise argparse.ArgumentTypeError(
            "it must be a Python literal with dtypes in quotes, such as \"{'image': ((None, 64, 64), 'float32')}\""
        ) from None


def _run(arguments: argparse.Namespace) -> int:
    _check_outputs(arguments)
    with contextlib.ExitStack() as stack:
        with contextlib.redirect_stdout(sys.stderr):  # what the user's code prints is no part of the report
            report = _report_on(arguments, stack)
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
    markdown = partial(report.to_markdown, identifiers=arguments.identifiers)
    outputs["The report on standard output"] = lambda: print(
        markdown().rstrip() if arguments.markdown == "-" else report, file=stdout, flush=True
    )
    if arguments.markdown not in (None, "-"):
        outputs[f"--markdown {arguments.markdown}"] = lambda: write_text(arguments.markdown, markdown())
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
    inputs = [arguments.target, arguments.target.rpartition(":")[0], arguments.labels, arguments.against]
    taken = {Path(path).expanduser().resolve() for path in inputs if path}
    outputs = ("save", "html", "markdown") + (("resume",) if arguments.resume != arguments.save else ())
    for option, path in _given(arguments, outputs).items():
        if path == "-" and option == "markdown":
            continue
        if path == "-" or (target := destination(path)) in taken:
            raise ValueError(f"--{option} needs a file of its own, and {path} is in use. Choose another name.")
        taken.add(target)


def _given(arguments: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _refuse(options: dict[str, Any], reason: str) -> None:
    if options:
        raise ValueError(f"Leave out {words.listed(['--' + name.replace('_', '-') for name in options])}: {reason}.")


def _report_on(arguments: argparse.Namespace, stack: contextlib.ExitStack) -> nbh.Report:
    target, path = arguments.target, Path(arguments.target).expanduser()
    for_folder, options = _given(arguments, _FOLDER_OPTIONS), _given(arguments, _SCAN_OPTIONS)
    if path.is_file() and path.suffix not in (".py", ".ipynb"):
        report = nbh.Report.load(path)
        _refuse(for_folder | options, "a saved report's scan is already done")
        return report
    if target and path.is_dir():
        found, data = None, nbh.VolumeFolder(path, **for_folder)
    elif path.is_file() or ":" in target:
        _refuse(for_folder, f"{target} is not a folder of scans")
        found = _find(target)
        data = found if arguments.ranks else _called_if_factory(found, target)
    else:
        raise ValueError(f"There is no folder or saved report {target!r}. For code, write file.py:name or module:name.")
    for name in options.keys() & {"collate_fn", "step", "embed"}:
        options[name] = _find(options[name])
        if not callable(options[name]):
            raise TypeError(f"--{name.replace('_', '-')} needs a function, and {getattr(arguments, name)} is not one.")
    if _names_code(options.get("tokenizer", "")):
        options["tokenizer"] = _find(options["tokenizer"])
    if _names_code(against := options.get("against", "")):
        options["against"] = _find(against) if arguments.ranks else _called_if_factory(_find(against), against)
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


def _names_code(argument: str) -> bool:
    return ":" in argument and not Path(argument).expanduser().exists()


def _find(reference: str) -> Any:
    place, _, name = reference.rpartition(":")
    if ".ipynb" in reference:
        raise ValueError("A notebook cannot be imported. Call nbh.diagnose(loader) in it, or move the loader to a .py.")
    if not place or not all(part.isidentifier() for part in name.split(".")):
        example = f"{place or name}:make_loader"
        raise ValueError(f"{reference!r} does not end in the name of a function or a variable, as {example} does.")
    sys.path.insert(0, os.getcwd())  # as `python -m` does
    found = _import_file(Path(place).expanduser()) if place.endswith(".py") else _import_module(place)
    for part in name.split("."):
        if not hasattr(found, part):
            known = [
                each for each, value in getattr(found, "__dict__", {}).items() if _could_be_target(each, value, found)
            ]
            raise ValueError(
                f"{place} has no {name!r}. It has {words.listed(known) or 'no function, loader or dataset'}. "
                "What is made under `if __name__ == '__main__'` or inside a function cannot be reached."
            )
        found = getattr(found, part)
    return found


def _could_be_target(name: str, value: Any, module: Any) -> bool:
    own = getattr(value, "__module__", None) == getattr(module, "__name__", "")
    is_data = isinstance(value, DataLoader | Dataset | list)
    return not name.startswith("_") and (own or is_data)


def _import_module(name: str) -> ModuleType:
    try:
        with _users_code(f"Importing {name}"):
            return importlib.import_module(name)
    except _UsersCodeFailed as failed:
        if isinstance(failed.__cause__, ModuleNotFoundError) and f"{name}.".startswith(f"{failed.__cause__.name}."):
            raise ValueError(f"There is no module {name!r}. Run this in its folder, or write file.py:name.") from None
        raise


def _import_file(given: Path) -> ModuleType:
    """Import a file under the name that `import` would give it, so that relative imports and spawned workers work."""
    if not given.is_file():
        raise FileNotFoundError(f"There is no file {given}.")
    path = given.resolve()
    packages = list(itertools.takewhile(lambda folder: (folder / "__init__.py").is_file(), path.parents))
    name = ".".join([*(folder.name for folder in reversed(packages)), path.stem])
    sys.path[:0] = [str(path.parents[len(packages)]), str(path.parent)]
    if getattr(sys.modules.get(name), "__file__", None) == str(path):
        return sys.modules[name]
    name = f"_checked_{path.stem}" if name in sys.modules else name  # such as the user's own code.py
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with _users_code(f"Importing {given}"):
        spec.loader.exec_module(module)
    return module


def _called_if_factory(found: Any, reference: str) -> Any:
    if isinstance(found, type) or (
        callable(found) and not hasattr(found, "__getitem__") and not hasattr(found, "__iter__")
    ):
        try:
            inspect.signature(found).bind()
        except TypeError as error:
            raise TypeError(f"{reference} needs arguments ({error}). Name a function that supplies them.") from None
        with _users_code(f"Calling {reference}"):
            found = found()
    inside = list(found.values()) if type(found) is dict else found if type(found) in (list, tuple) else []
    if any(isinstance(item, DataLoader | Dataset) for item in inside[:10]):
        raise TypeError(f"{reference} gives a {type(found).__name__} of loaders or datasets. Name just one of them.")
    return found


@contextlib.contextmanager
def _users_code(action: str) -> Iterator[None]:
    """A script that parses its arguments does not see ours, and one that exits does not choose our exit code."""
    argv, sys.argv = sys.argv, sys.argv[:1]
    try:
        yield
    except (Exception, SystemExit) as error:
        raise _UsersCodeFailed(f"{action} raised {type(error).__name__}, so nothing was checked.") from error
    finally:
        sys.argv = argv


def _show_traceback(error: BaseException) -> None:
    shown = traceback.TracebackException.from_exception(error)
    ours = (__file__, importlib.__file__, "<frozen")
    shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith(ours)]
    print(printable("".join(shown.format())), end="", file=sys.stderr)
