import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent


def python(*arguments, **settings):
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True, **settings).stdout


def test_headless_use_imports_no_plotting_and_no_widgets():
    script = """
import sys, torch, nbhelpers as nbh
report = nbh.diagnose([torch.ones(3)] * 7 + [torch.ones(2)], batch_size=2, progress=False)
str(report), report._repr_html_(), list(nbh.watch(report.fix(quiet=True)))
print(sorted({"matplotlib", "ipywidgets", "anywidget", "pandas"} & set(sys.modules)))
"""
    assert python("-c", script) == "[]\n"


def test_each_module_can_be_the_first_to_be_imported():
    """A spawned worker starts with whichever module its pickle names."""
    script = """
import importlib, pkgutil, sys, nbhelpers
for name in [each.name for each in pkgutil.walk_packages(nbhelpers.__path__, "nbhelpers.")]:
    if name.count(".") == 2 and name.split(".")[1] in ("api", "fixes"):
        for loaded in [each for each in sys.modules if each.startswith("nbhelpers")]:
            del sys.modules[loaded]
        print(importlib.import_module(name).__name__)
"""
    assert "nbhelpers.api.watching" in python("-c", script).split()


def test_the_wheel_holds_every_file_and_works_outside_the_checkout(tmp_path):
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = set(archive.namelist())
        archive.extractall(tmp_path)
    assets = [path for suffix in ("py", "js", "css", "md") for path in (ROOT / "nbhelpers").rglob(f"*.{suffix}")]
    assert {path.relative_to(ROOT).as_posix() for path in assets} <= packed
    script = """
import nbhelpers as nbh
print(nbh.__file__)
print(nbh.explore(nbh.examples.head_ct_loader((8, 16, 16))).wait().report.culprits)
"""
    printed = python("-c", script, cwd=tmp_path).splitlines()
    assert (printed[0], printed[-1]) == (str(tmp_path / "nbhelpers" / "__init__.py"), "[402]")


def test_importing_the_package_loads_nothing_else():
    script = (
        "import sys, nbhelpers; assert not [name for name in sys.modules if name.startswith(('nbhelpers.', 'torch'))]"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
