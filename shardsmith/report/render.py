"""Fill the templates. Autoescape is on, and only our own script is marked safe."""

import base64
import functools
import hashlib
from collections.abc import Sequence
from importlib import resources

import jinja2

from shardsmith.checks.findings import CHECKS, DatasetResult, Validation
from shardsmith.core.progress import counted, human_bytes
from shardsmith.report.budget import Budget
from shardsmith.report.section import Section
from shardsmith.report.words import clipped


def render(validation: Validation, title: str, sections: Sequence[Section], budget: Budget) -> str:
    script = (resources.files(__package__) / "templates/page.js").read_text("utf-8")
    page = _environment().get_template("page.html")
    return page.render(
        validation=validation,
        title=title,
        sections=sections,
        budget=budget,
        checks=_check_states(validation),
        proves=CHECKS,
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(
        bytes=human_bytes,
        clipped=clipped,
        counted=counted,
        number=lambda value: f"{value:,.1f}".removesuffix(".0"),
        percent=lambda share: f"{100 * share:.2f}%",
        state=_state,
    )
    return environment


def _state(result: Validation | DatasetResult) -> str:
    return "error" if result.errors else "warning" if result.warnings else "ok"


def _check_states(validation: Validation) -> dict[str, str]:
    """The worst that each check found in any dataset, or "none" if it ran on none."""
    states = dict.fromkeys(CHECKS, "none")
    states |= {check: "ok" for dataset in validation.datasets for check in dataset.checks}
    return states | {f.check: f.severity for f in (*validation.warnings, *validation.errors)}
