"""Drive a real JupyterLab on loopback through Chromium, from a test or from a script.

with jupyter_lab() as lab, lab.notebook(["1 + 1"], theme="dark") as notebook:
    notebook.wait_for_cells()
    notebook.cells.first.screenshot(path="cell.png")
"""

import contextlib
import importlib.util
import itertools
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
PATIENCE = 60  # seconds; only a failing test waits this long
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
IN_NOTEBOOK_7 = os.environ.get("NBHELPERS_FRONT_END") == "notebook"
IN_FIREFOX = os.environ.get("NBHELPERS_BROWSER") == "firefox"
needs_chromium = pytest.mark.skipif(IN_FIREFOX, reason="Playwright can do this only in Chromium")
THEMES = {"light": "JupyterLab Light", "dark": "JupyterLab Dark"}

EXECUTE = """async code => {
  const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel;
  const future = kernel.requestExecute({code, store_history: false});
  let text = "";
  future.onIOPub = ({content}) => {
    text += content.name === "stdout" ? content.text : content.data?.["text/plain"] ?? "";
  };
  const {content} = await future.done;
  return {text, error: content.status === "ok" ? null : `${content.ename}: ${content.evalue}`};
}"""
ADD_CELL = """source => {
  const notebook = jupyterapp.shell.currentWidget.content;
  const index = notebook.widgets.length;
  notebook.model.sharedModel.insertCell(index, {cell_type: "code", source, metadata: {trusted: true}});
  notebook.deselectAll();
  notebook.activeCellIndex = index;
  window.cellsDone = jupyterapp.commands.execute("notebook:run-cell");
  return notebook.widgets.filter(cell => cell.model.type === "code").length - 1;
}"""


class KernelError(Exception):
    """Code sent to the notebook's kernel raised."""


def find_chromium():
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


def missing_requirement():
    """Why browser tests cannot run here, or None if they can."""
    for module in ("playwright", "jupyterlab"):
        if not importlib.util.find_spec(module):
            return f"{module} is not installed"
    return None if find_chromium() else "Chromium is not on PATH"


def poll(condition, what):
    """Return the first true result of `condition`."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Gave up waiting for {what}")
        time.sleep(0.05)
    return result


class Notebook:
    """An open notebook: its Playwright `page`, a locator of its code `cells`, and uncaught JavaScript `errors`."""

    def __init__(self, page, path):
        self.page, self.path = page, path
        self.cells = page.locator(".jp-Notebook .jp-CodeCell")
        self.errors = []
        page.on("pageerror", lambda error: self._keep(error.stack or error.message))

    def _keep(self, stack):
        """Notebook 7 raises an error in its own code as it starts. A widget's code is loaded from a blob."""
        if "blob:" in stack or "/static/notebook/" not in stack:
            self.errors.append(stack)

    def run(self, code):
        """Run code in the kernel, outside any cell; return what it printed and the repr of its last expression."""
        reply = self.page.evaluate(EXECUTE, code)
        if reply["error"]:
            raise KernelError(reply["error"])
        return reply["text"].strip()

    def wait_until(self, expression):
        """Wait until a Python expression is true in the kernel, as after a click that the kernel has yet to hear of."""
        poll(lambda: self.run(f"bool({expression})") == "True", expression)

    def add_cell(self, source, wait=True):
        """Append a code cell, run it and return its locator."""
        cell = self.cells.nth(self.page.evaluate(ADD_CELL, source))
        if wait:
            self.wait_for_cells()
        return cell

    def wait_for_cells(self):
        """Wait until the cells last started have finished."""
        self.page.evaluate("async () => { await window.cellsDone }")

    def save(self):
        """Save the notebook and return the file's JSON."""
        self.page.evaluate("() => jupyterapp.shell.currentWidget.context.save()")
        return json.loads(self.path.read_text(encoding="utf-8"))


class Lab:
    """A running JupyterLab and a browser. Kernels start in `root`, and can import `tests`."""

    def __init__(self, folder, url, token, browser):
        self.root = folder / "notebooks"
        self._folder, self._url, self._token, self._browser = folder, url, token, browser
        self._numbers = itertools.count()

    @contextlib.contextmanager
    def notebook(self, sources, theme="light", viewport=(1280, 900)):
        """Start running `sources` as the cells of a fresh notebook with its own kernel; do not wait for them."""
        import nbformat

        name = f"notebook-{next(self._numbers)}"
        book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
        book.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        path = self.root / f"{name}.ipynb"
        nbformat.write(book, path)
        _write_setting(self._folder, "apputils-extension/themes", {"theme": THEMES[theme]})
        with self._browser.new_context(viewport={"width": viewport[0], "height": viewport[1]}) as context:
            context.set_default_timeout(PATIENCE * 1000)
            page = context.new_page()
            notebook = Notebook(page, path)
            route = "notebooks" if IN_NOTEBOOK_7 else f"lab/workspaces/{name}/tree"
            page.goto(f"{self._url}{route}/{path.name}?token={self._token}")
            page.wait_for_function(
                "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
            )
            page.locator("#jupyterlab-splash").wait_for(state="detached")
            page.evaluate("() => { window.cellsDone = jupyterapp.commands.execute('notebook:run-all-cells') }")
            try:
                yield notebook
            finally:
                page.evaluate("() => jupyterapp.shell.currentWidget?.sessionContext?.shutdown()")


def _write_setting(folder, plugin, values):
    path = folder / "settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(values))


def _start_server(folder, token, log):
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(REPOSITORY), os.environ.get("PYTHONPATH")])),
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(folder / "config"),
        "JUPYTER_RUNTIME_DIR": str(folder / "runtime"),
        "IPYTHONDIR": str(folder / "ipython"),
        "JUPYTERLAB_SETTINGS_DIR": str(folder / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(folder / "workspaces"),
    }
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        f"--ServerApp.root_dir={folder / 'notebooks'}",
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    module = "notebook" if IN_NOTEBOOK_7 else "jupyterlab"
    options += ["--JupyterNotebookApp.expose_app_in_browser=True"] * IN_NOTEBOOK_7
    return subprocess.Popen([sys.executable, "-m", module, *options], env=environment, stdout=log, stderr=log)


def _server_url(server, folder):
    if server.poll() is not None:
        raise RuntimeError(f"JupyterLab did not start:\n{(folder / 'server.log').read_text()}")
    for path in (folder / "runtime").glob("jpserver-*.json"):
        with contextlib.suppress(json.JSONDecodeError):  # still being written
            return json.loads(path.read_text())["url"]
    return None


def _launch(playwright):
    if IN_FIREFOX:  # the system's own, through WebDriver BiDi
        return playwright.firefox.launch(channel="moz-firefox", executable_path=shutil.which("firefox"))
    return playwright.chromium.launch(executable_path=find_chromium(), args=CHROMIUM_FLAGS)


@contextlib.contextmanager
def jupyter_lab():
    """Start JupyterLab with private settings, and Chromium; yield a `Lab`."""
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as name, open(Path(name) / "server.log", "w") as log:
        folder, token = Path(name), secrets.token_hex(16)
        (folder / "notebooks").mkdir()
        _write_setting(folder, "notebook-extension/tracker", {"windowingMode": "none"})
        _write_setting(folder, "apputils-extension/notification", {"fetchNews": "false"})
        server = _start_server(folder, token, log)
        try:
            with (
                sync_playwright() as playwright,
                _launch(playwright) as browser,
            ):
                yield Lab(folder, poll(lambda: _server_url(server, folder), "JupyterLab"), token, browser)
        finally:
            server.terminate()
            try:
                server.wait(PATIENCE)
            except subprocess.TimeoutExpired:
                server.kill()
