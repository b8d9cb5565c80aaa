"""How much each dataset may show, so that the page stays small however much it describes."""

from dataclasses import dataclass

DETAILED_AT_MOST = 40


@dataclass(frozen=True)
class Budget:
    cells: int
    findings: int
    rows: int
    image_bytes: int

    @classmethod
    def shared_by(cls, datasets: int, with_findings: int) -> "Budget":
        share = min(max(datasets, 1), DETAILED_AT_MOST)
        return cls(
            cells=min(10_000, 60_000 // share),
            findings=min(200, 600 // min(max(with_findings, 1), DETAILED_AT_MOST)),
            rows=min(200, 600 // share),
            image_bytes=1_600_000 // share,
        )
