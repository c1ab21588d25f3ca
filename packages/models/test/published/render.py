"""Reads {templates, chats} as JSON, and prints what transformers renders for each template and chat, or null."""

import json
import sys
from datetime import datetime

from transformers.utils import chat_template_utils


class FixedDate(datetime):
    """The date that tokenstep's templates see by default."""

    @classmethod
    def now(cls, tz=None):
        return cls(2024, 7, 26)


chat_template_utils.datetime = FixedDate


def render(template, chat):
    variables = dict(chat)
    try:
        return chat_template_utils.render_jinja_template([variables.pop("messages")], chat_template=template, **variables)[0][0]
    except Exception:
        return None


request = json.load(sys.stdin)
json.dump([[render(template, chat) for chat in request["chats"]] for template in request["templates"]], sys.stdout)
