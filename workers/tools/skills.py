"""The bundled tool that lists skills. A skill is a folder of ordinary files, which `read_file` reads."""

import posixpath
import re
from collections import deque
from collections.abc import Iterator

from lockgate.workers import Folder, NotText, as_text, tool
from lockgate.workers.tools.paging import PageNumber, page_of
from lockgate.workers.tools.survey import quoted

MAX_DEPTH = 3
MAX_FOLDERS = 2_000
LONGEST_DESCRIPTION = 1_024
_HEAD = 16_384
_FILE = "SKILL.md"
_DESCRIPTION = r"^description[ \t]*:[ \t]*(?:[>|][-+\d]*[ \t]*$)?(.*(?:\n(?:[ \t].*)?$)*)"


class SkillFolder(Folder):
    """One of the folders that the policy marks with `skills`. The model names none."""

    takes = "nothing"


@tool
def list_skills(folders: list[SkillFolder], page: PageNumber = 1) -> str:
    """List the person's skills: guides to particular kinds of task, each with what it is for.

    Look here before you start a specialised task. If one fits, read its SKILL.md with read_file.
    """
    shown = page_of((f"{line}\n" for folder in folders for line in _skills_in(folder)), page)
    return shown.closed("" if shown.text else "There are no skills.")


def _skills_in(folder: Folder) -> Iterator[str]:
    waiting = deque([""])
    for _ in range(MAX_FOLDERS):
        if not waiting:
            return
        path = waiting.popleft()
        try:
            entries = folder.list(path)
        except OSError as error:
            yield f"[{quoted(posixpath.join(folder.path, path))} cannot be listed: {error}]"
            continue
        if any(one.name == _FILE and one.type == "file" for one in entries):
            file = posixpath.join(path, _FILE)
            yield f"{quoted(posixpath.join(folder.path, file))}: {_description(folder, file)}"
            continue
        for one in (one for one in entries if not one.name.startswith(".")):
            if one.type == "other":
                yield f"[{quoted(posixpath.join(folder.path, one.path))} is a link, which is not followed.]"
            elif one.type == "folder" and one.path.count("/") < MAX_DEPTH:
                waiting.append(one.path)
    if waiting:
        yield f"[Only the first {MAX_FOLDERS:,} folders of {quoted(folder.path)} were searched.]"


def _description(folder: Folder, path: str) -> str:
    """From the front matter, or else the first line. Many are not valid YAML, so the one field is taken as written."""
    try:
        with folder.open(path) as file:
            text = as_text(file).read(_HEAD).lstrip()
    except (OSError, NotText) as error:
        return f"[it cannot be read: {error}]"
    matter = re.match(r"---[ \t]*\n(.*?)(?:^---[ \t]*$|\Z)", text, re.S | re.M)
    field = matter and re.search(_DESCRIPTION, matter[1], re.M)
    body = text[matter.end() :] if matter else text
    words = " ".join((field[1] if field else body.strip().partition("\n")[0].lstrip("#")).split())
    if len(words) > 1 and words[0] == words[-1] in "\"'":
        words = words[1:-1]
    return words[:LONGEST_DESCRIPTION] or "[it has no description]"
