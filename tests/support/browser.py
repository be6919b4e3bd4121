"""Pages as a real browser shows them, with no network."""

import json
import re
import shutil
import subprocess
from html import unescape

from support.broker import needs

POLICY = re.compile(r'<meta http-equiv="Content-Security-Policy"[^>]*>')

# Opens each page in a frame, and writes down what the browser made of it.
VIEWER = """<body>FRAMES<script>
onload = () => document.body.textContent = JSON.stringify(Object.fromEntries(
  [...document.querySelectorAll("iframe")].map(({name, contentWindow: page}) => [name, {
    ran: "ran" in page,
    fetched: page.performance.getEntriesByType("resource").map(entry => entry.name),
    active: page.document.querySelectorAll("script, img, a, iframe, object, [onload], [onerror]").length,
    overflows: page.document.documentElement.scrollWidth > page.innerWidth,
    wrapped: [...page.document.querySelectorAll("section p b")].map(name => {
      const range = page.document.createRange();
      range.selectNodeContents(name);
      return range.getClientRects().length > 1;
    }),
    text: page.document.body.innerText,
    drawn: [...page.document.querySelectorAll("svg text")]
      .filter(text => text.getBoundingClientRect().width > 0).map(text => text.textContent),
  }])))
</script>"""


def in_chromium(folder, pages):
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    chromium = needs(found, "Chromium is not installed (`apt install chromium`)")
    for name, page in pages.items():
        (folder / f"{name}.html").write_text(page, encoding="utf-8")
    frames = "".join(f'<iframe name="{name}" src="{name}.html" width="900"></iframe>' for name in pages)
    (viewer := folder / "viewer.html").write_text(VIEWER.replace("FRAMES", frames))
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files", "--dump-dom"]
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server", "--disable-background-networking"]
    line = [chromium, *flags, *offline, f"--user-data-dir={folder / 'profile'}", viewer.as_uri()]
    dumped = subprocess.run(line, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    return json.loads(unescape(re.search(r"<body>(.*)</body>", dumped, re.DOTALL)[1]))
