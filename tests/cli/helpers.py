"""Read what a command printed or wrote."""

import io
import re
from html.parser import HTMLParser

import pandas as pd

SEQUENTIAL = ("--model", "sequential")
#: How the address of an embedded picture starts.
PICTURE = "data:image/png;base64,"


def read_csv(text):
    return pd.read_csv(io.StringIO(text), dtype={"id": str})


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.sources += [value[: len(PICTURE)] for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def assert_refused(done, message):
    assert (done.code, done.out) == (2, "")
    assert done.err.count("Error:") == 1
    assert re.search(message, done.err, re.IGNORECASE), done.err
