"""Patterns for the placeholders that a program fills into a prompt. Every stage uses these patterns."""

import re

TEMPLATE_VALUE = r"\{\{\{?(?:(?!\{\{).){1,400}?\}\}\}?"
"""Jinja, Nunjucks, Liquid, Handlebars, Mustache and Go write {{x}}."""
TEMPLATE_STATEMENT = r"\{%(?:(?!\{%).){1,400}?%\}"
TEMPLATE_TAG = f"{TEMPLATE_VALUE}|{TEMPLATE_STATEMENT}"
UNMISTAKABLE = rf"{TEMPLATE_TAG}|\$\{{[^{{}}\n]{{1,200}}\}}|%\(\w+\)[sdr]"
"""The forms that are placeholders in any kind of file."""

POSSIBLE_FORMS = (
    rf"{TEMPLATE_VALUE}|<%.{{0,300}}?%>",
    TEMPLATE_STATEMENT,
    r"[$#]?\{(?:[^{}\n]|\{[^{}\n]{0,100}\}){0,200}\}",
    r"\$[^\W\d]\w*|\\\((?:[^()\n]|\([^()\n]*\)){1,200}\)",
    r"%(?:\(\w+\)|\d\$|\[\d\])?[-+#\d.]{0,6}[sdvfqir@]",
    r"\[\[?[A-Z_ ]{3,}\]\]?|<<?[A-Z_]{3,}>>?|__[A-Z_]{3,}__",
)
"""The forms that are placeholders in some language, but may also be plain text."""
POSSIBLE = re.compile("|".join(POSSIBLE_FORMS), re.DOTALL)
