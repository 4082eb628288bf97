"""MkDocs hooks that add `vignettes/` to the site, so that pages link alike in git and on it."""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]
RELATIVE_LINK = re.compile(r"\[([^\[\]]*)\]\((\.\./[^)#\s]*)(#[^)\s]*)?\)")


def on_files(files, config):
    for pattern in ("*.md", "*.py", "figures/*.png"):
        for path in sorted((ROOT / "vignettes").glob(pattern)):
            name = path.relative_to(ROOT).as_posix()
            files.append(File(name, str(ROOT), config.site_dir, config.use_directory_urls))
    return files


def on_page_markdown(markdown, page, config, files):
    """A link to a file of the repository that the site lacks becomes plain text."""
    on_site = {Path(file.abs_src_path).resolve(): file for file in files if file.abs_src_path}

    def relink(link):
        path = (Path(page.file.abs_src_path).parent / link[2]).resolve()
        if path not in on_site:
            return link[1] if path.exists() else link[0]
        address = os.path.relpath(on_site[path].src_uri, Path(page.file.src_uri).parent)
        return f"[{link[1]}]({Path(address).as_posix()}{link[3] or ''})"

    return RELATIVE_LINK.sub(relink, markdown)
