"""In a front end that drops what background threads send, the browser's questions must bring everything."""

import threading

import pytest

from nbhelpers.widgets.explorer.session import Session
from tests.explorer.loaders import scans


@pytest.mark.parametrize("has_panels", [False, True])
def test_the_viewer_is_sent_again_whatever_panels_the_browser_has(explore, has_panels):
    page, states = explore(scans()).wait().widget, []
    page.viewer._send = lambda message, buffers=None: states.append(message.get("state", {}))
    has = {name: serial for name, (serial, _) in page._panels.items() if has_panels}
    for _ in range(2):
        page._receive(page, {"has": has}, [])
    assert [bool(state["_axial"]) for state in states] == [True]


def test_the_browser_is_not_told_to_stop_asking_while_the_last_results_are_drawn(explore, monkeypatch):
    results = explore(scans()).wait().widget._listener.cursor.results
    session, answers = Session(None), []
    asking = threading.Thread(target=lambda: answers.append(session.is_busy()))
    draw, asked = session._draw_results, threading.Event()

    def draw_while_asked(*arguments):
        asking.start()
        asking.join(0.1)
        session.sample.jobs_for = lambda cursor: {"read": lambda cancelled: asked.wait()}
        draw(*arguments)

    monkeypatch.setattr(session, "_draw_results", draw_while_asked)
    session.sample.draw = lambda cursor: None
    session.show_results(results, final=True)
    asking.join()
    asked.set()
    session.close()
    assert answers == [True]
