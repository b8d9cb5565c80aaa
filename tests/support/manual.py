"""The sh, python and yaml blocks of the manual.

A comment on the line above a block takes it out of the acceptance test: `<!-- not run: REASON -->`
for good, and `<!-- run by: make conformance-NAME -->` to that framework's environment.
"""

import re
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_BLOCK = re.compile(
    r"(?:<!-- ((?:not run|run by): .+) -->\n)?```(sh|python|yaml)\n((?:.*\n)*?)```$", re.M
)

PAGES = [_ROOT / "README.md", *sorted(_ROOT.glob("docs/*.md"))]


def blocks_of(page):
    """The comment, language and text of each."""
    return _BLOCK.findall(page.read_text(encoding="utf-8"))


def program_for(framework):
    """All the blocks that need ``framework``, in order."""
    wanted = f"run by: make conformance-{framework}"
    texts = [text for page in PAGES for mark, _, text in blocks_of(page) if mark == wanted]
    assert texts, f"no block is marked {wanted!r}"
    return "\n".join(texts)
