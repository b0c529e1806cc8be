"""Debian's Chromium, without a window, for the status page."""

import contextlib
import importlib.util
import os
import shutil

from support.needs import need, need_programs
from support.wait import wait_until


class Browser:
    def __init__(self, home):
        need_programs("chromium", "chromedriver")
        need(importlib.util.find_spec("selenium"), "python3-selenium")
        from selenium import webdriver
        from selenium.webdriver.chrome.service import Service

        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        # Its sandbox refuses to run as root, which every test is in its namespaces.
        for flag in ("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
                     "--disable-background-networking", "--disable-component-update",
                     "--disable-crash-reporter", f"--user-data-dir={home}/profile"):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        service = Service(shutil.which("chromedriver"), env={**os.environ, "HOME": str(home)})
        self.driver = webdriver.Chrome(service=service, options=options)
        self.emulate()

    def emulate(self, width=1280, height=800, dark=False):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600})
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [
            {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}]})

    def open(self, url):
        self.driver.get("about:blank")
        self.errors()
        self.driver.get(url)

    def evaluate(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def texts(self, selector):
        """What a reader sees of each element that is shown."""
        return self.evaluate("[...document.querySelectorAll(arguments[0])]"
                             ".filter(each => each.checkVisibility())"
                             ".map(each => each.innerText.replaceAll('\\u00a0', ' '))", selector)

    def wait_for(self, selector, text):
        __tracebackhide__ = True
        with contextlib.suppress(AssertionError):
            wait_until(lambda: text in "\n".join(self.texts(selector)))
        assert text in "\n".join(self.texts(selector)), self.errors()

    def press(self, keys):
        self.driver.switch_to.active_element.send_keys(keys)

    def errors(self):
        """What the console has said since the last call, breaches of the policy included."""
        return [entry["message"] for entry in self.driver.get_log("browser")]
