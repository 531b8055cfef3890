"""What coding agents wrap around a command's output: its exit code, and ids and times that differ on every call."""

import re

# Codex puts its lines before the output, so only the opening of a result is looked at.
_CODEX_HEADER = re.compile(
    r"(?:(?:Chunk ID: \w+|Wall time:? [\d.]+ seconds|Original token count: \d+|Total output lines: \d+"
    r"|Process running with session ID \d+|Script completed|(?:Process exited with code|Exit code:) (-?\d{1,10}))\n)+"
)
# The same facts as JSON: from a script in code mode, or around the whole output in old versions.
_CODEX_JSON = re.compile(r'\{"(?:chunk_id|output)":')
_CODEX_JSON_EXIT = re.compile(r'[,{]"exit_code":\s?(-?\d{1,10})')
_CODEX_JSON_VOLATILE = re.compile(r'"(?:chunk_id|wall_time_seconds|duration_seconds)":\s?(?:"\w*"|[\d.e-]+)')
# Gemini CLI puts its lines after the output.
_GEMINI_FOOTER = re.compile(
    r"\n(?:Exit Code: (?:(-?\d{1,10})|\(none\))\n)?(?:Signal: .{1,20}\n)?(?:Background PIDs: .{1,200}\n)?"
    r"Process Group PGID: \S+(?:\n</untrusted_context>)?\s*\Z"
)
_GEMINI_EXIT = re.compile(r"\nExit Code: (-?\d{1,10})(?:\n</untrusted_context>)?\s*\Z")
_FOOTER_LENGTH = 400


def read_shell_output(text: str) -> tuple[int | None, str]:
    """The exit code, if the agent stated one, and the text in a form that is equal for equal results."""
    code: str | None = None
    if header := _CODEX_HEADER.match(text):
        code, text = header[1], text[header.end() :].removeprefix("Output:\n")
    if _CODEX_JSON.match(text):
        # Quotes inside the command's own output are escaped, so these match the agent's fields alone.
        codes = _CODEX_JSON_EXIT.findall(text)
        code = next((each for each in codes if each != "0"), "0" if codes else code)
        text = _CODEX_JSON_VOLATILE.sub("", text)
    elif header is None:
        start = max(0, len(text) - _FOOTER_LENGTH)
        if footer := _GEMINI_FOOTER.search(text, start) or _GEMINI_EXIT.search(text, start):
            code, text = footer[1], text[: footer.start()].removeprefix("<untrusted_context>\n")
    exit_code = None if code is None else int(code)
    return exit_code, f"{text}\n[exit code {exit_code}]" if exit_code else text
