"""MkDocs hooks. A link from the manual to a file elsewhere in the repository leads, on the site, to a listing of it."""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File
from pygments.formatters import HtmlFormatter

ROOT = Path(__file__).resolve().parents[1]
LINK = re.compile(r"(?<=\]\()\.\./[^)#\s]+(?=\))")


def outside(page, link):
    """The file or folder that `link` names, if it is in the repository and outside the manual."""
    path = (ROOT / "docs" / page).parent.joinpath(link).resolve()
    return path if path.exists() and path.is_relative_to(ROOT) and not path.is_relative_to(ROOT / "docs") else None


def address(path):
    return f"source/{path.relative_to(ROOT).as_posix()}.md"


def listing(path):
    """A page that shows a file, or each file of a folder."""
    parts = [f"# {path.relative_to(ROOT).as_posix()}"]
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        if file.is_file() and b"\0" not in (data := file.read_bytes()):
            language = {".mjs": "js", ".mts": "ts"}.get(file.suffix, file.suffix[1:] or "text")
            heading = f"## `{file.name}`\n\n" if path.is_dir() else ""
            parts.append(f"{heading}``````{language}\n{data.decode(errors='replace').rstrip()}\n``````")
    return "\n\n".join(parts)


def on_files(files, config):
    pages = files.documentation_pages()
    linked = {outside(page.src_uri, link) for page in pages for link in LINK.findall(page.content_string)}
    for path in sorted(linked - {None}):
        files.append(File.generated(config, address(path), content=listing(path)))
    files.append(File.generated(config, "pygments.css", content=HtmlFormatter().get_style_defs(".highlight")))
    return files


def on_page_markdown(markdown, page, config, files):
    def redirect(link):
        path = outside(page.file.src_uri, link[0])
        return posixpath.relpath(address(path), posixpath.dirname(page.file.src_uri) or ".") if path else link[0]

    return LINK.sub(redirect, markdown)
