"""Debian's Chromium and Firefox behind one small interface. Neither may reach any network."""

import base64
import json
import shutil
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

_CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
_FIREFOX_SETTINGS = {
    "marionette.port": 0,  # Any free one, which it writes into the profile.
    "network.dns.disabled": True,
    "network.proxy.type": 0,  # A proxy would look names up for it.
    "network.trr.mode": 5,
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "browser.safebrowsing.downloads.enabled": False,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
    "pdfjs.disabled": True,
}


def _save_whole(download, path):
    download.save_as(draft := path.with_name(f"{path.name}.part"))
    draft.rename(path)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def _program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@contextmanager
def chromium(downloads):
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        program = _program("chromium")
        page = driver.chromium.launch(executable_path=program, args=_CHROMIUM_FLAGS).new_page()
        surprises = []
        page.on("request", lambda sent: sent.url.startswith("http") and surprises.append(sent))
        for event in ("pageerror", "dialog"):
            page.on(event, lambda surprise: surprises.append(surprise))
        page.on("download", lambda file: _save_whole(file, downloads / file.suggested_filename))
        yield SimpleNamespace(
            open=page.goto,
            reload=page.reload,
            run=page.evaluate,
            click=lambda selector: page.locator(selector).first.click(),
            type=lambda selector, text: page.locator(selector).first.press_sequentially(text),
            resize=lambda width, height: page.set_viewport_size({"width": width, "height": height}),
            print=lambda: page.pdf(prefer_css_page_size=True),
        )
        assert not surprises


@contextmanager
def firefox(downloads):
    """Through Mozilla's own driver, since Playwright needs a Firefox that it has patched."""
    marionette = pytest.importorskip("marionette_driver.marionette")
    (profile := downloads / "profile").mkdir()
    settings = _FIREFOX_SETTINGS | {"browser.download.dir": str(downloads)}
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in settings.items())
    (profile / "user.js").write_text("".join(lines))
    command = [_program("firefox-esr"), "--headless", "--marionette", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            file = profile / "MarionetteActivePort"
            port = int(eventually(lambda: file.exists() and file.read_text()))
            driver = marionette.Marionette("127.0.0.1", port)
            driver.start_session()
            yield SimpleNamespace(
                open=driver.navigate,
                reload=driver.refresh,
                run=lambda code: driver.execute_script(f"return {code}", sandbox=None),
                click=lambda selector: driver.find_element("css selector", selector).click(),
                type=lambda selector, text: driver.find_element("css selector", selector).send_keys(
                    text
                ),
                resize=lambda width, height: driver.set_window_rect(width=width, height=height),
                print=lambda: base64.b64decode(
                    driver._send_message("WebDriver:Print", {}, key="value")
                ),
            )
            driver.delete_session()
        finally:
            process.terminate()
