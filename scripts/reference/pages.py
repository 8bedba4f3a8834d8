"""The generated pages."""

from scripts.reference import commands, config, flags, metrics, operators, routes
from scripts.reference.sources import ROOT

FOLDER = ROOT / "docs/reference"
PAGES = {
    "commands.md": commands.page,
    "config.md": config.page,
    "flags.md": flags.page,
    "metrics.md": metrics.page,
    "operators.md": operators.page,
    "routes.md": routes.page,
}
