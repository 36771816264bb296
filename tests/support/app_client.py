"""A client that calls the app's `handle_request` directly, without a browser."""

import html
import json
import re

from support import calculator

import nn
from nn.course.web.api import handle_request


class AppClient:
    """Carries the state from each reply to the next request, as the front end does."""

    def __init__(self, screen, lang="en"):
        self.lang, self.reply = lang, {"screen": screen}
        self.send_request()

    def send_request(self, action="", value="", **extra_fields):
        request = {key: self.reply.get(key) for key in ("screen", "state", "run")}
        request |= {"lang": self.lang, "action": action, "value": value} | extra_fields
        self.reply = json.loads(handle_request(json.dumps(request)))
        return self.reply

    def edit_cell(self, name, text):
        return self.send_request(edits={name: str(text)})

    @property
    def markup(self):
        return "".join(self.reply["parts"].values())

    @property
    def text(self):
        return " ".join(html.unescape(re.sub("<.*?>", " ", self.markup)).split())

    def load_problem(self, directory):
        """Return the state's problem, by way of a file in `directory`."""
        path = directory / "problem.json"
        path.write_text(json.dumps(self.reply["state"]["problem"]))
        return nn.load_problem(path)


def extract_tour_lines(reply):
    frames = reply["tour"]["frames"]
    return [calculator.html_to_text(line) for frame in frames for line in frame["lines"]]
