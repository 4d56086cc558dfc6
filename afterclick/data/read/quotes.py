"""Tell the quotes that wrap a cell from those that are part of its text.

DuckDB takes any quote at the start of a cell for the first kind, and reads on until the next one, however
many rows lie between. So it is given a copy in which such cells are quoted properly.
"""

import re
from collections.abc import Iterator
from itertools import chain, pairwise

from afterclick.data.read.streams import MAX_LINE


class Splitter:
    """A cell is quoted only if a quote both opens and closes it. Spark's \\" is understood too."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        mark, pad = re.escape(delimiter), "" if " " in delimiter else " *"
        end = rf"{pad}(?={mark}|\n|\Z)"
        bare = rf"[^{mark}\n]*" if len(delimiter) == 1 else f"(?:(?!{mark}).)*"
        self._cell = re.compile(rf'{pad}"((?:[^"]++|"")*+)"{end}|{pad}"((?:[^"\\\n]++|\\.)*+)"{end}|({bare})')
        self._sound = re.compile(
            rf'(?:[^"]*+(?:(?<={mark})|(?<![^\n]))"[^"\n]*+(?:""[^"\n]*+)*+"(?={mark}|\n))*+[^"]*+'
        )

    def split(self, text: str, start: int, stop: int) -> tuple[list[str], int]:
        """The cells of the row at `start`, and where the next row starts."""
        cells = []
        while match := self._cell.match(text, start, stop):
            doubled, escaped, bare = match.groups()
            if doubled is not None:
                cells.append(doubled.replace('""', '"'))
            else:
                cells.append(bare if escaped is None else re.sub(r'\\(["\\])', r"\1", escaped))
            start = match.end()
            if not text.startswith(self.delimiter, start, stop):
                break
            start += len(self.delimiter)
        return cells, start + 1

    def sound_until(self, text: str, start: int, stop: int) -> int:
        """Where the first line starts that has any quote but those around a cell of one line."""
        match = self._sound.match(text, start, stop) if text.find('"', start, stop) >= 0 else None
        return max(start, text.rfind("\n", start, match.end()) + 1) if match else stop


class Requoter:
    """Copies the lines under a header of `width` cells, and counts them."""

    def __init__(self, splitter: Splitter, width: int, *, multiline: bool) -> None:
        self.splitter, self.width, self.multiline = splitter, width, multiline
        self.lines = self.empty = self.rows = 0
        self.joined = 0  # lines of the rows that have several
        self.whole = self.first_whole = 0  # those of them that would be a row by themselves

    @property
    def may_swallow_rows(self) -> bool:
        """Two stray quotes look like one cell of many lines, except that its lines look like rows."""
        return self.width > 1 and 2 * self.whole > self.joined

    def copy(self, blocks: Iterator[str]) -> Iterator[str]:
        at = 0
        for block, following in pairwise(chain(blocks, [""])):
            text = block + following if '"' in block else block
            while at < len(block):
                stop = self.splitter.sound_until(text, at, len(block))
                yield self._counted(text[at:stop])
                at = stop
                if at < len(block):
                    row, at = self._requoted(text, at)
                    yield row
            at -= len(block)

    def _counted(self, text: str) -> str:
        lines = text.count("\n")
        empty = len(re.findall("(?m)^\n", text)) if "\n\n" in text or text.startswith("\n") else 0
        self.lines, self.empty, self.rows = self.lines + lines, self.empty + empty, self.rows + lines - empty
        return text

    def _requoted(self, text: str, start: int) -> tuple[str, int]:
        line_end = text.index("\n", start)
        cells, stop = self.splitter.split(text, start, max(line_end, start + MAX_LINE))
        if stop > line_end + 1:
            fits = len(cells) >= self.width and not any(cells[self.width :]) and text[stop - 1] == "\n"
            if self.multiline and fits:
                self._note_joined(text[start : stop - 1].split("\n"))
            else:
                cells, stop = self.splitter.split(text, start, line_end)
        lines = text.count("\n", start, stop)
        self.lines, self.rows = self.lines + lines, self.rows + 1
        row = self.splitter.delimiter.join('"{}"'.format(c.replace('"', '""')) if c else "" for c in cells)
        # DuckDB numbers a row of several lines as one. Empty lines keep its numbers equal to the file's.
        return (row or '""') + "\n" * lines, stop

    def _note_joined(self, lines: list[str]) -> None:
        for number, line in enumerate(lines, self.lines + 1):
            self.joined += bool(line)
            if len(self.splitter.split(line, 0, len(line))[0]) == self.width:
                self.whole += 1
                self.first_whole = self.first_whole or number
