"""Jinja templates, in which every value is escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from tilewright.rendering.axes import short_number


def templates_of(package: str) -> Environment:
    """Those in the package's folder `templates`. The filters `short` and `grouped` write numbers."""
    environment = Environment(
        loader=PackageLoader(package),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(short=short_number, grouped="{:,}".format)
    return environment
