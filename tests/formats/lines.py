"""A throwaway format: a line for each record, with its label, a note, and its image in base64."""

import base64
import dataclasses
from array import array

import numpy as np

from shardsmith.formats.base import Format
from shardsmith.formats.scan import Batch, Fault
from shardsmith.formats.writer import Output, OutputFile, ShardWriter


class LinesWriter(ShardWriter):
    def __init__(self, shard):
        self.part, self.count, self.file = shard.part, 0, OutputFile(shard.folder, shard.name)

    def write(self, batch):
        records = zip(batch.labels, batch.rows, batch.values, strict=True)
        self.file.write(b"%d row%d %b\n" % (n, row, base64.b64encode(x)) for n, row, x in records)
        self.count += len(batch)

    def close(self):
        return [self.file.entry("lines", self.part, self.count)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class LinesOutput(Output):
    format = "lines"

    def name(self, part, number, count):
        return f"{part.stem}.lines"

    def open(self, shard):
        return LinesWriter(shard)


class LinesFormat(Format):
    name, noun, output = "lines", "files of lines", LinesOutput

    def is_shard(self, path):
        return path.suffix == ".lines"

    def scan(self, file, options):
        rows, notes, end = array("q"), [], 0
        for number, line in enumerate(file.open()):
            end += len(line)
            if len(cells := line.split()) == 3 and cells[0].isdigit():
                rows.extend((number, end - len(cells[2]) - 1, len(cells[2]), int(cells[0])))
                notes.append(cells[1].decode())
            else:
                yield Fault("needs a label, a note and an image. Mend it.", f"line {number + 1}")
        yield Batch.of_rows(rows, columns={"note": np.array(notes, str)})

    def extractor(self, options, whole):
        return base64.b64decode
