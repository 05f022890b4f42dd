"""Generate docs/catalog.md from the catalog's model files. Usage: python docs/catalog_page.py"""

from pathlib import Path

import closedform as cf

PAGE = Path(__file__).with_name("catalog.md")

INTRODUCTION = """\
# Catalog

These models ship with the package. A catalog name is accepted wherever a model is expected, as in
`closedform derive even` or `cf.load("golden-mean-mk", M=7, K=2)`.

Each model is a [model file](model-files.md) in `catalog/`, and `closedform check` verifies its
[claims](verifying.md). There are three kinds of claim:

- A *cited* claim is a published result, with its source.
- An *erratum* is a published result that is [incorrect](errata.md), so the check must refute it.
- A *computed* claim was derived for this project, or summed over all words, without closedform's algorithms.

`python docs/catalog_page.py` generates this page.

| Name | Process | Hidden states | Parameters, constants and sizes | Claims |
|---|---|---|---|---|
"""


def _format_symbols(model: cf.Model) -> str:
    kinds = {
        "": model.parameters,
        "constants ": [name for name in model.symbols if name not in model.parameters],
        "sizes ": [f"{name} = {size}" for name, size in model.sizes.items()],
    }
    return "; ".join(kind + ", ".join(f"`{x}`" for x in names) for kind, names in kinds.items() if names)


def _format_claim_counts(model: cf.Model) -> str:
    kinds = [
        "computed" if claim.get("computed") else "erratum" if claim.get("expect") == "refuted" else "cited"
        for claim in model.definition.claims
    ]
    counts = (f"{kinds.count(kind)} {kind}" for kind in ("cited", "erratum", "computed") if kind in kinds)
    return ", ".join(x if x == "1 erratum" else x.replace("erratum", "errata") for x in counts)


def _format_row(name: str) -> str:
    model = cf.load(name)
    states = "∞" if model.is_infinite else str(len(model.states))
    cells = (
        f"`{name}`",
        f"**{model.title}.** {model.description}",
        states,
        _format_symbols(model),
        _format_claim_counts(model),
    )
    return f"| {' | '.join(cell.replace('|', '&#124;') or 'none' for cell in cells)} |\n"


def page() -> str:
    return INTRODUCTION + "".join(map(_format_row, cf.list_models()))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
