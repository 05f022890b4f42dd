"""Sphinx configuration. The source directory is the repository root, so that links to README.md resolve.

The table of contents and the API reference are generated here, because GitHub would display their
directives as code blocks.
"""

import inspect
import re
from annotationlib import Format, get_annotations
from collections import ChainMap
from importlib import metadata
from pathlib import PurePosixPath
from typing import get_args

import closedform

project = "closedform"
release = metadata.version(project)
root_doc = "docs/index"
include_patterns = ["*.md", "docs/*.md"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
html_theme = "furo"
myst_heading_anchors = 3

default_role = "code"
add_module_names = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # numpydoc docstrings state the types
numpydoc_show_class_members = False

PUBLIC_OBJECTS = {name: getattr(closedform, name) for name in closedform.__all__}
# Public classes that occur only inside a function's result. Following the annotations of the result's
# members would also reach internal classes.
NESTED_RESULT_CLASSES = {
    "check": ["Outcome", "SkippedEquation"],
    "ifs": ["CoarseGraining", "Minimality", "OpenSetCondition", "Orbit"],
    "msp": ["EstimationState"],
}


def find_project_classes(annotation):
    """Yield the classes of closedform that occur in `annotation`, including its type arguments."""
    if inspect.isclass(annotation) and annotation.__module__.startswith("closedform."):
        yield annotation
    for argument in get_args(annotation):
        yield from find_project_classes(argument)


def find_returned_classes(function):
    return find_project_classes(get_annotations(function, format=Format.FORWARDREF).get("return"))


def find_result_classes():
    """Return the unexported classes that public functions return, and NESTED_RESULT_CLASSES."""
    exported = list(PUBLIC_OBJECTS.values())
    classes = {cls for value in exported if inspect.isfunction(value) for cls in find_returned_classes(value)}
    for function_name, class_names in NESTED_RESULT_CLASSES.items():
        (result_class,) = find_returned_classes(PUBLIC_OBJECTS[function_name])
        namespace = ChainMap(*(vars(inspect.getmodule(base)) for base in result_class.__mro__))
        classes.update(namespace[name] for name in class_names)
    unexported = (cls for cls in classes if cls not in exported)
    return sorted(unexported, key=lambda cls: (cls.__name__, cls.__module__))


def format_api_reference():
    sections = {"Functions": [], "Classes": [], "Exceptions": [], "Result classes": []}
    for name, value in sorted(PUBLIC_OBJECTS.items()):
        if inspect.isclass(value) and issubclass(value, Exception):
            sections["Exceptions"].append(f".. autoexception:: closedform.{name}\n   :members:")
        elif inspect.isclass(value):
            sections["Classes"].append(f".. autoclass:: closedform.{name}\n   :members:")
        elif callable(value):
            sections["Functions"].append(f".. autofunction:: closedform.{name}")
    for cls in find_result_classes():
        sections["Result classes"].append(
            f".. autoclass:: {cls.__module__}.{cls.__qualname__}()\n"
            "   :members:\n"
            "   :inherited-members: object, tuple, Mapping, Enum"
        )
    return "".join(
        f"\n## {title}\n\n```{{eval-rst}}\n{'\n\n'.join(directives)}\n```\n"
        for title, directives in sections.items()
    )


def format_table_of_contents(index_text):
    """Return a hidden toctree for each section of the index, with the pages that its table links to."""
    toctrees = []
    for section in index_text.split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        targets = re.findall(r"^\| \[[^]]+\]\(([^)]+\.md)\)", section, re.MULTILINE)
        pages = "\n".join(str(PurePosixPath(target).with_suffix("")) for target in targets)
        toctrees.append(f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n")
    return "".join(toctrees)


def append_generated_content(app, document_name, source):
    if document_name == root_doc:
        source[0] += format_table_of_contents(source[0])
    elif document_name == "docs/api":
        source[0] += format_api_reference()


def setup(app):
    app.connect("source-read", append_generated_content)
