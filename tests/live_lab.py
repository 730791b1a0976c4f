"""A real JupyterLab, started by `workbench lab` on loopback with its token, and a page on it."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

PATIENCE_MS = 90_000
OFFLINE = [
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]


@contextmanager
def serving(folder, *paths, theme="JupyterLab Light"):
    """Runs the command in `folder`, apart from the user's own Jupyter settings. Gives the server's record."""
    home = folder / ".jupyter"
    settings = home / "CONFIG" / "lab" / "user-settings" / "@jupyterlab" / "apputils-extension"
    settings.mkdir(parents=True, exist_ok=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    (settings / "themes.jupyterlab-settings").write_text(json.dumps({"theme": theme}))
    places = {f"JUPYTER_{name}_DIR": str(home / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    # Containers often run tests as root.
    command = [sys.executable, "-m", "workbench", "lab", *paths, "--no-browser", "--allow-root", *OFFLINE]
    log = home / "log.txt"
    with log.open("w") as output:
        environment = os.environ | places | {"IPYTHONDIR": str(home / "ipython")}
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + PATIENCE_MS / 1000
        while "is running at" not in log.read_text() or "token=" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        record = json.loads((home / "RUNTIME" / f"jpserver-{server.pid}.json").read_text())
        printed = next(word for word in log.read_text().split() if word.endswith(f"token={record['token']}"))
        yield record | {"printed_url": printed}
    finally:
        # Jupyter stops its kernels on this signal.
        server.terminate()
        server.wait(60)


def open_explorer(browser, server, *, width=1280, height=1400):
    """The page at the printed address, and a live list of its errors and its blocked outside requests."""
    problems = []
    page = browser.new_page(viewport={"width": width, "height": height})
    page.set_default_timeout(PATIENCE_MS)
    own = urlsplit(server["url"]).netloc
    page.route(
        lambda url: urlsplit(url).netloc != own,
        lambda route: (problems.append(route.request.url), route.abort()),
    )
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.goto(server["printed_url"])
    return page, problems
