"""Log lines on standard error, plain or as JSON. None can carry a URL's password."""

import json
import logging

from handwire.errors import one_line

_handler = logging.StreamHandler()


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = "handwire: error: " if record.levelno >= logging.ERROR else "handwire: "
        return "\n".join([prefix + one_line(record.getMessage()), *self._traceback(record)])

    def _traceback(self, record: logging.LogRecord) -> list[str]:
        text = self.formatException(record.exc_info) if record.exc_info else ""
        return list(map(one_line, text.splitlines()))


class _Json(_Plain):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": record.created,
            "level": record.levelname.lower(),
            "message": one_line(record.getMessage()),
        }
        lines = self._traceback(record)
        return json.dumps(entry | {"traceback": lines} if lines else entry)


def set_up() -> None:
    use_json(False)
    logging.basicConfig(handlers=[_handler])
    logging.getLogger("handwire").setLevel(logging.INFO)


def use_json(is_json: bool) -> None:
    _handler.setFormatter(_Json() if is_json else _Plain())
