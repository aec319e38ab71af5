"""The tutorials: each command prints what its page shows.

CONTRIBUTING.md, under "The tutorials", has the convention that their blocks follow.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID

import pytest
from markdown_it import MarkdownIt

from processes import REMIT, ROOT, free_port, is_listening, wait_until, without_outside_settings

PAGES = ("docs/getting-started.md", "docs/own-provider.md")
EXAMPLES = ("examples/tutorial", "examples/own-provider")
PAGE_PORTS = ("4444", "4545")
PAGE_FOLDER = "/tmp/remit-tutorial"
NOT_RUN = ["cargo install --locked --path cli\n"]
PATIENCE_SECONDS = 30

ID = re.compile(r"\b([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b")
DATE_OR_TIME = re.compile(r"\b\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\dZ)?")
SECONDS_IN_A_DAY = 86400


@dataclass
class Command:
    """An `sh` block, with the `text` block that follows it."""

    line: int
    text: str
    keeps_running: bool
    shown: str = ""


@dataclass
class Page:
    commands: list[Command] = field(default_factory=list)
    not_run: list[str] = field(default_factory=list)
    # Each quoted file's path, with the quotation.
    quotations: list[tuple[str, str]] = field(default_factory=list)


def read_page(markdown: str) -> Page:
    """Sorts a page's blocks. A block that the test would not check is an error."""
    page = Page()
    comment = ""
    awaits_output = False
    for token in MarkdownIt().parse(markdown):
        line = token.map[0] + 1 if token.map else 0
        if token.type == "html_block":
            comment = token.content.strip().removeprefix("<!--").removesuffix("-->").strip()
            continue
        if token.type in ("fence", "code_block"):
            match token.info, comment.partition(": "):
                case "sh", ("" | "keeps running", "", ""):
                    page.commands.append(Command(line, token.content, keeps_running=bool(comment)))
                case "sh", ("not run", ": ", _):
                    page.not_run.append(token.content)
                case "text", ("", "", "") if awaits_output:
                    page.commands[-1].shown = token.content
                case "yaml", ("file", ": ", path):
                    page.quotations.append((path, token.content))
                case _:
                    raise ValueError(f"line {line}: the block is not a command, a command's output or a quoted file")
            awaits_output = token.info == "sh" and not comment.startswith("not run")
        comment = ""
    return page


def masked_lines(text: str) -> list[str]:
    """Gives the lines of some output, less its times and the spaces that end a line."""
    return [line.rstrip() for line in DATE_OR_TIME.sub("<time>", text).splitlines()]


def match_ids(shown: str, printed: str, known: dict[str, str]) -> dict[str, str] | None:
    """Compares two outputs. If they agree, gives `known` with this run's id added for each new id of the page."""
    pattern = "".join(
        r"(?:.*\n)*" if line.strip() == "…" else ".*".join(map(with_ids_captured, line.split("…"))) + r"\n"
        for line in masked_lines(shown)
    )
    found = re.fullmatch(pattern, "".join(f"{line}\n" for line in masked_lines(printed)))
    if found is None:
        return None
    ids = dict(known)
    for shown_id, printed_id in zip(ID.findall(shown), found.groups(), strict=True):
        if ids.setdefault(shown_id, printed_id) != printed_id:
            return None
    return ids


def with_ids_captured(text: str) -> str:
    return ID.pattern.join(map(re.escape, ID.split(text)[::2]))


class Shell:
    """One Bash, so that a command sees the folder and the variables that earlier ones left."""

    def __init__(self, process: subprocess.Popen[str], logs: Path) -> None:
        self.process = process
        self.logs = logs
        # This run's id for each id that the page has shown. A reader puts their own in a command, and so does `check`.
        self.ids: dict[str, str] = {}

    def check(self, command: Command) -> None:
        """Runs a command, and fails unless it succeeds and prints what the page shows."""
        output = self.logs / f"{command.line}.output"
        status = self.logs / f"{command.line}.status"
        output.touch()
        status.touch()
        text = ID.sub(lambda found: self.ids.get(found[0], found[0]), command.text)
        # The trap notes each line that fails. The status would otherwise be only that of the block's last line.
        note_status = f"echo $? >>{shlex.quote(str(status))}"
        block = f"{{ trap {shlex.quote(note_status)} ERR\n{text}}} >{shlex.quote(str(output))} 2>&1 </dev/null"
        assert self.process.stdin is not None
        self.process.stdin.write(f"{{ {block}; {note_status}; }} {'&' if command.keeps_running else ''}\n")
        self.process.stdin.flush()

        def has_settled() -> bool:
            is_serving = command.keeps_running and match_ids(command.shown, output.read_text(), self.ids) is not None
            return is_serving or status.read_text() != "" or self.process.poll() is not None

        with suppress(TimeoutError):
            wait_until(has_settled, "the command", PATIENCE_SECONDS)
        statuses = status.read_text().split()
        printed = output.read_text()
        ids = match_ids(command.shown, printed, self.ids)
        if ids is None or statuses != ([] if command.keeps_running else ["0"]):
            pytest.fail(
                f"line {command.line}:\n{text}\nExit statuses: {', '.join(statuses) or 'none'}\n\n"
                f"The page shows:\n{command.shown}\nThe command printed:\n{printed}",
                pytrace=False,
            )
        self.ids = ids


@contextmanager
def shell_in(folder: Path, logs: Path) -> Iterator[Shell]:
    environment = without_outside_settings() | {
        "PATH": f"{REMIT.parent}{os.pathsep}{os.environ['PATH']}",
        "no_proxy": "127.0.0.1",
    }
    bash = ["bash", "--noprofile", "--norc", "-o", "pipefail"]
    with subprocess.Popen(
        bash, cwd=folder, env=environment, stdin=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            yield Shell(process, logs)
        finally:
            # The servers are in the shell's process group.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


def follow(markdown: str, scratch: Path) -> None:
    """Does what a page says, in a copy of the examples, with free ports and a folder under `scratch`."""
    ports: set[str] = set()
    while len(ports) < len(PAGE_PORTS):
        ports.add(str(free_port()))
    replacements = dict(zip(PAGE_PORTS, ports, strict=True)) | {PAGE_FOLDER: str(scratch / "tutorial")}

    def localized(text: str) -> str:
        # The lookarounds spare the same digits within an id.
        return re.sub(rf"(?<![\w-])({'|'.join(replacements)})(?![\w-])", lambda found: replacements[found[0]], text)

    clone = scratch / "clone"
    for example in EXAMPLES:
        shutil.copytree(ROOT / example, clone / example, ignore=shutil.ignore_patterns(".*", "__pycache__"))
        for file in (clone / example).iterdir():
            file.write_text(localized(file.read_text()))
    with shell_in(clone, logs=scratch) as shell:
        for command in read_page(localized(markdown)).commands:
            shell.check(command)
    wait_until(lambda: not any(is_listening(int(port)) for port in ports), "the servers to stop")


@pytest.mark.parametrize("path", PAGES)
def test_each_command_prints_what_the_page_shows(path: str, tmp_path: Path) -> None:
    assert REMIT.exists(), "run `cargo build` first"
    markdown = (ROOT / path).read_text()
    page = read_page(markdown)
    assert page.commands
    assert page.not_run == NOT_RUN
    # The page's budget starts again at midnight in UTC, so the run must not cross it.
    wait_until(lambda: time.time() % SECONDS_IN_A_DAY < SECONDS_IN_A_DAY - 60, "the next day", 90)
    follow(markdown, tmp_path)


def test_each_quotation_is_in_its_file() -> None:
    quotations = [quotation for path in PAGES for quotation in read_page((ROOT / path).read_text()).quotations]
    assert quotations
    for path, quotation in quotations:
        assert quotation in (ROOT / path).read_text()


def test_an_id_of_the_page_stands_for_one_id_of_the_run() -> None:
    shown, first, second = (str(UUID(int=number)) for number in range(3))
    assert match_ids(f"paid {shown}", f"paid {first}", {}) == {shown: first}
    assert match_ids(f"paid {shown}", f"paid {second}", {shown: first}) is None


@pytest.mark.parametrize(
    "markdown",
    [
        pytest.param("```sh\necho paid\n```\n```text\nrefused\n```", id="other output"),
        pytest.param("```sh\necho paid\n```", id="output that is not shown"),
        pytest.param("```sh\necho paid; echo paid\n```\n```text\npa…\n```", id="a line too many"),
        pytest.param("```sh\nfalse\n```", id="a failure"),
        pytest.param("```sh\nfalse\ntrue\n```", id="a failure before the last line"),
        pytest.param("```sh\nexit\n```", id="a shell that ends"),
        pytest.param("<!-- keeps running -->\n```sh\ntrue\n```\n```text\nready\n```", id="a server that ends"),
    ],
)
def test_a_wrong_page_fails(markdown: str, tmp_path: Path) -> None:
    with pytest.raises(pytest.fail.Exception):
        follow(markdown, tmp_path)


@pytest.mark.parametrize(
    "markdown",
    [
        pytest.param("```bash\nremit status\n```", id="another language"),
        pytest.param("    remit status", id="an indented block"),
        pytest.param("```text\npaid\n```", id="output of no command"),
        pytest.param("```yaml\nname: psp\n```", id="YAML from no file"),
        pytest.param("<!-- not run -->\n```sh\ntrue\n```", id="no reason"),
    ],
)
def test_no_block_is_passed_over(markdown: str) -> None:
    with pytest.raises(ValueError, match="the block is not a command"):
        read_page(markdown)
