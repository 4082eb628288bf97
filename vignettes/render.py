"""Run the vignettes and write them as Markdown and PNG files, to be read without running anything.

In a Python source, a cell tagged `prose` shows only its output and a cell tagged `hidden` shows
nothing. Hidden cells assert what the text claims, so a vignette that stops being true fails.
"""

import argparse
import base64
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

HERE = Path(__file__).resolve().parent
R_PACKAGE = HERE.parent / "rbridge"
SOURCES = {
    path.stem: path
    for path in sorted([*HERE.glob("*.py"), *R_PACKAGE.glob("vignettes/*.Rmd")])
    if path.stem != "render"
}

# Warnings belong in the text, but their file paths do not.
KERNEL_SETUP = """
%matplotlib inline
%config InlineBackend.print_figure_kwargs = {"bbox_inches": "tight", "dpi": 90}
import warnings
import pandas
warnings.filterwarnings("ignore", "IProgress not found")
warnings.showwarning = lambda message, category, *_: print(f"{category.__name__}: {message}")
pandas.set_option("display.width", 100, "display.max_columns", 20)
"""

KNIT = """
paths <- commandArgs(TRUE)
options(width = 100)
knitr::opts_chunk$set(error = FALSE, comment = "#>", collapse = TRUE, dpi = 90, fig.path = "")
knitr::knit(paths[1], paths[2], quiet = TRUE)
"""

IMAGE = re.compile(r"!\[(.*?)\]\((.+?\.png)\)")


def render(name: str, output: Path) -> Path:
    """Write `NAME.md` and `figures/NAME-*.png`. A vignette that fails changes no file."""
    source = SOURCES[name]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        text = knit(source, scratch) if source.suffix == ".Rmd" else execute(source, scratch)
        (output / "figures").mkdir(parents=True, exist_ok=True)
        for stale in output.glob(f"figures/{name}-*.png"):
            stale.unlink()
        for number, image in enumerate(list(IMAGE.finditer(text)), 1):
            figure = f"figures/{name}-{number}.png"
            with Image.open(scratch / image[2]) as drawn:
                shrink(drawn).save(output / figure, optimize=True)
            text = text.replace(image[0], f"![{image[1]}]({figure})")
    link = Path(os.path.relpath(source, HERE)).as_posix()
    footer = f"Made from [{source.name}]({link}) by `python vignettes/render.py {name}`."
    page = output / f"{name}.md"
    text = re.sub(r" +\n", "\n", text).strip()
    page.write_text(f"{text}\n\n---\n\n{footer}\n", encoding="utf-8")
    if source.suffix == ".Rmd" and output == HERE:
        install(name, text)
    return page


def install(name: str, text: str) -> None:
    """The R package ships its vignettes built, since building them takes the Python side."""
    (folder := R_PACKAGE / "inst" / "doc").mkdir(parents=True, exist_ok=True)
    options = [
        "--standalone",
        "--embed-resources",
        "--shift-heading-level-by=-1",
        "-V",
        "maxwidth=50em",
    ]
    plain = re.sub(
        r"(?<!!)\[([^]]+)\]\([^)]+\.md[^)]*\)", r"\1", text
    )  # the manual is not beside it
    command = ["pandoc", "--from=gfm", *options, "--output", folder / f"{name}.html"]
    subprocess.run(command, input=plain.encode(), cwd=HERE, check=True)


def shrink(image: Image.Image) -> Image.Image:
    return image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)


def knit(source: Path, scratch: Path) -> str:
    copy = scratch / source.name  # knitr runs beside its input
    copy.write_bytes(source.read_bytes())
    (scratch / "knit.R").write_text(KNIT)
    environment = {"RETICULATE_PYTHON": sys.executable, **os.environ}
    command = ["Rscript", "knit.R", copy.name, "knitted.md"]
    subprocess.run(command, cwd=scratch, env=environment, stdout=subprocess.DEVNULL, check=True)
    text = re.sub(r"\n{3,}", "\n\n", (scratch / "knitted.md").read_text(encoding="utf-8"))
    return re.sub(r'\A---\ntitle: "(.*?)"\n.*?---\n', r"# \1\n", text, flags=re.DOTALL)


def execute(source: Path, scratch: Path) -> str:
    import jupytext
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager
    from nbclient import NotebookClient
    from nbformat.v4 import new_code_cell

    notebook = jupytext.read(source, fmt="py:percent")
    notebook.cells.insert(0, new_code_cell(KERNEL_SETUP, metadata={"tags": ["hidden"]}))
    # With no folders to search, the kernel is this Python and not one that the user registered.
    kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    if os.name == "posix":  # so that no port is opened
        kernel.transport, kernel.ip = "ipc", str(scratch / "kernel")
    client = NotebookClient(notebook, kernel, timeout=600, coalesce_streams=True)
    client.execute(cwd=scratch, cleanup_kc=True)
    return "\n\n".join(block for cell in notebook.cells for block in blocks(cell, scratch))


def blocks(cell: dict, scratch: Path) -> Iterator[str]:
    tags = cell["metadata"].get("tags", [])
    if cell["cell_type"] == "markdown":
        yield cell["source"]
        return
    if "hidden" in tags:
        return
    if "prose" not in tags:
        yield f"```python\n{cell['source']}\n```"
    for number, output in enumerate(cell["outputs"]):
        data = output.get("data", {})
        if "text/markdown" in data:
            yield data["text/markdown"].strip()
        elif "image/png" in data:
            name = f"{cell['id']}-{number}.png"
            (scratch / name).write_bytes(base64.b64decode(data["image/png"]))
            yield f"![{cell['metadata']['alt']}]({name})"
        elif output.get("name") != "stderr":  # which holds only progress bars
            yield f"```text\n{(output.get('text') or data['text/plain']).rstrip()}\n```"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(SOURCES)}; by default all")
    parser.add_argument("--output", type=Path, default=HERE, help="by default beside the sources")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in SOURCES]:
        parser.error(f"no vignette {unknown[0]!r}; choose from {', '.join(SOURCES)}")
    for name in options.names or SOURCES:
        print(render(name, options.output), flush=True)


if __name__ == "__main__":
    main()
