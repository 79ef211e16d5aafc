"""The Jinja environment. Every value is escaped, so that a table's headers and cells are never read as markup."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

# XML cannot represent these characters, and one of them makes an SVG file unparsable.
_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _render_code_spans(sentence: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(sentence))))


_ENVIRONMENT = Environment(
    loader=PackageLoader("leadtime.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters["render_code_spans"] = _render_code_spans


def render_template(name: str, **values: Any) -> Markup:
    """Render the file `name` of `templates/`. Characters that are invalid in XML become spaces."""
    return Markup(_INVALID_XML_CHARACTERS.sub(" ", _ENVIRONMENT.get_template(name).render(values)))
